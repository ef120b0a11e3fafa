"""A number, such as a clinician's rating of severity."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from voicedetect.errors import require, require_between
from voicedetect.protocol.targets.agreement import agreement
from voicedetect.protocol.targets.base import UNSYNCED, Aim, Rule, Target, covering

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor
    from torchmetrics import Metric, MetricCollection

COVERAGE = 0.9
_FAR = 2.5  # standard deviations
_NOTICEABLE = 0.1  # of the scale
_FEWEST_FOR_A_SLOPE, _FEWEST_FOR_AN_INTERVAL = 50, 9  # speakers


class Rating(Target):
    """A classifier gives one number per example, from -2 to 2 across the `scale`.

    Without a `scale`, it is the range of the training speakers' ratings.
    """

    numeric = True
    classes = ("rated",)
    detail_columns = ("low", "high")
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

    def for_training(self, labels: pd.Series) -> Target:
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

    def example_scores(self, outputs: Tensor) -> Tensor:
        return (outputs.double() * self._unit + self._middle)[:, None]

    def ideal_scores(self, labels: pd.Series) -> np.ndarray:
        return labels.to_numpy(float)[:, None]

    def answers(self, scores: np.ndarray, rule: Rule) -> dict[str, np.ndarray]:
        value = (scores[:, 0] + rule.get("offset", 0)).clip(*self.scale)
        reach = np.interp(value, rule["at"], rule["reach"]) if rule else np.nan
        low, high = ((value + side * reach).clip(*self.scale) for side in (-1, 1))
        return {"score": value, "prediction": value, "low": low, "high": high}

    def differ(self, first: pd.Series, second: pd.Series) -> pd.Series:
        return (first - second).abs() > _NOTICEABLE * (self.scale[1] - self.scale[0])

    def fit_rule(self, scored: pd.DataFrame, aim: Aim) -> Rule:
        """An interval's reach at a low and a high prediction, as errors grow with severity."""
        values = scored["score"].to_numpy()
        errors = np.abs(values - scored["label"].to_numpy(float))
        at, shape = np.quantile(values, [0.1, 0.9]), np.ones(2)
        if scored["speaker"].nunique() >= _FEWEST_FOR_A_SLOPE and at[0] < at[1] and errors.any():
            line = np.polyfit(values.clip(*at), errors / errors.mean(), 1)
            shape = np.polyval(line, at).clip(0.5)
        if scored["speaker"].nunique() < _FEWEST_FOR_AN_INTERVAL:
            return {"at": [0], "reach": [self.scale[1] - self.scale[0]]}
        size = covering(errors / np.interp(values, at, shape), scored["speaker"], COVERAGE)
        return {"at": at.tolist(), "reach": (size * shape).tolist()}

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: Aim) -> Rule:
        """An offset, and an interval that is at least as wide as it was."""
        # Estimates lean towards the middle, which mild voices alone would show as an offset.
        require(
            np.ptp(scored["label"]) >= (self.scale[1] - self.scale[0]) / 3,
            f"Calibrating {self.column} takes local ratings that span a third of its scale.",
        )
        errors = (scored["label"] - scored["score"]).to_numpy()
        reach = np.interp(scored["score"], rule["at"], rule["reach"]) + 1e-12
        size = covering(np.abs(errors - errors.mean()) / reach, scored["speaker"], COVERAGE)
        wider = [max(1.0, size) * own for own in rule["reach"]]
        return {"at": rule["at"], "reach": wider, "offset": float(errors.mean())}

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

    def merits(self, predictions: pd.DataFrame) -> np.ndarray:
        """Pearson's r, plus each recording's influence on it."""
        pair = predictions[["label", "prediction"]].to_numpy(float)
        x, y = ((pair - pair.mean(0)) / np.where(np.ptp(pair, axis=0), pair.std(0), np.inf)).T
        r = np.mean(x * y)
        return r + x * y - r * (x**2 + y**2) / 2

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

    def running_metrics(self, every: bool) -> dict[str, MetricCollection]:
        from torchmetrics import MeanAbsoluteError, MetricCollection, PearsonCorrCoef

        metrics: dict[str, Metric | MetricCollection] = {
            "mae": MeanAbsoluteError(**UNSYNCED) * self._unit,
            "pearson": PearsonCorrCoef(**UNSYNCED),
        }
        return {"prediction": MetricCollection(metrics, compute_groups=False)}
