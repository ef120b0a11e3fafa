"""What a few speakers can show: quantiles for new speakers, and changes that exceed chance."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

_JACKKNIFE_GROUPS = 20
_EVIDENCE = 0.975  # as in a two-sided test at 5%


def speaker_weights(speakers: pd.Series) -> np.ndarray:
    """A weight per recording, under which each speaker counts once."""
    return 1 / speakers.map(speakers.value_counts()).to_numpy()


def conformal_quantile(values: np.ndarray, speakers: pd.Series, share: float) -> float:
    """The least of the values that a new speaker's stays within, with a probability of `share`.

    Each speaker counts once, and the new one too, as in split conformal prediction.
    """
    order = np.argsort(values)
    counted = np.cumsum(speaker_weights(speakers)[order])
    at = np.searchsorted(counted, share * (counted[-1] + 1) - 1e-9)
    return float(values[order[min(at, len(order) - 1)]])


def normal_quantile(values: np.ndarray, speakers: pd.Series, share: float) -> float:
    """Like `conformal_quantile`, for normally distributed values of only a few speakers."""
    from scipy.stats import t

    weights, count = speaker_weights(speakers), speakers.nunique()
    mean = np.average(values, weights=weights)
    variance = weights @ np.square(values - mean) / (count - 1)
    return float(mean + t.ppf(share, count - 1) * np.sqrt(variance * (1 + 1 / count)))


def supported_change(
    estimate: Callable[[pd.DataFrame], float | np.ndarray], scored: pd.DataFrame
) -> np.ndarray:
    """The change that `estimate` finds in a table, shrunk by how uncertain it is.

    A change that chance can explain becomes 0, and one far beyond chance is kept almost whole.
    This is the non-negative garrote, with a jackknife over speakers for the standard error.
    """
    from scipy.stats import t

    speakers = scored.sort_values(["label", "speaker"])["speaker"].drop_duplicates()
    count = min(len(speakers), _JACKKNIFE_GROUPS)
    change = np.asarray(estimate(scored))
    left_out = [
        estimate(scored[~scored["speaker"].isin(speakers[at::count])]) for at in range(count)
    ]
    chance = t.ppf(_EVIDENCE, count - 1) ** 2 * (count - 1) * np.array(left_out).var(axis=0).sum()
    return change * max(0, 1 - chance / max(np.square(change).sum(), 1e-300))
