"""voicedetect predict"""

import argparse
from pathlib import Path

from voicedetect.cli.memory import importing, share_one_heap
from voicedetect.cli.patterns import one_checkpoint
from voicedetect.cli.recordings import add_recordings, read_recordings

_CHECKPOINT_SUFFIXES = (".ckpt", ".pt", ".pth")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="voicedetect predict",
        description="Prints path,score,prediction,status,code, then any interval or class scores "
        "and a manifest's speaker, date and task. Exits with 1 if any file has no score.",
    )
    parser.add_argument("checkpoint", help="a model.ckpt that training wrote")
    add_recordings(parser)
    parser.add_argument("--visits", type=Path, metavar="CSV", help="write one decision per visit")
    parser.add_argument("--report", type=Path, metavar="HTML", help="write a page for a clinician")
    parser.add_argument("--plot", type=Path, metavar="DIR", help="draw each recording there")
    parser.add_argument("--json", action="store_true", help="print a JSON list in place of CSV")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="MODULE",
        help="import this module of your own, whose classes the checkpoint needs",
    )
    parser.add_argument(
        "--local",
        action="append",
        default=[],
        metavar="PATH",
        help="a local encoder's folder, if the checkpoint's .private.json is not beside it",
    )
    parser.add_argument(
        "--unchecked", action="store_true", help="score even what the detector cannot judge"
    )
    options = parser.parse_intermixed_args(arguments)
    # A shell puts a pattern's further matches where the recordings belong.
    others = [name for name in options.sources if name.lower().endswith(_CHECKPOINT_SUFFIXES)]
    checkpoint = one_checkpoint([options.checkpoint, *others])

    share_one_heap()
    with importing():
        from voicedetect.cli.predicting import predict
        from voicedetect.runtime.detector import Detector

        detector = Detector.load(checkpoint, options.device, options.allow, options.local)
    return predict(detector, read_recordings(options.sources), options)
