"""The report's tables, with every cell as a reader sees it."""

import re

import pandas as pd

from voicedetect.analysis import wording
from voicedetect.analysis.cohort import cohort_table
from voicedetect.analysis.rates import METRICS
from voicedetect.analysis.summary import Summary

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
    return {
        "cohort": cohort_table(summary.results.recordings),
        "ranking": _ranking(summary.ranking),
        "comparisons": _comparisons(summary.comparisons),
        "subgroups": _subgroups(summary.subgroups),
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


def _ranking(ranking: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "System": f"{row['system']} {row['variant']}".strip(),
            "Folds": wording.folds_done(row),
            **{wording.TITLES[metric]: _estimate(row, metric) for metric in METRICS},
        }
        for _, row in ranking.iterrows()
    )


def _comparisons(comparisons: pd.DataFrame) -> pd.DataFrame:
    rows = [
        [
            row["system"],
            row["against"],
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


def _subgroups(subgroups: pd.DataFrame) -> pd.DataFrame:
    rows = [
        [
            *(row[column] for column in ("system", "by", "group")),
            row["pathological_speakers"],
            _estimate(row, "sensitivity"),
            row["healthy_speakers"],
            _estimate(row, "specificity"),
        ]
        for _, row in subgroups.iterrows()
    ]
    columns = ["System", "By", "Group", "Patients", "Sensitivity", "Healthy", "Specificity"]
    return pd.DataFrame(rows, columns=columns)
