"""A recording's pitch contour, to a tenth of a cent.

A codec moves a waveform's peaks, but hardly its pitch, whose fine wander no second take repeats.
"""

import base64
from collections.abc import Iterator

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import RATE

_RATE, _WINDOW, _HOP, _FINER = 4000, 256, 20, 4
_LAGS = slice(_FINER * _RATE // 600, _FINER * _RATE // 60)
_PERIODIC, _LOUD = 0.5, 1e-3
_CENT = 10  # steps of a contour, in which 0 means unvoiced
_BLOCK = 2048
# Lengths below are in frames, of 5 ms.
_TURN_REACH, _GAP_STEP, _PITCH_STEP = 4, 6, 10 * _CENT
_STRIDE, _FEWEST_FRAMES, _MOST_APART = 2, 30, 10 * _CENT
_ENOUGH_EVIDENCE = 8.0  # no two of 2,598 recordings from SVD, PVQD and VOICED pass 6


def contour(samples: np.ndarray) -> str:
    narrow = soxr.resample(samples, RATE, _RATE)
    frames = sliding_window_view(np.pad(narrow, (0, max(0, _WINDOW - len(narrow)))), _WINDOW)
    blocks = np.array_split(frames[::_HOP], len(frames) // (_HOP * _BLOCK) + 1)
    pitch, energy = np.hstack([_pitch_and_energy(block) for block in blocks])
    return base64.b64encode((pitch * (energy > _LOUD * energy.max())).astype("<u2")).decode()


def from_text(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<u2").astype(np.int32)


def keys(track: np.ndarray) -> Iterator[tuple[tuple[int, ...], int]]:
    """Successive turning points, at which the pitch hardly depends on where the frames fall."""
    if len(track) <= 2 * _TURN_REACH:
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
    first, second = first[max(0, -shift) :], second[max(0, shift) :]
    first, second = first[: len(second)], second[: len(first)]
    voiced = np.minimum(first, second) > 0
    first, second = first[voiced], second[voiced]
    close = np.count_nonzero(np.abs(first - second) <= _MOST_APART)
    if len(first) < _FEWEST_FRAMES or 2 * close < len(first):
        return False
    own, other, between = (
        np.median(np.abs(track[_STRIDE:] - track[:-_STRIDE])) + 2
        for track in (first, second, first - second)
    )
    return bool(np.sqrt(len(first)) * np.log((own + other) / 2 / between) > _ENOUGH_EVIDENCE)


def _pitch_and_energy(frames: np.ndarray) -> np.ndarray:
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW).astype(np.float32), 2 * _WINDOW)) ** 2
    power[:, : 2 * _WINDOW * 250 // _RATE] = 0  # which telephones and low-cut filters remove
    correlation = np.fft.irfft(power, 2 * _WINDOW * _FINER)
    lag = correlation[:, _LAGS].argmax(1) + _LAGS.start
    before, at, after = np.take_along_axis(correlation, lag[:, None] + [-1, 0, 1], 1).T
    period = lag + ((after - before) / (2 * (2 * at - before - after)).clip(1e-30)).clip(-1, 1)
    pitch = 1200 * _CENT * np.log2((_LAGS.stop + 1) / period)
    return np.stack([pitch * (at > _PERIODIC * correlation[:, 0]), correlation[:, 0]])
