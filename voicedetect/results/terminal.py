"""Results as text that fits a terminal of 100 columns."""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import pandas as pd

from voicedetect.results import tables, wording
from voicedetect.results.comparisons import AHEAD
from voicedetect.results.folder import CONTROL_PREFIX
from voicedetect.results.summary import Summary

WIDTH = 100
_GAP = "  "


def wrapped(*paragraphs: str, indent: str = "") -> str:
    """Wraps each line of the paragraphs at `WIDTH`. Words and paths stay whole."""
    wrapper = textwrap.TextWrapper(
        WIDTH, indent, 2 * indent, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(line) for text in paragraphs for line in text.splitlines())


def table_text(
    table: pd.DataFrame, optional: Sequence[str] = (), file: str = "", narrowest: int = 26
) -> str:
    """Lays a table out within `WIDTH`, and wraps the cells that are too long.

    Args:
        table: The cells, as they are to be shown.
        optional: The columns that are left out where there is no room, from the last one on.
        file: The CSV file that a closing line names for the columns that were left out.
        narrowest: Cells are wrapped down to this width before any column is left out.
    """
    widths = {
        name: max([1, *map(len, name.split()), *(len(str(cell)) for cell in table[name])])
        for name in table.columns
    }

    def spare(longest: int = sys.maxsize) -> int:
        cells = sum(min(width, longest) for width in widths.values())
        return WIDTH - cells - len(_GAP) * (len(widths) - 1)

    for name in reversed(optional):
        if spare(narrowest) < 0:
            del widths[name]
    for _ in range(-spare()):
        widths[max(widths, key=widths.__getitem__)] -= 1
    for name in widths:  # any room that is left goes to the headings
        widths[name] += max(0, min(len(name) - widths[name], spare()))

    lines, sizes = [], list(widths.values())
    for row in [list(widths), ["-" * size for size in sizes], *table[list(widths)].to_numpy()]:
        cells = (textwrap.wrap(str(cell), size) for cell, size in zip(row, sizes, strict=True))
        for parts in zip_longest(*cells, fillvalue=""):
            lines.append(_GAP.join(map(str.ljust, parts, sizes)).rstrip())
    if len(widths) < table.shape[1]:
        lines.append(wrapped(f"The other columns are in {file}."))
    return "\n".join(lines)


def summary_text(summaries: Sequence[Summary]) -> str:
    """Writes each study's heading, tables and cautions. Its ratings share one ranking."""
    by_study = defaultdict(list)
    for summary in summaries:
        by_study[frozenset(summary.results.ids)].append(summary)
    return "\n\n".join(map(_study_text, by_study.values()))


def _study_text(each: list[Summary]) -> str:
    first, study = each[0], each[0].study
    if len(each) > 1:
        study = study | {"column": ", ".join(summary.study["column"] for summary in each)}
    heading = wrapped(
        wording.describe_study(study),
        *wording.describe_left_out(study["left_out"] if first.target.column else {}),
        *wording.describe_raters(study),
        f"Mean±SD over folds, {tables.units(first.target, first.target.shown)}. "
        "A control uses one variable and no voice.",
    )
    parts = [heading, _ranking_text(each)]
    if len(adjusted := tables.adjusted_table(first)):
        parts.append("Adjusted for age and sex, over all folds together, with 95% intervals:")
        parts.append(table_text(adjusted))
    if visits := [summary.visits for summary in each if summary.visits]:
        parts += ["With one decision for each visit:", _ranking_text(visits)]
    if "classes" in first.target.tables:
        parts.append(table_text(tables.class_table(first.visits or first, most_systems=1)))
    cautions = {summary.target.column: wording.cautions(summary) for summary in each}
    lines = (
        line if all(line in other for other in cautions.values()) else f"For {rating}: {line}"
        for rating, of_rating in cautions.items()
        for line in of_rating
    )
    return "\n\n".join(filter(None, [*parts, wrapped(*dict.fromkeys(lines))]))


def _ranking_text(each: list[Summary]) -> str:
    rows, target = [], each[0].target
    lead, *others = map(target.metric, target.shown)
    for summary in each:
        tests = summary.comparisons[summary.comparisons["against"].str.startswith(CONTROL_PREFIX)]
        beaten = (tests["verdict"] == AHEAD).groupby(tests["system"]).agg(["sum", "size"])
        beats = {system: f"{ahead} of {count}" for system, ahead, count in beaten.itertuples()}
        rows += [
            {
                "Rating": summary.target.column,
                "System": row["name"],
                "Folds": tables.folds_done(row),
                lead.title: lead.with_sd(row),
                "95% interval": lead.interval(row),
                "Runs": tables.runs_spread(row, target),
                **{metric.title: metric.with_sd(row) for metric in others},
                "Controls beaten": beats.get(row["system"], ""),
            }
            for _, row in summary.ranking.iterrows()
        ]
    is_needed = {
        "Rating": len(each) > 1,
        "Folds": (each[0].ranking["missing_folds"] != "").any(),
        "Runs": each[0].ranking["runs"].max() > 1,
    }
    table = pd.DataFrame(rows).drop(columns=[c for c, needed in is_needed.items() if not needed])
    return table_text(table, [metric.title for metric in others], "summary.csv")
