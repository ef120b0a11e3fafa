"""A number, such as a clinician's rating of severity."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from voicedetect.errors import require, require_between
from voicedetect.protocol.targets.agreement import agreement, pearson_pseudo_values
from voicedetect.protocol.targets.base import OperatingPoint, Rule, Target
from voicedetect.protocol.targets.rating_intervals import adapt_interval, fit_interval, interval

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

_FAR = 2.5  # standard deviations
_NOTICEABLE = 0.1  # of the scale


class Rating(Target):
    """A classifier gives one number per example, from -2 to 2 across the `scale`.

    Without a `scale`, predictions stay within the range of the training speakers' ratings, and
    intervals may be open above.
    """

    kind = "regression"
    numeric = True
    classes = ("rated",)
    detail_columns: tuple[str, ...] = ("low", "high")
    always_needs_rule = True
    headline = "pearson"
    shown = ("pearson", "spearman", "concordance", "mae", "coverage")
    metrics = (*shown, "bias")

    def __init__(
        self,
        column: str | None = None,
        scale: Sequence[float] | None = None,
        is_stated: bool = True,
    ) -> None:
        self.column = "label" if column is None else str(column)
        self.is_stated = is_stated
        if scale is not None:
            is_pair = isinstance(scale, list | tuple) and len(scale) == 2
            require(is_pair, "target.scale must be [lowest,highest].")
            for end in scale:
                require_between("Each end of target.scale", end, -1e12, 1e12)
            require(scale[0] < scale[1], "target.scale must be [lowest,highest].")
        self.scale = (float(scale[0]), float(scale[1])) if scale else (-math.inf, math.inf)
        self._middle, self._unit = sum(self.scale) / 2, (self.scale[1] - self.scale[0]) / 4

    def read_labels(self, table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        from voicedetect.protocol.targets.rating_cells import read_ratings

        return read_ratings(table, str(self.column), self.scale, self.is_stated)

    def for_training(self, table: pd.DataFrame) -> Target:
        labels = table["label"]
        require(
            labels.nunique() > 1,
            f"All training speakers have the same {self.column}, so there is nothing to learn.",
        )
        is_given = math.isfinite(self._unit)
        return (
            self if is_given else Rating(self.column, [labels.min(), labels.max()], is_stated=False)
        )

    def groups(self, labels: pd.Series) -> pd.Series:
        return labels.map(lambda _: self.classes[0])

    def encode(self, labels: Iterable[Any]) -> np.ndarray:
        return (np.fromiter(labels, float) - self._middle) / self._unit

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return (outputs - truth).square()

    def example_scores(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs.astype(float) * self._unit + self._middle)[:, None]

    def ideal_scores(self, table: pd.DataFrame) -> np.ndarray:
        return table[["label"]].to_numpy(float)

    def answers(self, scores: np.ndarray, rule: Rule) -> dict[str, np.ndarray]:
        value = (scores[:, 0] + rule.get("offset", 0)).clip(*self.scale)
        unknown = np.full(len(value), np.nan)
        low, high = interval(value, rule, self.ends) if rule else (unknown, unknown)
        return {"score": value, "prediction": value, "low": low, "high": high}

    def differ(self, first: pd.Series, second: pd.Series) -> pd.Series:
        return (first - second).abs() > _NOTICEABLE * (self.scale[1] - self.scale[0])

    def fit_rule(self, scored: pd.DataFrame, aim: OperatingPoint) -> Rule:
        return fit_interval(scored)

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: OperatingPoint) -> Rule:
        # Estimates lean towards the middle, which mild voices alone would show as an offset.
        require(
            np.ptp(scored["label"]) >= (self.scale[1] - self.scale[0]) / 3,
            f"Calibrating {self.column} takes local ratings that span a third of its scale.",
        )
        return adapt_interval(scored, rule)

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and highest possible rating. Training ratings alone do not show them."""
        if self.is_stated:
            return self.scale
        return 0.0 if self.scale[0] >= 0 else -math.inf, math.inf

    @property
    def chance(self) -> float:
        return 0.0

    def measure_resamples(
        self, predictions: pd.DataFrame, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        shares = weights / weights.sum(1, keepdims=True)
        truth, said = (predictions[column].to_numpy(float) for column in ("label", "prediction"))
        means = {name: shares @ values for name, values in self.by_recording(predictions).items()}
        return agreement(truth, said, shares) | means

    def merits(self, predictions: pd.DataFrame, folds: np.ndarray) -> np.ndarray:
        pairs, merits = predictions[["label", "prediction"]].to_numpy(float), np.zeros(len(folds))
        for fold in range(folds.max() + 1):
            merits[folds == fold] = pearson_pseudo_values(pairs[folds == fold])
        return merits

    def by_recording(self, predictions: pd.DataFrame) -> dict[str, np.ndarray]:
        columns = predictions.reindex(columns=["label", "prediction", "low", "high"])
        truth, said, low, high = columns.to_numpy(float).T
        covered = np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high))
        return {"mae": np.abs(said - truth), "bias": said - truth, "coverage": covered}

    def extremes(self, predictions: pd.DataFrame) -> list[pd.DataFrame]:
        """One whose rating and prediction are both far out, and an average one, missed by far."""
        truth, errors = predictions["label"], self.by_recording(predictions)["bias"]
        far = [own.mean() + _FAR * own.std(ddof=0) for own in (truth, predictions["prediction"])]
        missed = truth.mean() + _FAR * np.sqrt(np.mean(errors**2))
        columns = ["label", "prediction", *self.detail_columns]
        return [
            type(predictions)([row], columns=columns).filter(predictions.columns)
            for row in ([*far, *self.scale], [truth.mean(), missed, missed, missed])
        ]

    def bounds(self, metric: str) -> tuple[float, float]:
        others = {"mae": (0, math.inf), "bias": (-math.inf, math.inf), "coverage": (0, 1)}
        return others.get(metric, (-1, 1))

    def number(self, value: float) -> str:
        """Writes a rating to about a hundredth of the scale."""
        return f"{value:.{max(0, 2 - round(math.log10(self.scale[1] - self.scale[0])))}f}"

    def answer_text(self, row: Mapping[Any, Any]) -> str:
        value, low, high = (self.number(row[key]) for key in ("prediction", "low", "high"))
        reach = f"{low} to {high}"
        if math.isinf(row["high"]):
            reach = "unbounded" if math.isinf(row["low"]) else f"{low} or more"
        elif math.isinf(row["low"]):
            reach = f"{high} or less"
        return f"{self.column} {value} (90% interval {reach})"

    def score_name(self, column: int) -> str:
        return str(self.singles[column].column)
