"""Results with age and sex taken out, and the groups that a system mostly gets wrong."""

import math

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.weights import adjustment
from voicedetect.results.intervals import bootstrap

METRICS = ("adjusted_balanced_accuracy", "adjusted_auc")
_ENDS = ("", "_low", "_high")
_FEWEST_IN_A_GROUP = 10


def weights_by_row(recordings: pd.DataFrame, by_site: bool = False) -> tuple[pd.Series | None, str]:
    """Indexed by `row`, or else None and the reason. `by_site` takes the site out too."""
    found = adjustment(recordings, ("sex", "site") if by_site else ("sex",))
    weights = None if found.weights is None else pd.Series(found.weights, recordings["row"])
    return weights, found.obstacle


def adjusted_figures(
    predictions: pd.DataFrame, weights: pd.Series | None, target: Target
) -> dict[str, float]:
    """Each of `METRICS` with its interval, over all folds together. NaN without weights."""
    figures = dict.fromkeys((name + end for name in METRICS for end in _ENDS), math.nan)
    if weights is None:
        return figures
    table = predictions.assign(weight=predictions["row"].map(weights)).dropna(subset="weight")
    if table["label"].nunique() < 2:
        return figures
    points = target.measure_resamples(table, table["weight"].to_numpy()[None])
    intervals = bootstrap(table, target)
    for name in METRICS:
        plain = name.removeprefix("adjusted_")
        values = float(points[plain][0]), *intervals[plain]
        figures |= {name + end: value for end, value in zip(_ENDS, values, strict=True)}
    return figures


def misjudged(subgroups: pd.DataFrame, system: str, target: Target) -> list[str]:
    """Such as "healthy speakers aged 50 and over (18% of 28 right)"."""
    own = subgroups[subgroups["system"] == system].to_dict("records")
    words = {
        "age": "{} speakers aged {}",
        "sex": "{} speakers who are {}",
        "site": "{} speakers at {}",
    }
    return [
        f"{words[row['by']].format(label, row['group'])} ({row[rate]:.0%} of {count} right)"
        for rate, label in (target.recalls.items() if target.positive else [])
        for row in own
        if row["by"] in words
        and (count := row[f"{label}_speakers"]) >= _FEWEST_IN_A_GROUP
        and np.less(row[rate], 0.5)
    ]
