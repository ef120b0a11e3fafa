"""Figures of results, for the report and the logger."""

from statistics import NormalDist

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from voicedetect.analysis.plotting import CLASS_COLOURS, COLOURS, GREY, literal, new_figure
from voicedetect.analysis.rates import weighted_roc
from voicedetect.analysis.results import CONTROL_PREFIX, SystemResult
from voicedetect.labels import LABELS, PATHOLOGICAL

_DET_TICKS = [1, 2, 5, 10, 20, 40, 60, 80]
_probit = np.vectorize(lambda share: NormalDist().inv_cdf(min(max(share, 1e-4), 1 - 1e-4)))


def ages_chart(recordings: pd.DataFrame) -> Figure | None:
    speakers = recordings.dropna(subset="age").drop_duplicates(["speaker", "label"])
    if speakers.empty:
        return None
    by_sex = list(speakers.groupby("sex"))
    figure = new_figure(10, 2.7)
    panels = figure.subplots(1, len(by_sex), sharey=True, squeeze=False)[0]
    edges = np.arange(speakers["age"].min() // 5 * 5, speakers["age"].max() + 6, 5).tolist()
    for axes, (sex, group) in zip(panels, by_sex, strict=True):
        ages = [group.loc[group["label"] == label, "age"] for label in LABELS]
        axes.hist(ages, edges, color=list(CLASS_COLOURS.values()), label=LABELS)
        axes.set(title=literal(sex.capitalize() or "Sex unknown"), xlabel="Age (years)")
    panels[0].set_ylabel("Speakers")
    panels[0].yaxis.set_major_locator(MaxNLocator(5, integer=True))
    panels[-1].legend(frameon=False)
    return figure


def ranking_chart(ranking: pd.DataFrame) -> Figure:
    figure = new_figure(10, 0.9 + 0.28 * len(ranking))
    axes = figure.subplots()
    colours = [
        GREY if name.startswith(CONTROL_PREFIX) else COLOURS[0] for name in ranking["system"]
    ]
    mean, low, high = (100 * ranking[f"balanced_accuracy{end}"] for end in ("", "_low", "_high"))
    rows = np.arange(len(ranking))
    axes.hlines(rows, low, high, colors=colours, linewidth=2)
    axes.scatter(mean, rows, c=colours, zorder=3)
    axes.axvline(50, color=GREY, linestyle=":")
    axes.set_yticks(rows, [literal(name) for name in ranking["system"]])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Balanced accuracy (%), with its 95% interval")
    axes.grid(axis="x", alpha=0.3)
    return figure


def curves_chart(systems: list[SystemResult], controls: list[SystemResult]) -> Figure:
    """ROC, DET and calibration, from the scores of all folds together."""
    figure = new_figure(11, 4.6)
    roc, det, calibration = figure.subplots(1, 3)
    for result, colour in [*zip(systems, COLOURS, strict=False), *((c, GREY) for c in controls)]:
        ill = (result.predictions["label"] == PATHOLOGICAL).to_numpy()
        scores = result.predictions["score"].to_numpy()
        fpr, tpr = _roc(result.predictions)
        style = {"color": colour, "linestyle": "--" if result.is_control else "-"}
        roc.plot(100 * fpr, 100 * tpr, label=literal(result.name), **style)
        det.plot(_probit(fpr), _probit(1 - tpr), **style)
        bins = pd.DataFrame({"score": scores, "ill": ill}).groupby(np.minimum(scores * 8 // 1, 7))
        means = bins.mean()[bins.size() >= 5]
        calibration.plot(means["score"], means["ill"], marker="o", markersize=4, **style)
    _label_roc(roc)
    ticks = _probit(np.array(_DET_TICKS) / 100)
    det.set_xticks(ticks, _DET_TICKS)
    det.set_yticks(ticks, _DET_TICKS)
    det.set(title="DET", xlabel=roc.get_xlabel(), ylabel="Pathological voices missed (%)")
    det.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]])
    calibration.plot([0, 1], [0, 1], ":", color=GREY)
    calibration.set(title="Calibration", xlabel="Mean score", ylabel="Share that is pathological")
    for axes in (roc, det, calibration):
        axes.grid(alpha=0.3)
        axes.set_box_aspect(1)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def roc_chart(predictions: pd.DataFrame) -> Figure:
    figure = new_figure(4.5, 4.5)
    axes = figure.subplots()
    axes.plot(*(100 * rate for rate in _roc(predictions)), color=COLOURS[0])
    _label_roc(axes)
    return figure


def confusion_chart(predictions: pd.DataFrame) -> Figure:
    figure, counts = new_figure(4.5, 3.5), np.array(confusion_counts(predictions))
    axes = figure.subplots()
    axes.imshow(counts, "Blues", vmin=0, vmax=2 * counts.max())
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center")
    axes.set_xticks([0, 1], LABELS)
    axes.set_yticks([0, 1], LABELS)
    axes.set(xlabel="Prediction", ylabel="Truth")
    return figure


def confusion_counts(predictions: pd.DataFrame) -> list[list[int]]:
    """Rows are the truth and columns the prediction, healthy first."""
    labels, answers = predictions["label"], predictions["prediction"]
    return [
        [int(((labels == true) & (answers == said)).sum()) for said in LABELS] for true in LABELS
    ]


def _roc(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    ill = (predictions["label"] == PATHOLOGICAL).to_numpy()
    fpr, tpr = weighted_roc(ill, predictions["score"].to_numpy(), np.ones((1, len(ill))))
    return fpr[0], tpr[0]


def _label_roc(axes: Axes) -> None:
    axes.plot([0, 100], [0, 100], ":", color=GREY)
    axes.set(
        title="ROC", xlabel="Healthy voices flagged (%)", ylabel="Pathological voices found (%)"
    )
