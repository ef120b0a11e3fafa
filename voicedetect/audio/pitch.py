"""Pitch and level every 5 ms, from the band that every telephone and codec keeps."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import RATE

_RATE, _WINDOW, _HOP, _FINER = 4000, 256, 20, 4
_LAGS = slice(_FINER * _RATE // 600, _FINER * _RATE // 60)
_PERIODIC = 0.5
_BLOCK = 2048


def pitch_and_level(samples: np.ndarray) -> np.ndarray:
    """(2, frames): cents above 60 Hz, or 0 where there is no pitch; and dB under the loudest."""
    narrow = soxr.resample(samples, RATE, _RATE)
    frames = sliding_window_view(np.pad(narrow, (0, max(0, _WINDOW - len(narrow)))), _WINDOW)
    blocks = np.array_split(frames[::_HOP], len(frames) // (_HOP * _BLOCK) + 1)
    cents, energy = np.hstack([_of_frames(block) for block in blocks])
    return np.stack([cents, 10 * np.log10((energy.max() + 1e-30) / (energy.clip(0) + 1e-30))])


def _of_frames(frames: np.ndarray) -> np.ndarray:
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW).astype(np.float32), 2 * _WINDOW)) ** 2
    power[:, : 2 * _WINDOW * 250 // _RATE] = 0
    correlation = np.fft.irfft(power, 2 * _WINDOW * _FINER)
    lag = correlation[:, _LAGS].argmax(1) + _LAGS.start
    before, at, after = np.take_along_axis(correlation, lag[:, None] + [-1, 0, 1], 1).T
    period = lag + ((after - before) / (2 * (2 * at - before - after)).clip(1e-30)).clip(-1, 1)
    cents = 1200 * np.log2((_LAGS.stop + 1) / period)
    return np.stack([cents * (at > _PERIODIC * correlation[:, 0]), correlation[:, 0]])
