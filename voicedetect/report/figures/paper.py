"""The papers' figures: accuracy against a setting, filter banks and scattering coefficients."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from voicedetect.audio import RATE
from voicedetect.report.figures.plotting import COLOURS, literal, new_figure
from voicedetect.report.paper_table import Entry, name_of, published, table_keys

_MOST_POINTS = 4000


def accuracy_figure(layout: dict[str, Any], entries: list[Entry]) -> Figure:
    """Plots our accuracy and the paper's against the setting that an experiment sweeps."""
    swept = layout["figure"]["x"]
    lines = defaultdict(list)
    for entry in entries:
        if entry.row is not None:
            others = [name_of(layout, entry.keys[k]) for k in table_keys(layout) if k != swept]
            lines[" ".join([*others, entry.remark]).strip()].append((entry, entry.row))
    values = {entry.keys[swept] for line in lines.values() for entry, _ in line}
    ticks = sorted(values, key=lambda value: np.inf if value is None else value)

    figure = new_figure(7.5, 4.6)
    axes = figure.subplots()
    for at, (name, line) in enumerate(lines.items()):
        line.sort(key=lambda point: ticks.index(point[0].keys[swept]))
        x, colour = [ticks.index(entry.keys[swept]) for entry, _ in line], COLOURS[at % 6]
        ours, low, high = (
            [100 * row[f"accuracy{end}"] for _, row in line] for end in ("", "_low", "_high")
        )
        axes.plot(x, ours, "o-", color=colour, label=literal(f"{name}: ours, with 95% interval"))
        axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
        paper = [published(layout, entry).get("accuracy", np.nan) for entry, _ in line]
        axes.plot(x, paper, "x--", color=colour, label=literal(f"{name}: paper, another cohort"))
    axes.set_xticks(range(len(ticks)), [name_of(layout, tick) for tick in ticks])
    synthetic = any(row["synthetic"] for line in lines.values() for _, row in line)
    title = "Synthetic voices" if synthetic else ""
    axes.set(xlabel=layout["figure"]["label"], ylabel="Accuracy (%)", title=title)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure


def filter_bank_figure(banks: dict[str, list[np.ndarray]]) -> Figure:
    """Plots each bank's frequency responses, which run from zero to the sample rate."""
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
        _draw_waveform(axes, waveform)
        axes.set_title(literal(title))
    for order, name in ((1, "First order"), (2, "Second order")):
        rows = [row for row, path in enumerate(path_hz) if len(path) == order]
        parts = [coefficients[rows] for _, coefficients in columns.values()]
        low, high = np.percentile(np.hstack(parts), [2, 100])
        for axes, part, (waveform, _) in zip(grid[order], parts, columns.values(), strict=True):
            image = _draw_features(
                axes, part, frame_rate, [path_hz[r][0] for r in rows], (low, high)
            )
            axes.set(xlim=(0, len(waveform) / RATE), xlabel="Time (s)")
        grid[order, 0].set_ylabel(f"{name}\nFrequency of the first wavelet (Hz)")
        figure.colorbar(image, ax=grid[order], label="log coefficient", pad=0.01)
    for axes in grid.flat:
        axes.label_outer()
    return figure


def _draw_waveform(axes: Axes, samples: np.ndarray) -> None:
    """As the range of each short stretch, which looks the same and suits any length."""
    starts = np.arange(0, len(samples), max(2, len(samples) // _MOST_POINTS))
    low, high = np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)
    axes.fill_between(starts / RATE, low, high, color=COLOURS[0], linewidth=0.4)
    axes.set(xlim=(0, len(samples) / RATE), ylabel="Amplitude")


def _draw_features(
    axes: Axes,
    features: np.ndarray,
    frame_rate: float,
    row_hz: Sequence[float],
    limits: tuple[float, float],
) -> AxesImage:
    """Draws (rows, frames) features, sorted and labelled by frequency."""
    order = np.argsort(row_hz, kind="stable")
    extent = (-0.5 / frame_rate, (features.shape[1] - 0.5) / frame_rate, -0.5, len(order) - 0.5)
    shown = features[order, :: max(1, features.shape[1] // _MOST_POINTS)]
    image = axes.imshow(
        shown, "magma", origin="lower", aspect="auto", extent=extent, interpolation="nearest"
    )
    image.set_clim(limits)
    hz, rows, labels = np.asarray(row_hz)[order], list[float](), []
    for mark in (7000, 4000, 2000, 1000, 500, 250, 100, 30):
        nearest = np.flatnonzero(np.abs(hz - mark) == np.abs(hz - mark).min()).mean()
        if mark <= 1.05 * hz[-1] and (not rows or rows[-1] - nearest > len(hz) / 12):
            rows.append(nearest)
            labels.append(str(mark))
    axes.set_yticks(rows, labels)
    return image
