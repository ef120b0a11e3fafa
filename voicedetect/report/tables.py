"""The report's tables, with every cell as a reader sees it."""

import math
import re
from dataclasses import dataclass

import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.results.by_class import class_table
from voicedetect.results.cohort import cohort_table
from voicedetect.results.numbers import estimate, figure, folds_done, runs_spread, title
from voicedetect.results.operating_points import operating_points
from voicedetect.results.summary import Summary
from voicedetect.results.wording import adjusted_table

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


@dataclass(frozen=True)
class Layout:
    """What the user may choose about a report."""

    title: str = "Voice pathology detection: results"
    metrics: tuple[str, ...] = ()  # of the ranking; by default all
    prevalence: float = 0.1  # for predictive values


def report_tables(summary: Summary, layout: Layout) -> dict[str, pd.DataFrame]:
    target, titles = summary.target, dict(summary.ranking[["system", "name"]].to_numpy())
    tables = {
        "cohort": cohort_table(summary.results.recordings, target),
        "ranking": _ranking(summary, layout),
        "comparisons": _comparisons(summary.comparisons, titles, target),
        "subgroups": _subgroups(summary.subgroups, titles, target),
    }
    if target.output_shape:
        tables["classes"] = class_table(summary)
    if len(adjusted := adjusted_table(summary)):
        tables["adjusted"] = adjusted
    if target.positive:
        tables["operating_points"] = _operating_points(summary, layout.prevalence)
    if summary.visits:
        by_visit = report_tables(summary.visits, layout).items()
        tables |= {f"visit_{name}": table for name, table in by_visit if name != "cohort"}
    return tables


def latex(table: pd.DataFrame) -> str:
    """A tabular that needs the booktabs package."""

    def line(cells: list[object]) -> str:
        texts = (re.sub(r"\s+", " ", str(cell)) for cell in cells)
        return " & ".join(text.translate(str.maketrans(_LATEX)) for text in texts) + r" \\"

    body = [line(row) for row in table.to_numpy().tolist()]
    head = [rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\toprule", line(list(table))]
    return "\n".join([*head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def _ranking(summary: Summary, layout: Layout) -> pd.DataFrame:
    target, has_runs = summary.target, summary.ranking["runs"].max() > 1
    usual = [metric for metric in target.metrics if not metric.startswith("recall_")]
    metrics = [metric for metric in layout.metrics if metric in summary.ranking] or usual
    return pd.DataFrame(
        {
            "System": row["name"],
            "Folds": folds_done(row),
            **({"Runs": runs_spread(row, target.headline)} if has_runs else {}),
            **{title(metric): _signed(estimate(row, metric)) for metric in metrics},
        }
        for _, row in summary.ranking.iterrows()
    )


def _signed(numbers: str) -> str:
    """With a typographic minus, which no spreadsheet takes for the start of a formula."""
    return numbers.replace("-", "\N{MINUS SIGN}")


def _operating_points(summary: Summary, prevalence: float) -> pd.DataFrame:
    rows = [
        [
            system.title,
            point.point,
            f"{point.threshold:.3f}" if math.isfinite(point.threshold) else "",
            *map(figure, (point.sensitivity, point.specificity, point.ppv, point.npv)),
        ]
        for system in summary.results.systems
        if system.predictions["label"].nunique() > 1
        for point in operating_points(system.predictions, summary.target, prevalence).itertuples()
    ]
    predictive = [f"{name} at {100 * prevalence:g}% prevalence" for name in ("PPV", "NPV")]
    columns = ["System", "Point", "Lowest score flagged", "Sensitivity", "Specificity"]
    return pd.DataFrame(rows, columns=[*columns, *predictive])


def _comparisons(comparisons: pd.DataFrame, titles: dict[str, str], target: Target) -> pd.DataFrame:
    rows = [
        [
            titles[row["system"]],
            titles[row["against"]],
            row["speakers"],
            _signed(
                "{} ({} to {})".format(
                    *(figure(row[c], target.headline) for c in ("difference", "low", "high"))
                )
            ),
            "under 0.001" if row["p_holm"] < 0.001 else f"{row['p_holm']:.3f}",
            row["verdict"],
        ]
        for row in comparisons.to_dict("records")
    ]
    columns = ["System", "Against", "Speakers", "Difference", "Corrected p", "Verdict"]
    return pd.DataFrame(rows, columns=columns)


def _subgroups(subgroups: pd.DataFrame, titles: dict[str, str], target: Target) -> pd.DataFrame:
    rows = []
    for row in subgroups.to_dict("records"):
        cells = {"System": titles[row["system"]], "By": row["by"], "Group": row["group"]}
        for rate, label in target.recalls.items():
            cells[f"{label[0].upper()}{label[1:]} speakers"] = row[f"{label}_speakers"]
            cells[title(rate)] = estimate(row, rate)
        if "auc" in row:
            cells["AUC"] = figure(row["auc"], "auc")
        if not target.recalls:
            cells["Speakers"] = row["speakers"]
            cells |= {title(m): _signed(figure(row[m], m)) for m in target.metrics if m in row}
        rows.append(cells)
    return pd.DataFrame(rows, columns=None if rows else ["System", "By", "Group"])
