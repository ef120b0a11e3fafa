"""What `predict` prints and writes."""

import logging
from argparse import Namespace
from importlib.util import find_spec
from itertools import count
from pathlib import Path

from voicedetect.cli.recordings import Printer, carried
from voicedetect.corpora.listing import Listed
from voicedetect.errors import require
from voicedetect.runtime.detector import Analysis, Detector, Prediction
from voicedetect.storage.files import is_ours, require_replaceable, require_writable, write_owned

MOST_ON_A_PAGE = 1000

log = logging.getLogger(__name__)


def predict(detector: Detector, recordings: list[Listed], options: Namespace) -> int:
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
    names = (folder / f"{stem}{f'-{again}' * (again > 1)}.png" for again in count(1))
    return next(name for name in names if not name.exists() or is_ours(name))
