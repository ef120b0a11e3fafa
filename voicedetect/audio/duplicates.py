"""Finds duplicate audio, which would leak from a training set into a test set.

A copy may differ in gain, rate, format or surrounding silence. It is found by the fine detail of
the whole recording's spectrum, which no second take repeats, even by the same speaker.

An excerpt shares only a stretch with another recording. It is found by two kinds of landmark.
Waveform peaks need only a short overlap and no pitch. Pitch and level contours survive a codec.
"""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import RATE
from voicedetect.audio.frames import pitch_and_level, running_max
from voicedetect.audio.prepare import sound_span

# Copies of a whole recording.
_PERIOD = 2048
_BINS = slice(16, 272)  # 125 to 2,125 Hz, which every codec keeps
_FADE = RATE // 50  # abrupt ends would look alike in any two recordings
# Distinct recordings of SVD and VOICED stay under 0.42, and MP3 copies at 32 kb/s over 0.66.
_DETAIL_ALIKE = 0.62
_SPECTRUM_ALIKE = 0.95
_ROWS_AT_ONCE = 512


def signature(samples: np.ndarray) -> str:
    """Returns 256 values of the whole recording's log magnitude spectrum, as text."""
    sound = samples[sound_span(samples)]
    sound = sound - sound.mean()
    fade = np.hanning(2 * _FADE).astype(np.float32)
    sound[:_FADE] *= fade[:_FADE]
    sound[-_FADE:] *= fade[_FADE:]
    whole = len(sound) // _PERIOD * _PERIOD
    folded = sound[:whole].reshape(-1, _PERIOD).sum(0, dtype=np.float64)
    folded[: len(sound) - whole] += sound[whole:]
    return np.log(np.abs(np.fft.rfft(folded)[_BINS]) + 1e-9).astype("<f2").tobytes().hex()


def copy_groups(signatures: Sequence[str]) -> np.ndarray:
    """Returns for each recording the position of its first copy, which may be itself."""
    logs = _logs(signatures)
    detail = _unit(np.diff(logs, 2, axis=1))
    spectrum = _unit(np.exp(logs - logs.max(1, keepdims=True)))
    first = np.arange(len(logs))
    for at in range(0, len(logs), _ROWS_AT_ONCE):
        rows, earlier = slice(at, at + _ROWS_AT_ONCE), slice(0, at + _ROWS_AT_ONCE)
        alike = detail[rows] @ detail[earlier].T > _DETAIL_ALIKE
        for row in at + np.flatnonzero(alike.sum(1) > 1):
            others = np.flatnonzero(alike[row - at])
            first[row] = first[others[spectrum[others] @ spectrum[row] > _SPECTRUM_ALIKE]].min()
    return first


def fingerprints(signatures: Sequence[str]) -> list[str]:
    """Returns a bit string for each signature. Copies share most bits, and it reveals no voice."""
    signs = np.packbits(np.diff(_logs(signatures), 2, axis=1) > 0, axis=1)
    return [row.tobytes().hex() for row in signs]


def resembles_any(queries: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Says for each fingerprint in `queries` whether it is of a copy of a `known` one."""

    def signs(texts: Sequence[str]) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(texts)), np.uint8))
        return _unit(bits.reshape(len(texts), -1).astype(np.float32) - 0.5)

    reference = signs(known).T
    blocks = np.array_split(signs(queries), len(queries) // _ROWS_AT_ONCE + 1)
    return np.concatenate([(block @ reference).max(1) > _DETAIL_ALIKE for block in blocks])


def _logs(signatures: Sequence[str]) -> np.ndarray:
    logs = np.frombuffer(bytes.fromhex("".join(signatures)), "<f2").astype(np.float32)
    return logs.reshape(len(signatures), _BINS.stop - _BINS.start)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


# Overlapping excerpts.
Pair = tuple[int, int]
Keys = Iterable[tuple[tuple[int, ...], int]]  # each with its place in the recording

_COMMONPLACE = 32  # a key in more places than this, such as a test tone's, identifies nothing


def landmarks(samples: np.ndarray) -> list[Any]:
    """Returns [peaks, contours], which two cuts of one recording share. They reveal no words."""
    return [_peaks(samples), _contours(samples)]


def without_contours(marks: Sequence[Any]) -> list[Any]:
    """Returns `landmarks` without the contours, which would describe the speaker's voice."""
    return [marks[0], ""]


def overlapping_pairs(recordings: Sequence[Sequence[Any]]) -> list[Pair]:
    """Takes each recording's `landmarks`, and returns the pairs of positions that overlap."""
    peaks = [np.asarray(positions) for positions, _ in recordings]
    by_peaks = _aligned(peaks, _peak_keys, _peaks_agree)
    tracks = [_decode_contours(text) for _, text in recordings]
    return sorted({*by_peaks, *_aligned(tracks, _contour_keys, _contours_agree)})


def _aligned(
    marks: list[np.ndarray],
    keys: Callable[[np.ndarray], Keys],
    agree: Callable[[np.ndarray, np.ndarray, int], bool],
) -> Iterator[Pair]:
    """Two recordings are compared only if they share a key, and at the shift that it gives."""
    places = defaultdict(list)
    for number, recording in enumerate(marks):
        for key, at in keys(recording):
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


# Waveform peaks as landmarks.
_REACH = RATE * 15 // 1000
_GAPS, _PEAK_GAP_STEP = 4, 8
_SLACK = 2  # samples by which resampling or a codec may move a peak
_FEWEST_SHARED, _LEAST_SHARE = 12, 0.4  # two steady voices of one pitch may share 8 in a row
_BLOCK = 1 << 20


def _peaks(samples: np.ndarray) -> list[int]:
    """Finds the samples that are the largest within 15 ms, which no cut or gain moves."""
    from scipy.signal import firwin

    # A band that every codec keeps.
    band = firwin(63, [400, 2400], pass_zero=False, fs=RATE).astype(np.float32)
    found = []
    for start in range(0, len(samples), _BLOCK):
        first = max(0, start - 2 * _REACH)
        size = np.abs(np.convolve(samples[first : start + _BLOCK + 2 * _REACH], band, "same"))
        is_peak = (size == running_max(size, _REACH, _REACH)) & (size > 1e-7)
        at = first + np.flatnonzero(is_peak)
        found += at[(at >= start) & (at < start + _BLOCK)].tolist()
    # Equal peaks, as in a synthetic tone, mark nothing.
    return [at for before, at in pairwise([-_REACH - 1, *found]) if at - before > _REACH]


def _peak_keys(peaks: np.ndarray) -> Keys:
    """Yields each run of gaps between peaks."""
    if len(peaks) > _GAPS:
        runs = sliding_window_view(np.diff(peaks) // _PEAK_GAP_STEP, _GAPS).tolist()
        yield from zip(map(tuple, runs), peaks.tolist(), strict=False)


def _peaks_agree(first: np.ndarray, second: np.ndarray, shift: int) -> bool:
    """Whether enough peaks coincide where both recordings have sound."""
    first = first + shift
    both = first[slice(*np.searchsorted(first, [second[0] - _SLACK, second[-1] + _SLACK + 1]))]
    nearest = second[np.searchsorted(second, both - _SLACK).clip(max=len(second) - 1)]
    shared = np.count_nonzero(np.abs(nearest - both) <= _SLACK)
    return bool(shared >= max(_FEWEST_SHARED, _LEAST_SHARE * len(both)))


# Pitch and level contours as landmarks.
_CENT, _DB = 10, 200  # in steps
_LOUD_DB = 30
# Lengths below are in frames, of 5 ms.
_TURN_REACH, _TURN_GAP_STEP, _PITCH_STEP = 4, 6, 15 * _CENT
_STRIDES, _FEWEST_FRAMES, _MOST_APART = (2, 6), 30, 10 * _CENT
_ENOUGH_EVIDENCE = 10.0  # no two of 2,642 recordings from SVD, PVQD and VOICED pass 7


def _contours(samples: np.ndarray) -> str:
    cents, under_db = pitch_and_level(samples)
    steps = [_CENT * cents * (under_db < _LOUD_DB), _DB * under_db.clip(0, _LOUD_DB)]
    return base64.b64encode(np.array(steps, "<u2").tobytes()).decode()


def _decode_contours(text: str) -> np.ndarray:
    """Returns (2, frames) of pitch and level. The pitch is 0 where the sound is unvoiced."""
    return np.frombuffer(base64.b64decode(text), "<u2").astype(np.int32).reshape(2, -1)


def _contour_keys(contours: np.ndarray) -> Keys:
    """Yields successive turning points, where the pitch hardly depends on the framing."""
    if len(track := contours[0]) <= 2 * _TURN_REACH:
        return
    around = sliding_window_view(track, 2 * _TURN_REACH + 1)
    is_turn = (around.argmax(1) == _TURN_REACH) | (around.argmin(1) == _TURN_REACH)
    turns = np.flatnonzero(is_turn & around.all(1)) + _TURN_REACH
    pitches = (track[turns] // _PITCH_STEP).tolist()
    gaps = (np.diff(turns) // _TURN_GAP_STEP).tolist()
    for number, gap in enumerate(gaps):
        yield (pitches[number], pitches[number + 1], gap), int(turns[number])


def _contours_agree(first: np.ndarray, second: np.ndarray, shift: int) -> bool:
    """Whether the voiced frames lie close, and their difference varies far less than they do."""
    first, second = first[:, max(0, -shift) :], second[:, max(0, shift) :]
    first, second = first[:, : second.shape[1]], second[:, : first.shape[1]]
    voiced = np.minimum(first[0], second[0]) > 0
    close = np.count_nonzero(voiced & (np.abs(first[0] - second[0]) <= _MOST_APART))
    if (frames := np.count_nonzero(voiced)) < _FEWEST_FRAMES or 2 * close < frames:
        return False
    pitch, level = map(_likeness, first[:, voiced], second[:, voiced], _STRIDES)
    return bool(np.sqrt(frames) * (pitch + min(pitch, level)) > _ENOUGH_EVIDENCE)


def _likeness(first: np.ndarray, second: np.ndarray, stride: int) -> float:
    one, other, between = (
        np.median(np.abs(track[stride:] - track[:-stride])) + 2
        for track in (first, second, first - second)
    )
    return float(np.log((one + other) / 2 / between))
