"""Finds recordings that share a stretch of sound, in time linear in their number.

Peaks need the shorter overlap, and no pitch. The pitch contour survives a lossy codec.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from voicedetect.audio import contours, peaks

Pair = tuple[int, int]
Keys = Iterable[tuple[tuple[int, ...], int]]  # each with its place in the recording

_COMMONPLACE = 32  # a key that so many have, such as a test tone's, singles out nobody


def landmarks(samples: np.ndarray) -> list[Any]:
    """Plain values that two cuts of one recording share, and from which no word can be heard."""
    return [peaks.peaks(samples), contours.contour(samples)]


def anonymous(own: Sequence[Any]) -> list[Any]:
    """Landmarks without the contours, which describe the voice."""
    return [own[0], ""]


def overlapping_pairs(recordings: Sequence[Sequence[Any]]) -> list[Pair]:
    """The positions of those among the recordings' `landmarks` that overlap, the lower first."""
    by_peaks = _aligned([np.asarray(own) for own, _ in recordings], peaks.keys, peaks.agree)
    tracks = [contours.from_text(own) for _, own in recordings]
    return sorted({*by_peaks, *_aligned(tracks, contours.keys, contours.agree)})


def _aligned(
    marks: list[np.ndarray],
    keys: Callable[[np.ndarray], Keys],
    agree: Callable[[np.ndarray, np.ndarray, int], bool],
) -> Iterator[Pair]:
    """Two recordings are compared only if they share a key, and at the shift that it gives."""
    places = defaultdict(list)
    for number, own in enumerate(marks):
        for key, at in keys(own):
            places[key].append((number, at))
    tried, found = set(), set()
    for alike in (group for group in places.values() if len(group) <= _COMMONPLACE):
        for (first, at), (second, there) in combinations(alike, 2):
            pair, shift = (first, second), there - at
            if first != second and pair not in found and (pair, shift) not in tried:
                tried.add((pair, shift))
                if agree(marks[first], marks[second], shift):
                    found.add(pair)
                    yield pair
