"""95% intervals, by resampling speakers."""

import warnings

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target

RESAMPLES = 2000
_AT_ONCE = 250
_Z = 1.959964


def speaker_weights(
    speakers: np.ndarray, codes: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """(count, recordings): how often each recording's speaker is drawn, within their class.

    Speakers are numbered from 0. One who is in several classes counts under the last.
    """
    classes = np.zeros(speakers.max() + 1, int)
    np.maximum.at(classes, speakers, codes)
    draws = np.zeros((count, len(classes)))
    for code in np.unique(classes)[::-1]:
        size = len(members := np.flatnonzero(classes == code))
        picks = random.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        draws[:, members] = np.bincount(picks.ravel(), minlength=count * size).reshape(-1, size)
    return draws[:, speakers]


def bootstrap(
    predictions: pd.DataFrame, target: Target, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, tuple[float, float]]:
    """The percentile interval of each metric's mean over folds."""
    random, means = np.random.default_rng(seed), []
    speakers, codes = (
        pd.factorize(predictions["speaker"], sort=True)[0],
        target.encode(predictions["label"]),
    )
    folds = [
        (rows, predictions.iloc[rows]) for rows in predictions.groupby("fold").indices.values()
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # means of nothing but undefined values
        for done in range(0, resamples, _AT_ONCE):
            weights = speaker_weights(speakers, codes, min(_AT_ONCE, resamples - done), random)
            values = [target.measure_resamples(table, weights[:, rows]) for rows, table in folds]
            means.append(np.nanmean([[v[name] for name in target.metrics] for v in values], axis=0))
        lows, highs = np.nanpercentile(np.hstack(means), [2.5, 97.5], axis=1).tolist()
    intervals = dict(zip(target.metrics, zip(lows, highs, strict=True), strict=True))
    # With no error to resample, the bootstrap would claim certainty.
    shares = dict.fromkeys(["accuracy", "balanced_accuracy"], target.classes)
    for name, labels in (shares | {name: (c,) for name, c in target.recalls.items()}).items():
        if intervals[name] in ((0, 0), (1, 1)):
            among = predictions.loc[predictions["label"].isin(labels), "speaker"]
            intervals[name] = wilson(intervals[name][0], among.nunique())
    return intervals


def wilson(share: float, speakers: int) -> tuple[float, float]:
    """For small groups, where a bootstrap of three right answers would claim certainty."""
    if not speakers:
        return np.nan, np.nan
    pull = _Z**2 / speakers
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0, (share + pull / 2 - reach) / (1 + pull)), min(
        1, (share + pull / 2 + reach) / (1 + pull)
    )
