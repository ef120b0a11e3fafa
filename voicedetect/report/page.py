"""One self-contained HTML page, with no audio, file name or speaker ID in it."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from voicedetect.report.figures import charts
from voicedetect.report.figures.plotting import COLOURS, png
from voicedetect.report.methods import describe_system, methods_paragraph
from voicedetect.report.tables import latex, report_tables
from voicedetect.results import wording
from voicedetect.results.summary import REPORT_MARK, Summary
from voicedetect.storage.owned import require_replaceable, write_owned
from voicedetect.storage.spreadsheet import write_csv
from voicedetect.version import VERSION


def write_report(summaries: list[Summary], out: Path) -> Path:
    require_replaceable(out / "report.html", REPORT_MARK)
    sections = [_section(summary) for summary in summaries]
    for section in sections:
        for name, table in section["tables"].items():
            stem = out / "tables" / f"{name}-{section['id']}"
            write_csv(table, stem.with_suffix(".csv"), mark=b"")  # the name has our digest
            write_owned(stem.with_suffix(".tex"), latex(table).encode(errors="replace"), mark=b"")
    templates = Environment(
        loader=PackageLoader("voicedetect.report", ""), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("page.html").render(sections=sections, version=VERSION)
    write_owned(out / "report.html", page.encode(errors="replace"), REPORT_MARK)
    return out / "report.html"


def _section(summary: Summary) -> dict[str, Any]:
    results, best = summary.results, summary.ranking.iloc[0]
    target = summary.target
    both_classes = [s for s in results.systems if s.predictions["label"].nunique() > 1]
    curves = both_classes and charts.curves_chart(both_classes, results.controls[:1], target)
    return {
        "id": summary.study["id"][:8],
        "title": " ".join(filter(None, (summary.study[key] for key in ("corpus", "task")))),
        "description": wording.describe_study(summary.study),
        "left_out": wording.describe_left_out(summary.study["left_out"]),
        "best": {
            "name": best["name"],
            "figure": wording.figure(best[target.headline]),
            "interval": wording.interval(best, target.headline),
        },
        "cautions": wording.cautions(summary),
        "tables": report_tables(summary),
        "ages": _embedded(charts.ages_chart(results.recordings, target)),
        "ranking": _embedded(charts.ranking_chart(summary.ranking)),
        "curves": _embedded(curves or None),
        "curves_shown": min(len(both_classes), len(COLOURS)),
        "classes": target.classes,
        "systems": [
            {
                "name": system.title,
                "confusion": charts.confusion_counts(system.predictions, target),
                "description": describe_system(system.record),
                "folder": system.name,
            }
            for system in results.systems
        ],
        "methods": methods_paragraph(summary),
    }


def _embedded(figure: Figure | None) -> str:
    return f"data:image/png;base64,{base64.b64encode(png(figure)).decode()}" if figure else ""
