"""How each metric is computed and written.

The functions take arrays with one row for each bootstrap resample. NaN means undefined.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

UNDEFINED = "undefined"
ENDS = ("", "_low", "_high")  # the suffixes of the columns for a value and its interval


@dataclass(frozen=True)
class Metric:
    """A metric's range, and how it is written. A `row` is one system's row of summary.csv.

    Args:
        name: Its column in summary.csv.
        title: The heading of its column in a table.
        spoken: Its name within a sentence.
        decimals: None for a share, which is written in per cent.
        bounds: Its lowest and highest possible value.
    """

    name: str
    title: str
    spoken: str
    decimals: int | None = None
    bounds: tuple[float, float] = (0.0, 1.0)

    @property
    def factor(self) -> int:
        """100 if the metric is written in per cent, and otherwise 1."""
        return 100 if self.decimals is None else 1

    def text(self, value: float | None, percent_sign: str = "") -> str:
        """Writes a value, such as "82.1"."""
        if value is None or math.isnan(value):
            return UNDEFINED
        if self.decimals is None:
            return f"{100 * value:.1f}{percent_sign}"
        return f"{value:.{self.decimals}f}"

    def with_sd(self, row: Any) -> str:
        """Writes the mean and the SD over folds, such as "82.1±3.0"."""
        mean, spread = self.text(row[self.name]), self.text(row[f"{self.name}_sd"])
        return mean if UNDEFINED in (mean, spread) else f"{mean}±{spread}"

    def interval(self, row: Any) -> str:
        """Writes the interval, such as "78.0 to 85.9"."""
        low, high = (self.text(row[self.name + end]) for end in ENDS[1:])
        return UNDEFINED if low == UNDEFINED else f"{low} to {high}"

    def estimate(self, row: Any) -> str:
        """Writes the value with its interval, such as "82.1 (78.0 to 85.9)"."""
        point = self.text(row[self.name])
        return point if point == UNDEFINED else f"{point} ({self.interval(row)})"


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divides, and gives NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def from_counts(
    tp: np.ndarray, fp: np.ndarray, tn: np.ndarray, fn: np.ndarray
) -> dict[str, np.ndarray]:
    """Computes the metrics of a two-class confusion matrix."""
    sensitivity, specificity = ratio(tp, tp + fn), ratio(tn, tn + fp)
    margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return {
        "accuracy": ratio(tp + tn, tp + fp + tn + fn),
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": ratio(tp, tp + fp),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "mcc": ratio(tp * tn - fp * fn, np.sqrt(margins)),
    }


def from_roc(fpr: np.ndarray, tpr: np.ndarray) -> dict[str, np.ndarray]:
    """Computes the EER and AUC of curves that run from (0, 0) to (1, 1) along the last axis."""
    gap = fpr + tpr - 1  # rises through zero where the two error rates are equal
    after = np.argmax(gap >= 0, axis=-1)[..., None]

    def around(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tuple(np.take_along_axis(values, at, -1)[..., 0] for at in (after - 1, after))  # type: ignore[return-value]

    (gap_before, gap_after), (fpr_before, fpr_after) = around(gap), around(fpr)
    eer = fpr_before + (fpr_after - fpr_before) * ratio(-gap_before, gap_after - gap_before)
    return {"eer": eer, "auc": np.asarray(np.trapezoid(tpr, fpr, axis=-1))}


def weighted_roc(
    ill: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates for each row of (resamples, recordings) weights."""
    order = np.argsort(-scores)
    last_of_tie = np.append(np.diff(scores[order]) != 0, True)
    curves = []
    for members in (~ill[order], ill[order]):
        reached = np.cumsum(weights[:, order] * members, axis=1)[:, last_of_tie]
        curves.append(ratio(np.pad(reached, ((0, 0), (1, 0))), reached[:, -1:]))
    return curves[0], curves[1]


def from_ranking(ill: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """`from_roc` of `weighted_roc`, without building each resample's whole curve."""
    levels = np.unique(-scores)
    sides = []
    for members in map(np.flatnonzero, (~ill, ill)):
        members = members[np.argsort(-scores[members])]
        taken, reached = weights.take(members, axis=1), np.zeros((len(weights), len(members) + 1))
        np.cumsum(taken, axis=1, out=reached[:, 1:])
        flagged = np.append(0, np.searchsorted(-scores[members], levels, "right"))
        sides.append((members, taken, reached, flagged))
    (healthy, healthy_weights, alarms, _), (_, _, found, found_by_level) = sides

    level = np.searchsorted(levels, -scores[healthy])
    outranked = found.take(found_by_level[level], 1) + found.take(found_by_level[level + 1], 1)
    auc = ratio(np.vecdot(healthy_weights, outranked) / 2, alarms[:, -1] * found[:, -1])

    def rates(points: np.ndarray) -> list[np.ndarray]:
        rows = np.arange(len(weights))
        return [ratio(sums[rows, flagged[points]], sums[:, -1]) for *_, sums, flagged in sides]

    # A bisection, for the two points of each curve between which the error rates cross.
    before, after = np.zeros(len(weights), int), np.full(len(weights), len(levels))
    for _ in range(len(levels).bit_length()):
        crossed = np.add(*rates(middle := (before + after) // 2)) >= 1
        before, after = np.where(crossed, before, middle), np.where(crossed, middle, after)
    segment = (np.stack(ends, -1) for ends in zip(rates(before), rates(after), strict=True))
    return {"eer": from_roc(*segment)["eer"], "auc": auc}


def agreement(truth: np.ndarray, said: np.ndarray, shares: np.ndarray) -> dict[str, np.ndarray]:
    """Computes Pearson's r, Spearman's rho and Lin's concordance. Rows of `shares` sum to 1."""
    covariance, first, second = _moments(truth, said, shares)
    of_ranks, *spreads = _moments(_ranks(truth, shares), _ranks(said, shares), shares)
    varies = bool(np.ptp(truth) and np.ptp(said))  # or rounding alone would be correlated
    return {
        "pearson": ratio(covariance, varies * np.sqrt(first * second)),
        "spearman": ratio(of_ranks, varies * np.sqrt(spreads[0] * spreads[1])),
        "concordance": ratio(2 * covariance, first + second + (shares @ (said - truth)) ** 2),
    }


def pearson_pseudo_values(pairs: np.ndarray) -> np.ndarray:
    """The jackknife's pseudo-values of Pearson's r for (n, 2) pairs, moved to have r as their mean.

    Their spread gives the standard error of r. An undefined r counts as 0.
    """
    if not np.ptp(pairs, axis=0).all():
        return np.zeros(len(pairs))
    n, (x, y) = len(pairs), ((pairs - pairs.mean(0)) / pairs.std(0)).T
    r = np.mean(x * y)
    # The sums of products and of squares, with each pair left out in turn.
    xy, xx, yy = (p.sum() - p * n / (n - 1) for p in (x * y, x * x, y * y))
    left_out = np.nan_to_num(ratio(xy, np.sqrt((xx * yy).clip(0)) * (np.minimum(xx, yy) > 1e-9)))
    return r + (n - 1) * (left_out.mean() - left_out)


def _moments(first: np.ndarray, second: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """The covariance, and both variances."""
    x, y = (values - (shares * values).sum(1, keepdims=True) for values in (first, second))
    return [(shares * product).sum(1) for product in (x * y, x * x, y * y)]


def _ranks(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The share that lies below each value, and half of that which ties with it."""
    order = np.argsort(values)
    below = np.pad(np.cumsum(shares[:, order], axis=1), ((0, 0), (1, 0)))
    first, past = (np.searchsorted(values[order], values, side) for side in ("left", "right"))  # type: ignore[call-overload]
    return (below[:, first] + below[:, past]) / 2
