"""One self-contained HTML page, with no audio, file name or speaker ID in it."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from voicedetect.report.figures import charts
from voicedetect.report.figures.plotting import COLOURS, embedded, png
from voicedetect.report.methods import describe_system, methods_paragraph
from voicedetect.report.tables import Layout, latex, report_tables
from voicedetect.report.templates import render
from voicedetect.results import numbers, wording
from voicedetect.results.by_class import confusion
from voicedetect.results.summary import REPORT_MARK, Summary
from voicedetect.storage.files import require_replaceable, write_owned
from voicedetect.storage.spreadsheet import write_csv

_MOST_AGREEMENT_CHARTS = 3


def write_report(summaries: list[Summary], out: Path, layout: Layout) -> Path:
    require_replaceable(out / "report.html", REPORT_MARK)
    sections = [_section(summary, layout) for summary in summaries]
    for section in sections:
        for name, table in section["tables"].items():
            stem = out / "tables" / f"{name}-{section['id']}"
            write_csv(table, stem.with_suffix(".csv"), mark=b"")  # the name has our digest
            write_owned(stem.with_suffix(".tex"), latex(table).encode(errors="replace"), mark=b"")
    page = render("page.html", sections=sections, layout=layout)
    write_owned(out / "report.html", page, REPORT_MARK)
    return out / "report.html"


def _section(summary: Summary, layout: Layout) -> dict[str, Any]:
    results, target = summary.results, summary.target
    both_classes = [s for s in results.systems if s.predictions["label"].nunique() > 1]
    has_curves = both_classes and target.positive
    return {
        "id": summary.study["id"][:8],
        "description": wording.describe_study(summary.study),
        "left_out": wording.describe_left_out(summary.study["left_out"]),
        "headline": numbers.spoken(target.headline),
        "units": numbers.units(target.shown),
        "cautions": wording.cautions(summary),
        "tables": report_tables(summary, layout),
        "ages": _embedded(charts.ages_chart(results.recordings, target)),
        "ranking": _embedded(charts.ranking_chart(summary.ranking, target)),
        "curves": _embedded(
            charts.curves_chart(both_classes, results.controls[:1], target) if has_curves else None
        ),
        "curves_shown": min(len(both_classes), len(COLOURS)),
        "target": target,
        "recordings": _unit(summary),
        "visits": summary.visits and _unit(summary.visits),
        "systems": [
            {
                "name": s.title,
                "description": describe_system(s),
                "folders": [r.name for r in s.each_run],
            }
            for s in results.systems
        ],
        "methods": methods_paragraph(summary),
    }


def _unit(summary: Summary) -> dict[str, Any]:
    """What is shown both of recordings and of visits."""
    target, systems, best = summary.target, summary.results.systems, summary.ranking.iloc[0]
    charted = systems[:_MOST_AGREEMENT_CHARTS] if target.numeric else []
    return {
        "best": {
            "name": best["name"],
            "figure": numbers.with_unit(best[target.headline], target.headline),
            "interval": numbers.interval(best, target.headline),
        },
        "agreement": [_embedded(charts.agreement_chart(system, target)) for system in charted],
        "confusions": {
            s.title + f", summed over {len(s.runs)} runs" * bool(s.runs): confusion(
                s.predictions, target
            )
            for s in ([] if target.numeric else systems)
        },
    }


def _embedded(figure: Figure | None) -> str:
    return embedded(png(figure)) if figure else ""
