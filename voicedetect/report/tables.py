"""The report's tables, with every cell as a reader sees it."""

import re

import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.results import wording
from voicedetect.results.cohort import cohort_table
from voicedetect.results.summary import Summary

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


def report_tables(summary: Summary) -> dict[str, pd.DataFrame]:
    titles = dict(zip(summary.ranking["system"], summary.ranking["name"], strict=True))
    return {
        "cohort": cohort_table(summary.results.recordings, summary.target),
        "ranking": _ranking(summary.ranking, summary.target),
        "comparisons": _comparisons(summary.comparisons, titles),
        "subgroups": _subgroups(summary.subgroups, titles, summary.target),
    }


def latex(table: pd.DataFrame) -> str:
    """A tabular that needs the booktabs package."""

    def line(cells: list[object]) -> str:
        texts = (re.sub(r"\s+", " ", str(cell)) for cell in cells)
        return " & ".join(text.translate(str.maketrans(_LATEX)) for text in texts) + r" \\"

    body = [line(row) for row in table.to_numpy().tolist()]
    head = [rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\toprule", line(list(table))]
    return "\n".join([*head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def _estimate(row: pd.Series, metric: str) -> str:
    point = wording.figure(row[metric], metric)
    return point if point == wording.UNDEFINED else f"{point} ({wording.interval(row, metric)})"


def _ranking(ranking: pd.DataFrame, target: Target) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "System": row["name"],
            "Folds": wording.folds_done(row),
            **{wording.TITLES[metric]: _estimate(row, metric) for metric in target.metrics},
        }
        for _, row in ranking.iterrows()
    )


def _comparisons(comparisons: pd.DataFrame, titles: dict[str, str]) -> pd.DataFrame:
    rows = [
        [
            titles[row["system"]],
            titles[row["against"]],
            row["speakers"],
            # A typographic minus, which no spreadsheet takes for the start of a formula.
            f"{wording.figure(row['difference'])} ({wording.figure(row['low'])} to "
            f"{wording.figure(row['high'])})".replace("-", "\N{MINUS SIGN}"),
            "under 0.001" if row["p_holm"] < 0.001 else f"{row['p_holm']:.3f}",
            row["verdict"],
        ]
        for _, row in comparisons.iterrows()
    ]
    columns = ["System", "Against", "Speakers", "Difference", "Corrected p", "Verdict"]
    return pd.DataFrame(rows, columns=columns)


def _subgroups(subgroups: pd.DataFrame, titles: dict[str, str], target: Target) -> pd.DataFrame:
    rows, columns = [], ["System", "By", "Group"]
    for rate, label in target.recalls.items():
        columns += [f"{label.capitalize()} speakers", wording.TITLES[rate]]
    for _, row in subgroups.iterrows():
        rows.append([titles[row["system"]], row["by"], row["group"]])
        for rate, label in target.recalls.items():
            rows[-1] += [row[f"{label}_speakers"], _estimate(row, rate)]
    return pd.DataFrame(rows, columns=columns)
