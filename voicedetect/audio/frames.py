"""Short-time analysis: frames, their power spectra, and a pitch tracker."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import RATE

# The pitch tracker works at 4 kHz, in the band that every telephone and codec keeps.
_RATE, _WINDOW, _HOP, _FINER = 4000, 256, 20, 4
_LAGS = slice(_FINER * _RATE // 600, _FINER * _RATE // 60)
_PERIODIC = 0.5
_BLOCK = 2048  # frames at once


def framed(samples: np.ndarray, size: int, hop: int = 1) -> np.ndarray:
    """Returns a (frames, size) view. A signal shorter than one frame is padded with zeros."""
    if len(samples) < size:
        samples = np.pad(samples, (0, size - len(samples)))
    return sliding_window_view(samples, size)[::hop]


def power_spectrum(frames: np.ndarray, size: int | None = None) -> np.ndarray:
    """Returns the power of each frame's FFT. Its inverse FFT is the frame's autocorrelation."""
    return np.square(np.abs(np.fft.rfft(frames, size)))


def pitch_and_level(samples: np.ndarray) -> np.ndarray:
    """Returns (2, frames), every 5 ms: cents above 60 Hz (0 if unvoiced), and dB under the peak."""
    narrow = soxr.resample(samples, RATE, _RATE)
    frames = framed(narrow, _WINDOW)
    blocks = np.array_split(frames[::_HOP], len(frames) // (_HOP * _BLOCK) + 1)
    cents, energy = np.hstack([_pitch_and_energy(block) for block in blocks])
    return np.stack([cents, 10 * np.log10((energy.max() + 1e-30) / (energy.clip(0) + 1e-30))])


def _pitch_and_energy(frames: np.ndarray) -> np.ndarray:
    power = power_spectrum(frames * np.hanning(_WINDOW).astype(np.float32), 2 * _WINDOW)
    power[:, : 2 * _WINDOW * 250 // _RATE] = 0
    correlation = np.fft.irfft(power, 2 * _WINDOW * _FINER)
    lag = correlation[:, _LAGS].argmax(1) + _LAGS.start
    before, at, after = np.take_along_axis(correlation, lag[:, None] + [-1, 0, 1], 1).T
    period = lag + ((after - before) / (2 * (2 * at - before - after)).clip(1e-30)).clip(-1, 1)
    cents = 1200 * np.log2((_LAGS.stop + 1) / period)
    return np.stack([cents * (at > _PERIODIC * correlation[:, 0]), correlation[:, 0]])


def running_max(values: np.ndarray, before: int, after: int) -> np.ndarray:
    """The maximum around each value of the last axis. SciPy's is slow to import."""
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(before, after)], "symmetric")
    covered, size = 1, before + after + 1
    while covered < size:
        step = min(covered, size - covered)
        values, covered = np.maximum(values[..., :-step], values[..., step:]), covered + step
    return values
