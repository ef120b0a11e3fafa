"""The scattering paper's figures of filters and coefficients."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from voicedetect.audio import RATE
from voicedetect.report.figures.plotting import literal, new_figure
from voicedetect.report.figures.signals import draw_features, draw_waveform


def filter_bank_figure(banks: dict[str, list[np.ndarray]]) -> Figure:
    """Each filter is a frequency response from zero to the sample rate."""
    figure = new_figure(8, 5.5)
    for axes, (title, filters) in zip(figure.subplots(len(banks)), banks.items(), strict=True):
        for response in filters:
            bins = np.arange(len(response) // 2 + 1)
            axes.plot(bins * RATE / len(response), np.abs(response[bins]), linewidth=0.9)
        axes.set(title=title, xlim=(0, RATE / 2), xlabel="Frequency (Hz)", ylabel="Magnitude")
    return figure


def coefficients_figure(
    columns: dict[str, tuple[np.ndarray, np.ndarray]],
    path_hz: Sequence[tuple[float, ...]],
    frame_rate: float,
) -> Figure:
    """A column per (waveform, log coefficients), with one colour scale for each order."""
    figure = new_figure(2 + 3.4 * len(columns), 7.5)
    grid = figure.subplots(3, len(columns), sharex="col", sharey="row", height_ratios=[1, 2, 2])
    for axes, (title, (waveform, _)) in zip(grid[0], columns.items(), strict=True):
        draw_waveform(axes, waveform)
        axes.set_title(literal(title))
    for order, name in ((1, "First order"), (2, "Second order")):
        rows = [row for row, path in enumerate(path_hz) if len(path) == order]
        parts = [coefficients[rows] for _, coefficients in columns.values()]
        low, high = np.percentile(np.hstack(parts), [2, 100])
        for axes, part, (waveform, _) in zip(grid[order], parts, columns.values(), strict=True):
            image = draw_features(
                axes, part, frame_rate, [path_hz[r][0] for r in rows], (low, high)
            )
            axes.set(xlim=(0, len(waveform) / RATE), xlabel="Time (s)")
        grid[order, 0].set_ylabel(f"{name}\nFrequency of the first wavelet (Hz)")
        figure.colorbar(image, ax=grid[order], label="log coefficient", pad=0.01)
    for axes in grid.flat:
        axes.label_outer()
    return figure
