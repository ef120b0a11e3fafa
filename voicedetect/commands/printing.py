"""Summaries as text on standard output."""

import pandas as pd
from tabulate import tabulate

from voicedetect.analysis import wording
from voicedetect.analysis.summary import Summary

_SHOWN = ["balanced_accuracy", "sensitivity", "specificity", "f1", "mcc", "eer", "auc"]


def print_table(table: pd.DataFrame, style: str = "simple") -> None:
    print(tabulate(table, "keys", tablefmt=style, showindex=False, disable_numparse=True))


def print_summary(summary: Summary) -> None:
    print(f"\n{wording.describe_study(summary.study)}")
    print("Mean±SD over folds, in % except MCC and AUC. A control sees one fact and no voice.\n")
    rows = [
        {
            "System": f"{row['system']} {row['variant']}".strip(),
            "Folds": wording.folds_done(row),
            "Accuracy": wording.with_sd(row, "accuracy"),
            "95% interval": wording.interval(row, "accuracy"),
            **{wording.TITLES[metric]: wording.with_sd(row, metric) for metric in _SHOWN},
        }
        for _, row in summary.ranking.iterrows()
    ]
    print_table(pd.DataFrame(rows))
    if cautions := wording.cautions(summary):
        print("", *cautions, sep="\n")
