"""95% intervals, by reweighting speakers at random."""

import warnings

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target

RESAMPLES = 2000
_AT_ONCE = 500
_PRIOR = 0.5  # of a speaker, as in Jeffreys' interval
_Z = 1.959964


def bootstrap(
    predictions: pd.DataFrame,
    target: Target,
    centres: dict[str, float] | None = None,
    resamples: int = RESAMPLES,
) -> dict[str, tuple[float, float]]:
    """The Bayesian bootstrap of each metric over all folds' speakers, within each class.

    A class without errors would seem certain. So for one end of an interval each class gets the
    `_PRIOR` of the worst answer, and for the other end that of the best. An interval is moved to
    where its metric's mean over folds lies, if that is given in `centres`.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # undefined metrics
        ends = [
            np.nanpercentile(_draws(predictions, one, target, resamples // 2), [2.5, 97.5], axis=1)
            for one in target.extremes(predictions)
        ]
    lows, highs = np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))
    base = _base_weights(predictions, predictions, target)
    pooled, intervals = target.measure_resamples(predictions, base[None]), {}
    for name, low, high in zip(target.metrics, lows, highs, strict=True):
        centre = (centres or {}).get(name, pooled[name][0])
        moved = np.clip(np.array([low, high]) + centre - pooled[name][0], *target.bounds(name))
        intervals[name] = float(np.minimum(moved[0], centre)), float(np.maximum(moved[1], centre))
    return intervals


def _draws(
    predictions: pd.DataFrame, imagined: pd.DataFrame, target: Target, count: int
) -> np.ndarray:
    """(metrics, count)"""
    table = pd.concat([predictions[imagined.columns], imagined], ignore_index=True)
    real, codes = len(predictions), pd.factorize(target.groups(table["label"]))[0]
    speakers, names = pd.factorize(predictions["speaker"], sort=True)
    speakers = np.append(speakers, len(names) + np.arange(len(imagined)))
    shapes = np.repeat([1.0, _PRIOR], [len(names), len(imagined)])
    base, random, drawn = _base_weights(predictions, table, target), np.random.default_rng(0), []
    for done in range(0, count, _AT_ONCE):
        size = min(_AT_ONCE, count - done), len(shapes)
        weights = random.standard_gamma(shapes, size)[:, speakers] * base
        for code in np.unique(codes):  # the sizes of the classes are by design
            members = codes == code
            total = weights[:, members].sum(1, keepdims=True)
            weights[:, members] *= members[:real].sum() / total
        values = target.measure_resamples(table, weights)
        drawn.append([values[name] for name in target.metrics])
    return np.hstack(drawn)


def _base_weights(predictions: pd.DataFrame, table: pd.DataFrame, target: Target) -> np.ndarray:
    """Each fold counts alike within a class, as in a mean over folds, unless there is a `weight`.

    An imagined speaker weighs as much as a typical one of their class, who may have several
    recordings.
    """
    predictions = predictions.assign(label=target.groups(predictions["label"]))
    by_class = predictions.groupby("label")
    in_fold = predictions.groupby(["label", "fold"])["label"].transform("size")
    weights = by_class["label"].transform("size") / by_class["fold"].transform("nunique") / in_fold
    if "weight" in predictions:
        weights = predictions["weight"] / by_class["weight"].transform("mean")
    by_speaker = weights.groupby([predictions["label"], predictions["speaker"]]).sum()
    typical = by_speaker.pow(2).groupby("label").sum() / by_speaker.groupby("label").sum()
    return np.append(weights, typical[target.groups(table["label"])[len(predictions) :]])


def wilson(share: float, speakers: int) -> tuple[float, float]:
    if not speakers:
        return np.nan, np.nan
    pull = _Z**2 / speakers
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (share + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return max(0, low), min(1, high)
