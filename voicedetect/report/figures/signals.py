"""Panels that show one recording: its waveform, its features and its spectrogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from voicedetect.audio import RATE
from voicedetect.report.figures.plotting import COLOURS

_MOST_POINTS = 4000
_WINDOW, _TOP_HZ, _RANGE_DB = 640, 5000, 65


def draw_waveform(axes: Axes, samples: np.ndarray) -> None:
    """As the range of each short stretch, which looks the same and suits any length."""
    starts = np.arange(0, len(samples), max(2, len(samples) // _MOST_POINTS))
    low, high = np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)
    axes.fill_between(starts / RATE, low, high, color=COLOURS[0], linewidth=0.4)
    axes.set(xlim=(0, len(samples) / RATE), ylabel="Amplitude")


def draw_features(
    axes: Axes,
    features: np.ndarray,
    frame_rate: float,
    row_hz: Sequence[float] | None,
    limits: tuple[float, float] | None = None,
) -> AxesImage:
    """(rows, frames) features. With `row_hz`, rows are sorted and labelled by frequency."""
    order = np.arange(len(features)) if row_hz is None else np.argsort(row_hz, kind="stable")
    extent = (-0.5 / frame_rate, (features.shape[1] - 0.5) / frame_rate, -0.5, len(order) - 0.5)
    shown = features[order, :: max(1, features.shape[1] // _MOST_POINTS)]
    image = axes.imshow(
        shown, "magma", origin="lower", aspect="auto", extent=extent, interpolation="nearest"
    )
    image.set_clim(limits or tuple(np.percentile(shown, [1, 99.8])))
    axes.set_ylabel("Feature" if row_hz is None else "Frequency (Hz)")
    if row_hz is not None:
        hz = np.asarray(row_hz)[order]
        rows: list[float] = []
        labels = []
        for mark in (7000, 4000, 2000, 1000, 500, 250, 100, 30):
            nearest = np.flatnonzero(np.abs(hz - mark) == np.abs(hz - mark).min()).mean()
            if mark <= 1.05 * hz[-1] and (not rows or rows[-1] - nearest > len(hz) / 12):
                rows.append(nearest)
                labels.append(str(mark))
        axes.set_yticks(rows, labels)
    return image


def draw_spectrogram(axes: Axes, samples: np.ndarray, bandwidth_hz: int) -> None:
    """Narrowband, as clinics know it: harmonics are lines, and noise fills the gaps."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, _WINDOW)
    frames = frames[:: max(_WINDOW // 8, len(frames) // (_MOST_POINTS // 4))]
    top_hz = min(bandwidth_hz, _TOP_HZ)
    spectra = np.fft.rfft(frames * np.blackman(_WINDOW), 2 * _WINDOW)
    levels = 20 * np.log10(np.abs(spectra[:, : 2 * _WINDOW * top_hz // RATE]).T + 1e-9)
    extent = (_WINDOW / 2 / RATE, (len(samples) - _WINDOW / 2) / RATE, 0, top_hz)
    limits: dict[str, Any] = {"vmin": levels.max() - _RANGE_DB, "vmax": levels.max()}
    axes.imshow(levels, "gray_r", origin="lower", aspect="auto", extent=extent, **limits)
    axes.set_ylabel("Frequency (Hz)")
