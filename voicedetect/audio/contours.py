"""A recording's contours of pitch and level, in fine steps.

A codec moves a waveform's peaks, but hardly these, whose wander no second take repeats.
"""

import base64
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio.pitch import pitch_and_level

_CENT, _DB = 10, 200  # in steps
_LOUD_DB = 30
# Lengths below are in frames, of 5 ms.
_TURN_REACH, _GAP_STEP, _PITCH_STEP = 4, 6, 15 * _CENT
_STRIDES, _FEWEST_FRAMES, _MOST_APART = (2, 6), 30, 10 * _CENT
_ENOUGH_EVIDENCE = 10.0  # no two of 2,642 recordings from SVD, PVQD and VOICED pass 7


def contour(samples: np.ndarray) -> str:
    cents, under_db = pitch_and_level(samples)
    steps = [_CENT * cents * (under_db < _LOUD_DB), _DB * under_db.clip(0, _LOUD_DB)]
    return base64.b64encode(np.array(steps, "<u2").tobytes()).decode()


def from_text(text: str) -> np.ndarray:
    """(2, frames), with a pitch of 0 where it is unvoiced."""
    return np.frombuffer(base64.b64decode(text), "<u2").astype(np.int32).reshape(2, -1)


def keys(contours: np.ndarray) -> Iterator[tuple[tuple[int, ...], int]]:
    """Successive turning points, at which the pitch hardly depends on where the frames fall."""
    if len(track := contours[0]) <= 2 * _TURN_REACH:
        return
    around = sliding_window_view(track, 2 * _TURN_REACH + 1)
    is_turn = (around.argmax(1) == _TURN_REACH) | (around.argmin(1) == _TURN_REACH)
    turns = np.flatnonzero(is_turn & around.all(1)) + _TURN_REACH
    pitches = (track[turns] // _PITCH_STEP).tolist()
    gaps = (np.diff(turns) // _GAP_STEP).tolist()
    for number, gap in enumerate(gaps):
        yield (pitches[number], pitches[number + 1], gap), int(turns[number])


def agree(first: np.ndarray, second: np.ndarray, shift: int) -> bool:
    """Where both are voiced, they lie close, and their difference wanders far less than they do."""
    first, second = first[:, max(0, -shift) :], second[:, max(0, shift) :]
    first, second = first[:, : second.shape[1]], second[:, : first.shape[1]]
    voiced = np.minimum(first[0], second[0]) > 0
    close = np.count_nonzero(voiced & (np.abs(first[0] - second[0]) <= _MOST_APART))
    if (frames := np.count_nonzero(voiced)) < _FEWEST_FRAMES or 2 * close < frames:
        return False
    pitch, level = map(_likeness, first[:, voiced], second[:, voiced], _STRIDES)
    return bool(np.sqrt(frames) * (pitch + min(pitch, level)) > _ENOUGH_EVIDENCE)


def _likeness(first: np.ndarray, second: np.ndarray, stride: int) -> float:
    own, other, between = (
        np.median(np.abs(track[stride:] - track[:-stride])) + 2
        for track in (first, second, first - second)
    )
    return float(np.log((own + other) / 2 / between))
