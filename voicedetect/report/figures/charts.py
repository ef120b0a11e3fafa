"""Figures of results, for the report."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.targets.metrics import ENDS, weighted_roc
from voicedetect.report.figures.plotting import COLOURS, GREY, colours, literal, new_figure
from voicedetect.results.folder import CONTROL_PREFIX, SystemResult

_DET_TICKS = [1, 2, 5, 10, 20, 40, 60, 80]
_probit = np.vectorize(lambda share: NormalDist().inv_cdf(min(max(share, 1e-4), 1 - 1e-4)))


def ages_chart(recordings: pd.DataFrame, target: Target) -> Figure | None:
    """Plots the speakers' ages by class and sex. Returns None if no age is known."""
    speakers = recordings.dropna(subset="age").drop_duplicates(["speaker", "label"])
    if speakers.empty:
        return None
    by_sex = list(speakers.groupby("sex"))
    figure = new_figure(10, 2.7)
    panels = figure.subplots(1, len(by_sex), sharey=True, squeeze=False)[0]
    edges = np.arange(speakers["age"].min() // 5 * 5, speakers["age"].max() + 6, 5).tolist()
    for axes, (sex, group) in zip(panels, by_sex, strict=True):
        ages = [
            group.loc[target.groups(group["label"]) == label, "age"] for label in target.classes
        ]
        axes.hist(ages, edges, color=colours(len(ages)), label=[*map(literal, target.classes)])
        axes.set(title=literal(sex.capitalize() or "Sex unknown"), xlabel="Age (years)")
    panels[0].set_ylabel("Speakers")
    panels[0].yaxis.set_major_locator(MaxNLocator(5, integer=True))
    if len(target.classes) > 1:
        handles, labels = panels[0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside right center", frameon=False)
    return figure


def ranking_chart(ranking: pd.DataFrame, target: Target) -> Figure:
    """Plots the headline metric of each system and control, with its interval."""
    figure = new_figure(10, 0.9 + 0.28 * len(ranking))
    axes = figure.subplots()
    shades = [GREY if name.startswith(CONTROL_PREFIX) else COLOURS[0] for name in ranking["system"]]
    metric = target.metric(target.headline)
    mean, low, high = (metric.factor * ranking[metric.name + end] for end in ENDS)
    rows = np.arange(len(ranking))
    axes.hlines(rows, low, high, colors=shades, linewidth=2)
    axes.scatter(mean, rows, c=shades, zorder=3)
    axes.axvline(metric.factor * target.chance, color=GREY, linestyle=":")
    axes.set_yticks(rows, [literal(name) for name in ranking["name"]])
    label = metric.spoken.capitalize() + (" (%)" if metric.factor > 1 else "")
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"{label}, with its 95% interval")
    axes.grid(axis="x", alpha=0.3)
    return figure


def curves_chart(
    systems: list[SystemResult], controls: list[SystemResult], target: Target
) -> Figure:
    """ROC, DET and calibration, from the scores of all folds together."""
    figure = new_figure(11, 4.6)
    roc, det, calibration = figure.subplots(1, 3)
    for result, colour in [*zip(systems, COLOURS, strict=False), *((c, GREY) for c in controls)]:
        ill = target.encode(result.predictions["label"]) > 0
        scores = result.predictions["score"].to_numpy()
        (fpr,), (tpr,) = weighted_roc(ill, scores, np.ones((1, len(ill))))
        style = {"color": colour, "linestyle": "--" if result.is_control else "-"}
        roc.plot(100 * fpr, 100 * tpr, label=literal(result.title), **style)
        det.plot(_probit(fpr), _probit(1 - tpr), **style)
        bins = pd.DataFrame({"score": scores, "ill": ill}).groupby(np.minimum(scores * 8 // 1, 7))
        means = bins.mean()[bins.size() >= 5]
        calibration.plot(means["score"], means["ill"], marker="o", markersize=4, **style)
    negative, positive = (name.capitalize() for name in target.classes)
    roc.plot([0, 100], [0, 100], ":", color=GREY)
    roc.set(
        title="ROC", xlabel=f"{negative} voices flagged (%)", ylabel=f"{positive} voices found (%)"
    )
    ticks = _probit(np.array(_DET_TICKS) / 100)
    det.set_xticks(ticks, _DET_TICKS)
    det.set_yticks(ticks, _DET_TICKS)
    det.set(title="DET", xlabel=roc.get_xlabel(), ylabel=f"{positive} voices missed (%)")
    det.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]])
    calibration.plot([0, 1], [0, 1], ":", color=GREY)
    calibration.set(
        title="Calibration", xlabel="Mean score", ylabel=f"Share that is {positive.lower()}"
    )
    for axes in (roc, det, calibration):
        axes.grid(alpha=0.3)
        axes.set_box_aspect(1)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def agreement_chart(system: SystemResult, target: Target) -> Figure:
    """A scatter plot and a Bland-Altman plot, of the first run."""
    table, name = system.each_run[0].predictions, literal(str(target.column))
    rated, said = table["label"].to_numpy(), table["prediction"].to_numpy()
    figure = new_figure(10, 4.4)
    scatter, differences = figure.subplots(1, 2, width_ratios=[1, 1.4])
    dots: dict[str, Any] = {"s": 14, "color": COLOURS[0], "alpha": 0.55, "linewidths": 0}
    ends = [min(rated.min(), said.min()), max(rated.max(), said.max())]
    scatter.plot(ends, ends, ":", color=GREY)
    scatter.scatter(rated, said, **dots)
    scatter.set(title="Predicted against rated", xlabel=f"Rated {name}", ylabel=f"Predicted {name}")
    scatter.set_aspect("equal")
    errors = said - rated
    differences.scatter((rated + said) / 2, errors, **dots)
    for side, label in ((1, "+1.96 SD"), (0, "mean"), (-1, "\N{MINUS SIGN}1.96 SD")):
        level = errors.mean() + side * 1.96 * errors.std(ddof=min(1, len(errors) - 1))
        differences.axhline(level, color=COLOURS[1], linestyle="--" if side else "-", linewidth=1)
        place = differences.get_yaxis_transform()
        differences.text(1.01, level, f"{label}: {level:.3g}", transform=place, va="center")
    differences.set(title="Bland-Altman", xlabel="Mean of the two", ylabel="Predicted minus rated")
    figure.suptitle(literal(system.title))
    for axes in (scatter, differences):
        axes.grid(alpha=0.3)
    return figure
