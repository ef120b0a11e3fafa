"""95% intervals, by reweighting speakers at random."""

import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target

RESAMPLES = 2000
_AT_ONCE, _MOST_KEPT = 500, 10**7
_PRIOR = 0.5  # a pseudo-count of speakers, as in Jeffreys' interval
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
    extremes = target.extremes(predictions)
    draws = _draws(predictions, target.groups(extremes[0]["label"]), target)
    ends = []
    for pseudo in extremes:
        table = pd.concat([predictions[pseudo.columns], pseudo], ignore_index=True)
        measured = [target.measure_resamples(table, w) for w in draws.weights(resamples // 2)]
        values = np.hstack([[part[name] for name in target.metrics] for part in measured])
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # undefined metrics
            ends.append(np.nanpercentile(values, [2.5, 97.5], axis=1))
    lows, highs = np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))
    base = np.array(draws.base[: len(predictions)])
    pooled, intervals = target.measure_resamples(predictions, base[None]), {}
    for name, low, high in zip(target.metrics, lows, highs, strict=True):
        centre = (centres or {}).get(name, pooled[name][0])
        moved = np.clip(
            np.array([low, high]) + centre - pooled[name][0], *target.metric(name).bounds
        )
        intervals[name] = float(np.minimum(moved[0], centre)), float(np.maximum(moved[1], centre))
    return intervals


class _Draws(NamedTuple):
    """The real rows, then a pseudo-speaker for each class. A study's systems share them."""

    speakers: tuple[int, ...]
    classes: tuple[int, ...]
    base: tuple[float, ...]

    def weights(self, count: int) -> Iterable[np.ndarray]:
        """(resamples, rows), a few resamples at a time."""
        fits = count * len(self.base) <= _MOST_KEPT
        return _kept_weights(self, count) if fits else _weights(self, count)


def _draws(predictions: pd.DataFrame, pseudo: pd.Series, target: Target) -> _Draws:
    """Each fold counts alike within a class, as in a mean over folds, unless there is a `weight`.

    A pseudo-speaker weighs as much as a typical one of their class, who may have several
    recordings.
    """
    every = pd.factorize(np.append(target.groups(predictions["label"]), pseudo))[0]
    classes, speakers = (
        every[: len(predictions)],
        pd.factorize(predictions["speaker"], sort=True)[0],
    )

    def summed(within: np.ndarray, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((classes.max() + 1, within.max() + 1))
        np.add.at(sums, (classes, within), values)
        return sums

    if "weight" in predictions:
        base = predictions["weight"].to_numpy()
    else:
        folds = pd.factorize(predictions["fold"])[0]
        base = 1 / summed(folds, np.ones(len(folds)))[classes, folds]
    base = base * (np.bincount(classes) / np.bincount(classes, base))[classes]
    by_speaker = summed(speakers, base)
    typical = (np.square(by_speaker).sum(1) / by_speaker.sum(1))[every[len(classes) :]]
    speakers = np.append(speakers, speakers.max() + 1 + np.arange(len(pseudo)))
    return _Draws(*(tuple(part.tolist()) for part in (speakers, every, np.append(base, typical))))


def _weights(draws: _Draws, count: int) -> Iterator[np.ndarray]:
    speakers, classes, base = map(np.array, draws)
    pseudo, random = classes.max() + 1, np.random.default_rng(0)
    shapes = np.repeat([1.0, _PRIOR], [speakers.max() + 1 - pseudo, pseudo])
    for done in range(0, count, _AT_ONCE):
        size = min(_AT_ONCE, count - done), len(shapes)
        weights = random.standard_gamma(shapes, size).take(speakers, axis=1) * base
        for members in classes == np.arange(pseudo)[:, None]:  # their sizes are by design
            total = weights[:, members].sum(1, keepdims=True)
            weights[:, members] *= members[:-pseudo].sum() / total
        yield weights


@lru_cache(maxsize=2)
def _kept_weights(draws: _Draws, count: int) -> list[np.ndarray]:
    return list(_weights(draws, count))


def wilson(share: float, speakers: int) -> tuple[float, float]:
    """Returns Wilson's 95% interval for a share of that many speakers."""
    if not speakers:
        return np.nan, np.nan
    pull = _Z**2 / speakers
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (share + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return max(0, low), min(1, high)
