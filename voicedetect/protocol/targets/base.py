"""The contract of a target."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from voicedetect.parts import Part

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor
    from torchmetrics import MetricCollection


class Decision(NamedTuple):
    """A detector's answer for one recording."""

    score: float
    prediction: str


class Target(Part):
    """Knows its labels, a classifier's outputs, their loss, the decision and the metrics."""

    classes: tuple[str, ...]  # the values of `label`, in the order of their codes
    output_shape: tuple[int, ...]  # of a classifier's answer for one example
    metrics: ClassVar[tuple[str, ...]]
    headline: ClassVar[str]  # the metric that ranks systems
    recalls: dict[str, str]  # the metrics that are one class's share of right answers

    def __init__(self) -> None:
        pass

    def encode(self, labels: pd.Series) -> np.ndarray:
        """Labels as the numbers that a classifier is fitted to."""
        return labels.map({name: code for code, name in enumerate(self.classes)}).to_numpy(int)

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """One per example."""
        raise NotImplementedError

    def settling_loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """The loss, which may be flat for examples that are right beyond doubt."""
        return self.loss(outputs, truth)

    def probabilities(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def decide(self, outputs: Tensor, vote: bool, threshold: float) -> Decision:
        """From the outputs for all of one recording's examples."""
        raise NotImplementedError

    def measure(self, predictions: pd.DataFrame) -> dict[str, float | None]:
        """Each metric of a table of `label`, `score` and `prediction`. None where undefined."""
        raise NotImplementedError

    def measure_resamples(
        self, predictions: pd.DataFrame, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Each metric under each row of (resamples, recordings) weights. NaN where undefined."""
        raise NotImplementedError

    def extremes(self, predictions: pd.DataFrame) -> list[pd.DataFrame]:
        """Two tables with a row per class among these: its best possible answer, and its worst."""
        raise NotImplementedError

    def bounds(self, metric: str) -> tuple[float, float]:
        return 0.0, 1.0

    def running_metrics(self, every: bool) -> tuple[MetricCollection, MetricCollection]:
        """For logging: metrics of encoded predictions, and of scores. A quick few, or `every`."""
        raise NotImplementedError
