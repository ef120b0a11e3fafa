"""The picture behind one prediction."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from voicedetect.audio import RATE
from voicedetect.backend.influence import feature_influences, moment_scores
from voicedetect.report.figures.plotting import COLOURS, GREY, literal, new_figure
from voicedetect.runtime.detector import Analysis, Prediction

_MOST_BARS, _MOST_FRAMES = 7, 1000
_WINDOW, _TOP_HZ, _RANGE_DB = 640, 5000, 65


def prediction_figure(result: Prediction, analysis: Analysis) -> Figure:
    """The spectrogram, with each moment's score under it and the features' influence beside it."""
    model, moments, influences = (
        analysis.model,
        moment_scores(analysis),
        feature_influences(analysis),
    )
    name = literal(model.target.score_name(model.target.column_of(result.prediction)))
    rows = [["spectrogram", "features"], ["moments", "features"]][: 2 if moments else 1]
    columns = 2 if influences else 1
    figure = new_figure(11, 3.9 if moments else 2.9)
    panels = figure.subplot_mosaic(
        [row[:columns] for row in rows],  # type: ignore[misc]
        height_ratios=[2, 1][: len(rows)],
        width_ratios=[2.2, 1][:columns],
    )
    heading = f"{Path(result.path).name}: {model.target.singles[0].answer_text(result.row())}"
    _draw_spectrogram(panels["spectrogram"], analysis.waveform, model.preparation.bandwidth_hz)
    panels["spectrogram"].set_title(literal(heading), loc="left", fontsize=11)
    if moments:
        panels["moments"].sharex(panels["spectrogram"])
        panels["spectrogram"].tick_params(labelbottom=False)
        panels["moments"].plot(
            moments[0],
            moments[1].clip(*model.target.scale),
            ".-",
            color=COLOURS[0],
            linewidth=0.7,
            markersize=4,
        )
        panels["moments"].set_ylabel("Each moment's\nscore")
        low, high = model.target.scale
        panels["moments"].set_ylim(low - (high - low) / 12, high + (high - low) / 12)
    panels[rows[-1][0]].set_xlabel("Time (s), without silences")
    if influences:
        _draw_influences(panels["features"], influences, name)
    return figure


def _draw_influences(axes: Axes, influences: dict[str, float], score: str) -> None:
    names, sizes = zip(*list(influences.items())[:_MOST_BARS][::-1], strict=True)
    axes.barh(range(len(sizes)), sizes, color=[COLOURS[size > 0] for size in sizes])
    axes.set_yticks(range(len(sizes)), [literal(name) for name in names], fontsize=9)
    axes.axvline(0, color=GREY, linewidth=0.8)
    reach = 1.1 * max(*map(abs, sizes), 1e-3)
    axes.set(
        xlim=(-reach, reach),
        xlabel=f"lowers \N{LEFTWARDS ARROW} {score} \N{RIGHTWARDS ARROW} raises",
    )
    axes.set_title("What moved the score", fontsize=11)


def _draw_spectrogram(axes: Axes, samples: np.ndarray, bandwidth_hz: int) -> None:
    """Narrowband, as clinics know it: harmonics are lines, and noise fills the gaps."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, _WINDOW)
    frames = frames[:: max(_WINDOW // 8, len(frames) // _MOST_FRAMES)]
    top_hz = min(bandwidth_hz, _TOP_HZ)
    spectra = np.fft.rfft(frames * np.blackman(_WINDOW), 2 * _WINDOW)
    levels = 20 * np.log10(np.abs(spectra[:, : 2 * _WINDOW * top_hz // RATE]).T + 1e-9)
    extent = (_WINDOW / 2 / RATE, (len(samples) - _WINDOW / 2) / RATE, 0, top_hz)
    limits: dict[str, Any] = {"vmin": levels.max() - _RANGE_DB, "vmax": levels.max()}
    axes.imshow(levels, "gray_r", origin="lower", aspect="auto", extent=extent, **limits)
    axes.set_ylabel("Frequency (Hz)")
