"""A metric's name and value, as a reader sees them."""

import math
from typing import Any

UNDEFINED = "undefined"
_TITLES = {
    "balanced_accuracy": "Balanced",
    "adjusted_balanced_accuracy": "Adjusted balanced",
    "adjusted_auc": "Adjusted AUC",
    "mean_recall": "Mean recall",
    "macro_f1": "Macro F1",
    "pearson": "Pearson r",
    **{metric: metric.upper() for metric in ("f1", "mcc", "eer", "auc", "mae")},
}
_SPOKEN = {
    "balanced_accuracy": "balanced accuracy",
    "pearson": "correlation",
    "mae": "mean absolute error",
    "coverage": "intervals' coverage",
}
_DECIMALS = {
    "mcc": 2,
    "auc": 2,
    "adjusted_auc": 2,
    "pearson": 3,
    "spearman": 3,
    "concordance": 3,
    "mae": 2,
    "bias": 2,
}


def title(metric: str) -> str:
    if metric.startswith("recall_"):
        return f"Recall of {metric.removeprefix('recall_')}"
    return _TITLES.get(metric, metric.capitalize())


def spoken(metric: str) -> str:
    return _SPOKEN.get(metric, metric.replace("_", " "))


def factor(metric: str) -> int:
    """Shares are shown in per cent."""
    return 1 if metric in _DECIMALS else 100


def figure(value: float | None, metric: str = "accuracy") -> str:
    if value is None or math.isnan(value):
        return UNDEFINED
    return f"{factor(metric) * value:.{_DECIMALS.get(metric, 1)}f}"


def with_unit(value: float | None, metric: str) -> str:
    text = figure(value, metric)
    return text + "%" * (factor(metric) > 1 and text != UNDEFINED)


def units(metrics: tuple[str, ...]) -> str:
    shares, others = (
        [title(m) for m in metrics if (factor(m) > 1) == own] for own in (True, False)
    )
    if len(shares) < len(others):
        return f"with {' and '.join(shares).lower() or 'nothing'} in %"
    return "in %" + f" except {' and '.join(others)}" * bool(others)


def with_sd(row: Any, metric: str) -> str:
    mean, spread = figure(row[metric], metric), figure(row[f"{metric}_sd"], metric)
    return mean if UNDEFINED in (mean, spread) else f"{mean}±{spread}"


def interval(row: Any, metric: str) -> str:
    low, high = (figure(row[f"{metric}_{end}"], metric) for end in ("low", "high"))
    return UNDEFINED if low == UNDEFINED else f"{low} to {high}"


def estimate(row: Any, metric: str) -> str:
    point = figure(row[metric], metric)
    return point if point == UNDEFINED else f"{point} ({interval(row, metric)})"


def folds_done(row: Any) -> str:
    missing = row["missing_folds"].split()
    return f"{row['folds']} of {row['folds'] + len(missing)}" if missing else str(row["folds"])


def runs_spread(row: Any, metric: str) -> str:
    """The number of runs, and the SD of their results."""
    spread = figure(row[f"{metric}_run_sd"], metric)
    return f"{row['runs']}" + f", SD {spread}" * (spread != UNDEFINED)
