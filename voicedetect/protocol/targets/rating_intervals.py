"""A rating's 90% interval: the true ratings under which a prediction would be no surprise.

Predictions lean towards the middle of the scale. An interval that is centred on the prediction
therefore misses many severe voices. So the band in which the predictions fall is found for each
true rating, and then read the other way (inverse regression, or a Neyman construction).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from voicedetect.protocol.targets.base import Rule
from voicedetect.protocol.targets.uncertainty import (
    conformal_quantile,
    normal_quantile,
    speaker_weights,
    supported_change,
)

if TYPE_CHECKING:
    import pandas as pd

COVERAGE = 0.9
_FEWEST_SPEAKERS, _KNOTS = 9, 9


def fit_interval(scored: pd.DataFrame) -> Rule:
    """Fits the intervals to out-of-fold `score`, `label` and `speaker`.

    The rule's `low` and `high` each hold a rising list of predictions, and that end's value at
    each. With too few speakers it has neither, and the interval is the whole scale.
    """
    count = scored["speaker"].nunique()
    ratings, predictions = (scored[column].to_numpy(float) for column in ("label", "score"))
    if count < _FEWEST_SPEAKERS or not np.ptp(ratings):
        return {"offset": 0.0}
    weights = speaker_weights(scored["speaker"])
    centre = np.average(ratings, weights=weights)

    def line(values: np.ndarray) -> np.ndarray:
        return np.polyfit(ratings - centre, values, 1, w=np.sqrt(weights))

    trend = line(predictions)
    errors = np.abs(predictions - np.polyval(trend, ratings - centre))
    growth = line(errors / (errors.mean() or 1))

    def spread(at: np.ndarray) -> np.ndarray:
        """Errors grow with severity. Where few voices show that they shrink, it is not trusted."""
        return np.polyval(growth, at - centre).clip(0.8)

    def leverage(at: np.ndarray) -> np.ndarray:
        return 1 / count + np.square(at - centre) / (weights @ np.square(ratings - centre))

    # Each error is that of a line fitted without its speaker.
    relative = errors / spread(ratings) / (1 - leverage(ratings)).clip(0.1) ** 0.5
    knots = np.linspace(ratings.min(), ratings.max(), _KNOTS)
    reach = conformal_quantile(relative, scored["speaker"], COVERAGE) * spread(knots)
    reach *= np.sqrt(1 + leverage(knots))
    usual = np.polyval(trend, knots - centre)
    highest = np.maximum.accumulate(usual + reach)
    lowest = np.minimum.accumulate((usual - reach)[::-1])[::-1]
    return {"low": [highest.tolist(), knots.tolist()], "high": [lowest.tolist(), knots.tolist()]}


def adapt_interval(scored: pd.DataFrame, rule: Rule) -> Rule:
    """Adds another site's offset to a rule, and its errors, which widen the intervals."""

    def mean_error(rows: pd.DataFrame) -> float:
        return np.average(rows["label"] - rows["score"], weights=speaker_weights(rows["speaker"]))

    before = rule.get("offset", 0.0)
    offset = before + float(supported_change(lambda rows: mean_error(rows) - before, scored))
    errors = (scored["label"] - scored["score"]).to_numpy(float) - offset
    ends = [
        side * normal_quantile(side * errors, scored["speaker"], (1 + COVERAGE) / 2)
        for side in (-1, 1)
    ]
    return {**rule, "offset": offset, "local_errors": ends}


def interval(
    values: np.ndarray, rule: Rule, ends: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The low and high end for each predicted value, on a scale with these `ends`.

    A value that fits the most severe training voices fits any worse voice too, as far as training
    can tell. Its interval then runs to the end of the scale, and likewise downwards.
    """
    floor, ceiling = rule.get("within", ends)
    if "low" not in rule:
        return np.full_like(values, floor), np.full_like(values, ceiling)
    below, above = rule.get("local_errors", (0, 0))
    (low_at, lows), (high_at, highs) = rule["low"], rule["high"]
    shift = (below + above) / 2  # the part of the local offset that was too unsure to apply
    low = np.interp(values + min(0, shift), low_at, lows, left=floor)
    high = np.interp(values + max(0, shift), high_at, highs, right=ceiling)
    low, high = np.minimum(low, values + min(0, below)), np.maximum(high, values + max(0, above))
    return low.clip(floor), high.clip(max=ceiling)
