"""One self-contained HTML page, with no audio, file name or speaker ID in it."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from voicedetect import __version__
from voicedetect.analysis import charts, wording
from voicedetect.analysis.plotting import COLOURS, png
from voicedetect.analysis.spreadsheet import write_csv
from voicedetect.analysis.summary import Summary
from voicedetect.atomic import atomic_file
from voicedetect.report.methods import describe_system, methods_paragraph
from voicedetect.report.tables import latex, report_tables


def write_report(summaries: list[Summary], out: Path) -> Path:
    sections = [_section(summary) for summary in summaries]
    for section in sections:
        for name, table in section["tables"].items():
            stem = out / "tables" / f"{name}-{section['id']}"
            write_csv(table, stem.with_suffix(".csv"))
            _write(stem.with_suffix(".tex"), latex(table))
    templates = Environment(
        loader=PackageLoader("voicedetect.report", ""), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("page.html").render(sections=sections, version=__version__)
    _write(out / "report.html", page)
    return out / "report.html"


def _section(summary: Summary) -> dict[str, Any]:
    results, best = summary.results, summary.ranking.iloc[0]
    both_classes = [s for s in results.systems if s.predictions["label"].nunique() == 2]
    curves = both_classes and charts.curves_chart(both_classes, results.controls[:1])
    return {
        "id": summary.study["id"][:8],
        "title": " ".join(filter(None, (summary.study[key] for key in ("corpus", "task")))),
        "description": wording.describe_study(summary.study),
        "left_out": wording.describe_left_out(summary.study["left_out"]),
        "best": {
            "name": best["system"],
            "figure": wording.figure(best["balanced_accuracy"]),
            "interval": wording.interval(best, "balanced_accuracy"),
        },
        "cautions": wording.cautions(summary),
        "tables": report_tables(summary),
        "ages": _embedded(charts.ages_chart(results.recordings)),
        "ranking": _embedded(charts.ranking_chart(summary.ranking)),
        "curves": _embedded(curves or None),
        "curves_shown": min(len(both_classes), len(COLOURS)),
        "systems": [
            {
                "name": system.name,
                "confusion": charts.confusion_counts(system.predictions),
                "description": describe_system(system.record),
            }
            for system in results.systems
        ],
        "methods": methods_paragraph(summary),
    }


def _embedded(figure: Figure | None) -> str:
    return f"data:image/png;base64,{base64.b64encode(png(figure)).decode()}" if figure else ""


def _write(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")
