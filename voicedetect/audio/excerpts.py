"""Finds recordings that share a stretch of sound, in time linear in their number.

A recording's landmarks are the samples that are the largest within 15 ms. They depend only on the
sound around them, so two cuts of one recording share them, at any gain and rate. Recordings are
compared only if a run of gaps between their landmarks is the same.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import RATE

_REACH = RATE * 15 // 1000
_GAPS, _GAP_STEP = 4, 8
_SLACK = 2  # samples by which resampling or a codec may move a landmark
_FEWEST_SHARED, _LEAST_SHARE = 8, 0.4
_COMMONPLACE = 64  # a run of gaps that so many have, such as a test tone's, singles out nobody
_BLOCK = 1 << 20


def landmarks(samples: np.ndarray) -> list[int]:
    from scipy.ndimage import maximum_filter1d
    from scipy.signal import firwin

    # A band that every codec keeps.
    band = firwin(63, [400, 2400], pass_zero=False, fs=RATE).astype(np.float32)
    found = []
    for start in range(0, len(samples), _BLOCK):
        first = max(0, start - 2 * _REACH)
        size = np.abs(np.convolve(samples[first : start + _BLOCK + 2 * _REACH], band, "same"))
        peaks = first + np.flatnonzero(
            (size == maximum_filter1d(size, 2 * _REACH + 1)) & (size > 1e-7)
        )
        found += peaks[(peaks >= start) & (peaks < start + _BLOCK)].tolist()
    # Equal peaks, as in a synthetic tone, are no landmarks.
    return [
        at for before, at in zip([-_REACH - 1, *found], found, strict=False) if at - before > _REACH
    ]


def overlapping_pairs(recordings: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
    """The positions of those among the recordings' `landmarks` that overlap, the lower first."""
    marks = [np.asarray(recording) for recording in recordings]
    places = defaultdict(list)
    for number, own in enumerate(marks):
        if len(own) > _GAPS:
            runs = sliding_window_view(np.diff(own) // _GAP_STEP, _GAPS).tolist()
            for run, at in zip(runs, own.tolist(), strict=False):
                places[tuple(run)].append((number, at))
    tried, found = set(), set()
    for same_run in (group for group in places.values() if len(group) <= _COMMONPLACE):
        for (first, at), (second, there) in combinations(same_run, 2):
            pair, shift = (first, second), there - at
            if first != second and pair not in found and (pair, shift) not in tried:
                tried.add((pair, shift))
                if _agree(marks[first] + shift, marks[second]):
                    found.add(pair)
                    yield pair


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Wherever both have sound."""
    both = first[slice(*np.searchsorted(first, [second[0] - _SLACK, second[-1] + _SLACK + 1]))]
    nearest = second[np.searchsorted(second, both - _SLACK).clip(max=len(second) - 1)]
    shared = np.count_nonzero(np.abs(nearest - both) <= _SLACK)
    return bool(shared >= max(_FEWEST_SHARED, _LEAST_SHARE * len(both)))
