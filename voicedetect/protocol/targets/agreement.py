"""How two series of numbers agree, under each row of (resamples, recordings) shares."""

import numpy as np

from voicedetect.protocol.targets.rates import ratio


def agreement(truth: np.ndarray, said: np.ndarray, shares: np.ndarray) -> dict[str, np.ndarray]:
    """Each row of `shares` sums to 1. The concordance is Lin's."""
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
    xy, xx, yy = (own.sum() - own * n / (n - 1) for own in (x * y, x * x, y * y))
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
