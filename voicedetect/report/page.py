"""The report: one self-contained HTML page, with no audio, file name or speaker ID in it."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from voicedetect.report.figures import charts
from voicedetect.report.figures.plotting import COLOURS, embedded, png
from voicedetect.report.methods import describe_system, methods_paragraph
from voicedetect.results import wording
from voicedetect.results.summary import REPORT_MARK, Summary
from voicedetect.results.tables import Layout, confusion, report_tables, units
from voicedetect.storage.files import require_replaceable, write_owned
from voicedetect.storage.spreadsheet import write_csv
from voicedetect.version import VERSION

_MOST_AGREEMENT_CHARTS = 3
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ it would open an optional argument
    "*": "{*}",
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
}


def write_report(summaries: list[Summary], out: Path, layout: Layout) -> Path:
    """Writes report.html and its tables into `out`, and returns the page's path."""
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
    has_curves = both_classes and "curves" in target.charts
    return {
        "id": summary.study["id"][:8],
        "description": wording.describe_study(summary.study),
        "left_out": wording.describe_left_out(summary.study["left_out"]),
        "headline": target.metric(target.headline).spoken,
        "units": units(target, target.metrics),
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
    charted = systems[:_MOST_AGREEMENT_CHARTS] if "agreement" in target.charts else []
    headline, confusions = target.metric(target.headline), {}
    for system in systems if "confusion" in target.charts else []:
        summed = f", summed over {len(system.runs)} runs" if system.runs else ""
        confusions[system.title + summed] = confusion(system.predictions, target)
    return {
        "best": {
            "name": best["name"],
            "figure": headline.text(best[target.headline], "%"),
            "interval": headline.interval(best),
        },
        "agreement": [_embedded(charts.agreement_chart(system, target)) for system in charted],
        "confusions": confusions,
    }


def _embedded(figure: Figure | None) -> str:
    return embedded(png(figure)) if figure else ""


def render(template: str, **values: Any) -> bytes:
    """Fills one of the package's HTML templates. Users' text is always escaped."""
    templates = Environment(
        loader=PackageLoader("voicedetect.report", ""), autoescape=True, undefined=StrictUndefined
    )
    return (
        templates.get_template(template).render(version=VERSION, **values).encode(errors="replace")
    )


def latex(table: pd.DataFrame) -> str:
    """Writes a table as a LaTeX tabular, which needs the booktabs package."""

    def line(cells: list[object]) -> str:
        texts = (re.sub(r"\s+", " ", str(cell)) for cell in cells)
        return " & ".join(text.translate(str.maketrans(_LATEX)) for text in texts) + r" \\"

    body = [line(row) for row in table.to_numpy().tolist()]
    head = [rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\toprule", line(list(table))]
    return "\n".join([*head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])
