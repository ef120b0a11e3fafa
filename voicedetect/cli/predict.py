"""voicedetect predict"""

import argparse
import csv
import sys
from pathlib import Path

from voicedetect.cli.memory import importing
from voicedetect.storage.csv_cells import as_text


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="voicedetect predict",
        description="Prints path,score,prediction,status. Exits with 1 if any file has no score.",
    )
    parser.add_argument("checkpoint", help="a model.ckpt that training wrote")
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="FILE_OR_FOLDER",
        help="a.wav#t=0.2,1 is a stretch of a file in seconds, and a.wav#channel=2 one channel",
    )
    parser.add_argument("--plot", type=Path, metavar="DIR", help="draw each recording there")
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

    with importing():
        from voicedetect.detector import Detector

        detector = Detector.load(options.checkpoint, options.device, options.allow, options.local)
    if detector.card.get("study", {}).get("synthetic"):
        print("This detector was trained on SYNTHETIC voices.", file=sys.stderr)
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["path", "score", "prediction", "status"])
    failures = 0
    for number, (result, analysis) in enumerate(
        detector.explain(options.sources, check=not options.unchecked), start=1
    ):
        score = "" if result.score is None else f"{result.score:.6f}"
        table.writerow([as_text(result.path), score, result.prediction or "", result.status])
        sys.stdout.flush()
        failures += analysis is None
        if analysis and options.plot:
            from voicedetect.report.figures.plotting import save_figure
            from voicedetect.report.figures.prediction import prediction_figure

            # Numbered, as files in different folders often share a name.
            file = options.plot / f"{number:04d}-{Path(result.path).stem[:50]}.png"
            save_figure(prediction_figure(detector, result, analysis), file)
    if failures:
        print(f"{failures} file(s) have no score. The status column says why.", file=sys.stderr)
    return int(failures > 0)
