"""Each class's results, for the terminal and the report alike."""

from collections import Counter

import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.results.numbers import estimate, figure
from voicedetect.results.summary import Summary


def confusion(predictions: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Rows are the truth and columns the prediction."""
    counted = Counter(
        zip(predictions["label"].tolist(), predictions["prediction"].tolist(), strict=True)
    )
    rows = [[counted[truth, said] for said in target.classes] for truth in target.classes]
    return pd.DataFrame(rows, target.classes, target.classes)


def class_table(summary: Summary, most_systems: int | None = None) -> pd.DataFrame:
    rows = []
    for system in summary.results.systems[:most_systems]:
        table, ranked = system.predictions, summary.row(system.name)
        counts = confusion(table, summary.target)
        for metric, name in summary.target.recalls.items():
            right, size, called = counts[name][name], counts.loc[name].sum(), counts[name].sum()
            mistakes = counts.loc[name].drop(name)
            rows.append(
                {
                    "System": system.title,
                    "Class": name,
                    "Speakers": table.loc[table["label"] == name, "speaker"].nunique(),
                    "Recall": estimate(ranked, metric),
                    "Precision": figure(right / called if called else None),
                    "F1": figure(2 * right / (size + called) if size + called else None),
                    "Most often taken for": mistakes.idxmax() if mistakes.any() else "",
                }
            )
    return pd.DataFrame(rows)
