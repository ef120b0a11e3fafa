"""The picture behind one prediction."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from voicedetect.backend.influence import feature_influences, moment_scores
from voicedetect.report.figures.plotting import COLOURS, GREY, literal, new_figure
from voicedetect.report.figures.signals import draw_spectrogram
from voicedetect.runtime.detector import Analysis, Prediction

_MOST_BARS = 7


def prediction_figure(result: Prediction, analysis: Analysis) -> Figure:
    """The spectrogram, with each moment's score under it and the features' influence beside it."""
    model, moments, influences = (
        analysis.model,
        moment_scores(analysis),
        feature_influences(analysis),
    )
    name = literal(model.target.score_name(model.target.column_of(result.prediction)))
    rows = [["spectrogram", "features"], *[["moments", "features"]] * bool(moments)]
    figure = new_figure(11, 2.9 + 1.0 * bool(moments))
    panels = figure.subplot_mosaic(
        [row[: 1 + bool(influences)] for row in rows],  # type: ignore[misc]
        height_ratios=[2, 1][: len(rows)],
        width_ratios=[2.2, 1][: 1 + bool(influences)],
    )
    heading = f"{Path(result.path).name}: {model.target.singles[0].answer_text(result.row())}"
    draw_spectrogram(panels["spectrogram"], analysis.waveform, model.preparation.bandwidth_hz)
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
