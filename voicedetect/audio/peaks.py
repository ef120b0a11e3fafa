"""The samples that are the largest within 15 ms.

They depend only on the sound around them, so two cuts of one recording share them, at any gain
and rate.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import RATE

_REACH = RATE * 15 // 1000
_GAPS, _GAP_STEP = 4, 8
_SLACK = 2  # samples by which resampling or a codec may move a peak
_FEWEST_SHARED, _LEAST_SHARE = 12, 0.4  # two steady voices of one pitch may share 8 in a row
_BLOCK = 1 << 20


def peaks(samples: np.ndarray) -> list[int]:
    from scipy.ndimage import maximum_filter1d
    from scipy.signal import firwin

    # A band that every codec keeps.
    band = firwin(63, [400, 2400], pass_zero=False, fs=RATE).astype(np.float32)
    found = []
    for start in range(0, len(samples), _BLOCK):
        first = max(0, start - 2 * _REACH)
        size = np.abs(np.convolve(samples[first : start + _BLOCK + 2 * _REACH], band, "same"))
        at = first + np.flatnonzero(
            (size == maximum_filter1d(size, 2 * _REACH + 1)) & (size > 1e-7)
        )
        found += at[(at >= start) & (at < start + _BLOCK)].tolist()
    # Equal peaks, as in a synthetic tone, mark nothing.
    return [
        at for before, at in zip([-_REACH - 1, *found], found, strict=False) if at - before > _REACH
    ]


def keys(own: np.ndarray) -> Iterator[tuple[tuple[int, ...], int]]:
    """Runs of gaps between peaks."""
    if len(own) > _GAPS:
        runs = sliding_window_view(np.diff(own) // _GAP_STEP, _GAPS).tolist()
        yield from zip(map(tuple, runs), own.tolist(), strict=False)


def agree(first: np.ndarray, second: np.ndarray, shift: int) -> bool:
    """Wherever both have sound."""
    first = first + shift
    both = first[slice(*np.searchsorted(first, [second[0] - _SLACK, second[-1] + _SLACK + 1]))]
    nearest = second[np.searchsorted(second, both - _SLACK).clip(max=len(second) - 1)]
    shared = np.count_nonzero(np.abs(nearest - both) <= _SLACK)
    return bool(shared >= max(_FEWEST_SHARED, _LEAST_SHARE * len(both)))
