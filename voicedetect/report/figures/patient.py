"""One speaker's course across visits, and their measures against the training cohort's."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from voicedetect.clinical.praat import MEASURES
from voicedetect.protocol.targets.base import Target
from voicedetect.report.figures.plotting import COLOURS, GREY, colours, literal, new_figure

SHOWN = ("f0_hz", "cpps_db", "hnr_db", "jitter_percent", "shimmer_percent")
_BETTER = {
    "cpps_db": "higher",
    "hnr_db": "higher",
    "jitter_percent": "lower",
    "shimmer_percent": "lower",
}


def course_figure(visits: pd.DataFrame, target: Target) -> Figure:
    """Plots the scores of ordered visits that have a `name`, spaced by date if all have one."""
    days = pd.to_datetime(visits["date"], format="%Y-%m-%d", errors="coerce")
    is_dated = days.notna().all() and days.is_unique
    at = (days - days.min()).dt.days.to_numpy() if is_dated else np.arange(len(visits))
    figure = new_figure(11, 2.8)
    axes = figure.subplots()
    for column, (name, colour) in enumerate(
        zip(target.score_columns, colours(len(target.score_columns)), strict=True)
    ):
        axes.plot(at, visits[name], "o-", color=colour, label=literal(target.score_name(column)))
    margin = 0.04 * (target.scale[1] - target.scale[0])
    shown = target.scale[0] - margin, target.scale[1] + margin
    if "low" in target.detail_columns:
        low, high = (visits[end].clip(*shown) for end in ("low", "high"))  # they may be open
        axes.vlines(at, low, high, color=COLOURS[0], linewidth=7, alpha=0.3)
    if len(target.score_columns) > 1:
        figure.legend(loc="outside right center", frameon=False)
    else:
        axes.set_ylabel(literal(target.score_name(0)))
    axes.set_ylim(*shown)
    is_crowded = np.diff(at).min() < np.ptp(at) / 8
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if is_crowded else {}
    axes.set_xticks(at, [literal(name) for name in visits["name"]], **slant)
    axes.margins(x=0.06)
    axes.grid(axis="y", alpha=0.3)
    return figure


def measures_figure(
    measured: Mapping[str, Mapping[str, Any]], reference: Mapping[str, Any], heading: str
) -> Figure:
    """A row for each group of the training cohort, then one for each of the named recordings."""
    groups = [f"Training: {group} ({held['speakers']})" for group, held in reference.items()]
    names = [*groups, *measured]
    figure = new_figure(11, 1.05 + 0.27 * len(names))
    panels = figure.subplots(1, len(SHOWN), sharey=True)
    for axes, measure in zip(panels, SHOWN, strict=True):
        for row, ranges in enumerate(reference.values()):
            if quantiles := ranges.get(measure):
                axes.hlines(row, quantiles[0], quantiles[2], color="#c3cad3", linewidth=9)
                axes.plot(quantiles[1], row, "|", color=GREY, markersize=11)
        _draw_values(axes, [m.get(measure, math.nan) for m in measured.values()], len(groups))
        hint = f"\n{_BETTER[measure]} is clearer" if measure in _BETTER else "\n"
        axes.set_title(MEASURES[measure] + hint, fontsize=9)
        axes.tick_params(labelsize=8)
        axes.margins(x=0.38)
        axes.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(names)), [literal(name) for name in names], fontsize=9)
    panels[0].set_ylim(len(names) - 0.4, -0.6)
    figure.suptitle(literal(heading), x=0.01, ha="left", fontsize=11)
    return figure


def _draw_values(axes: Any, values: Sequence[float], first_row: int) -> None:
    for row, value in enumerate(values, start=first_row):
        if math.isnan(value):
            place = axes.get_yaxis_transform()
            axes.text(0.5, row, "undefined", transform=place, ha="center", va="center", fontsize=8)
        else:
            axes.plot(value, row, "o", color=COLOURS[0], markersize=5)
            beside = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
            axes.annotate(f"{value:.3g}", (value, row), fontsize=8, **beside)
