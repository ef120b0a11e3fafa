"""voicedetect predict"""

import argparse
import logging
from importlib.util import find_spec
from itertools import count
from pathlib import Path

from voicedetect.cli.memory import importing, share_one_heap
from voicedetect.cli.patterns import one_checkpoint
from voicedetect.cli.recordings import Printer, add_recordings, carried, read_recordings
from voicedetect.corpora.listing import Listed
from voicedetect.errors import require
from voicedetect.runtime.detector import Analysis, Detector, Prediction
from voicedetect.storage.files import is_ours, require_replaceable, require_writable, write_owned

MOST_ON_A_PAGE = 1000
_CHECKPOINT_SUFFIXES = (".ckpt", ".pt", ".pth")

log = logging.getLogger(__name__)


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
        detector = Detector.load(checkpoint, options.device, options.allow, options.local)
    return _predict(detector, read_recordings(options.sources), options)


def _predict(detector: Detector, recordings: list[Listed], options: argparse.Namespace) -> int:
    outputs = options.report, options.visits, options.plot
    report, visits, plots = (path and path.expanduser() for path in outputs)
    for file in filter(None, (report, visits)):
        require_replaceable(file)
        require_writable(file.parent, file.name)
    if plots:
        require_writable(plots)
    require(not report or report != visits, "--report and --visits need a file each.")
    require(
        not report or len(recordings) <= MOST_ON_A_PAGE,
        f"A page holds up to {MOST_ON_A_PAGE} recordings, not {len(recordings)}. Divide them.",
    )
    if detector.card.get("study", {}).get("synthetic"):
        log.warning("This detector was trained on SYNTHETIC voices.")
    for caution in detector.card.get("cautions", []):
        log.warning("When this detector was trained, %s.", caution)
    answer = ["score", "prediction", "status", "code", *detector.target.detail_columns]
    printer = Printer(["path", *answer, *carried(recordings)], 6, any(outputs), options.json)
    results, pictures = [], []
    for result, analysis in detector.explain(recordings, check=not options.unchecked):
        printer.print(result.row())
        results.append(result)
        picture = _picture(result, analysis) if analysis and (plots or report) else None
        del analysis  # or its waveform would be held beside the next
        pictures.append(picture if report else None)
        if picture and plots:
            write_owned(_free_name(plots, len(results), result), picture)
    printer.close()
    if visits:
        from voicedetect.storage.spreadsheet import write_csv

        write_csv(detector.visits(results), visits)
    if report:
        from voicedetect.clinical.measure import measure_all
        from voicedetect.report.patients import write_patients_page

        measures = measure_all(recordings) if find_spec("parselmouth") else None
        write_patients_page(report, detector, results, pictures, measures)
    if failures := sum(result.score is None for result in results):
        log.warning("%d file(s) have no score. The status column says why.", failures)
    return int(failures > 0)


def _picture(result: Prediction, analysis: Analysis) -> bytes:
    from voicedetect.report.figures.plotting import png
    from voicedetect.report.figures.prediction import prediction_figure

    return png(prediction_figure(result, analysis), dpi=100)


def _free_name(folder: Path, number: int, result: Prediction) -> Path:
    """Numbered, as files in different folders often share a name."""
    stem = f"{number:04d}-{Path(result.path).stem[:50]}"
    names = (folder / f"{stem}{f'-{again}' if again > 1 else ''}.png" for again in count(1))
    return next(name for name in names if not name.exists() or is_ours(name))
