"""95% intervals, by resampling speakers."""

import warnings

import numpy as np
import pandas as pd

from voicedetect.analysis.rates import METRICS, from_counts, from_roc, weighted_roc
from voicedetect.labels import PATHOLOGICAL

RESAMPLES = 2000
_AT_ONCE = 250
_Z = 1.959964


def speaker_weights(table: pd.DataFrame, count: int, random: np.random.Generator) -> np.ndarray:
    """(count, recordings): how often each recording's speaker is drawn, within their class."""
    speaker, names = pd.factorize(table["speaker"], sort=True)
    ever_ill = np.bincount(speaker, table["label"] == PATHOLOGICAL) > 0
    draws = np.zeros((count, len(names)))
    for members in (np.flatnonzero(ever_ill), np.flatnonzero(~ever_ill)):
        if size := len(members):
            picks = random.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
            draws[:, members] = np.bincount(picks.ravel(), minlength=count * size).reshape(-1, size)
    return draws[:, speaker]


def bootstrap(
    predictions: pd.DataFrame, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, tuple[float, float]]:
    """The percentile interval of each metric's mean over folds."""
    random = np.random.default_rng(seed)
    ill, flagged = (
        (predictions[column] == PATHOLOGICAL).to_numpy() for column in ("label", "prediction")
    )
    outcomes = np.stack([ill & flagged, ~ill & flagged, ~ill & ~flagged, ill & ~flagged], axis=1)
    scores, folds = predictions["score"].to_numpy(), predictions["fold"].to_numpy()
    means = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # means of nothing but undefined values
        for done in range(0, resamples, _AT_ONCE):
            weights = speaker_weights(predictions, min(_AT_ONCE, resamples - done), random)
            by_fold = []
            for rows in (folds == fold for fold in np.unique(folds)):
                values = from_counts(*(weights[:, rows] @ outcomes[rows]).T)
                values |= from_roc(*weighted_roc(ill[rows], scores[rows], weights[:, rows]))
                by_fold.append([values[name] for name in METRICS])
            means.append(np.nanmean(by_fold, axis=0))
        lows, highs = np.nanpercentile(np.hstack(means), [2.5, 97.5], axis=1)
    intervals = dict(zip(METRICS, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))
    # With no error to resample, the bootstrap would claim certainty.
    everyone = np.ones_like(ill)
    shares = {"accuracy": everyone, "balanced_accuracy": everyone}
    for name, rows in (shares | {"sensitivity": ill, "specificity": ~ill}).items():
        if intervals[name] in ((0, 0), (1, 1)):
            intervals[name] = wilson(intervals[name][0], predictions["speaker"][rows].nunique())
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
