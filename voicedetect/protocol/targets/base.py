"""The contract of a target."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from voicedetect.parts import Part

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor
    from torchmetrics import MetricCollection

# How scores become an answer, such as a threshold. It is fitted to out-of-fold scores.
Rule = Mapping[str, Any]
Aim = Mapping[str, float]  # what a rule should reach, such as a sensitivity

# As each process sees every recording, there is nothing to gather from the others.
UNSYNCED: dict[str, Any] = {"sync_on_compute": False}


class Decision(NamedTuple):
    """A detector's answer for one recording."""

    score: float
    prediction: Any  # a class's name, or a number
    details: dict[str, float]  # the target's `detail_columns`


class Target(Part):
    """Knows its labels, a classifier's outputs, their loss, the decision and the metrics."""

    column: str | None = None  # of the corpus; None for its label
    numeric: ClassVar[bool] = False
    classes: tuple[str, ...]  # the groups of speakers; unless `numeric`, the values of `label`
    positive: ClassVar[str | None] = None  # the class that a threshold flags
    output_shape: tuple[int, ...] = ()  # of a classifier's answer for one example
    score_columns: tuple[str, ...] = ("score",)  # what is averaged over a visit
    scale: tuple[float, float] = (0.0, 1.0)  # of those scores
    detail_columns: tuple[str, ...] = ()
    always_needs_rule: ClassVar[bool] = False

    metrics: tuple[str, ...]
    headline: ClassVar[str]  # the metric that ranks systems
    shown: ClassVar[tuple[str, ...]]  # in a terminal; the first with its interval
    recalls: dict[str, str] = {}  # the metrics that are one class's share of right answers
    joint_facts: ClassVar[tuple[tuple[str, ...], ...]] = (("age", "sex"), ("age", "site"))

    def __init__(self) -> None:
        pass

    # Labels

    def read_labels(self, table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """Each row's label, and why it is left out, or else ""."""
        raise NotImplementedError

    def for_cohort(self, table: pd.DataFrame, folds: int) -> tuple[Target, pd.Series]:
        """The target with what these rows settle, and why a row is left out, or else ""."""
        return self, table["label"].map(lambda _: "")

    def for_training(self, labels: pd.Series) -> Target:
        """With whatever it takes from the training speakers."""
        return self

    def groups(self, labels: pd.Series) -> pd.Series:
        """Which of the `classes` each label counts under."""
        return labels

    def encode(self, labels: Iterable[Any]) -> np.ndarray:
        """Labels as the numbers that a classifier is fitted to."""
        codes = {name: code for code, name in enumerate(self.classes)}
        return np.array([codes[label] for label in labels], int)

    def weights(self, labels: pd.Series) -> np.ndarray:
        """How much each recording counts in a fit; 1 on average."""
        return np.ones(len(labels))

    # Fitting and deciding

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """One per example."""
        raise NotImplementedError

    def settling_loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """The loss, which may be flat for examples that are right beyond doubt."""
        return self.loss(outputs, truth)

    def example_scores(self, outputs: Tensor) -> Tensor:
        """(examples, `score_columns`)"""
        raise NotImplementedError

    def scores(self, outputs: Tensor, vote: bool) -> np.ndarray:
        """The `score_columns` of a recording, from the outputs for all of its examples."""
        return self.example_scores(outputs.detach()).mean(0).numpy(force=True)

    def ideal_scores(self, labels: pd.Series) -> np.ndarray:
        """(labels, `score_columns`), as a flawless detector would give them."""
        raise NotImplementedError

    def answers(self, scores: np.ndarray, rule: Rule) -> dict[str, np.ndarray]:
        """`score`, `prediction` and the `detail_columns`, for each row of scores."""
        raise NotImplementedError

    def decide(self, outputs: Tensor, vote: bool, rule: Rule) -> Decision:
        answers = self.answers(self.scores(outputs, vote)[None], rule)
        score, prediction, *details = (values.item() for values in answers.values())
        return Decision(score, prediction, dict(zip(self.detail_columns, details, strict=False)))

    def differ(self, first: pd.Series, second: pd.Series) -> pd.Series:
        """Whether two predictions of one recording are different answers."""
        return first != second

    def fit_rule(self, scored: pd.DataFrame, aim: Aim) -> Rule:
        """From `speaker`, `label` and the `score_columns`, out of fold."""
        return {}

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: Aim) -> Rule:
        """The rule for another site, from the scores that a few of its speakers get under none."""
        raise NotImplementedError

    # Measuring

    @property
    def chance(self) -> float:
        """The headline of a system that knows nothing."""
        return 1 / len(self.classes)

    def measure(self, predictions: pd.DataFrame) -> dict[str, float | None]:
        """Each metric of a table of `label`, `score` and `prediction`. None where undefined."""
        values = self.measure_resamples(predictions, np.ones((1, len(predictions))))
        numbers = {name: float(values[name][0]) for name in self.metrics}
        return {name: None if math.isnan(number) else number for name, number in numbers.items()}

    def measure_resamples(
        self, predictions: pd.DataFrame, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Each metric under each row of (resamples, recordings) weights. NaN where undefined."""
        raise NotImplementedError

    def merits(self, predictions: pd.DataFrame, folds: np.ndarray) -> np.ndarray:
        """A value per recording, for paired tests. `folds` numbers each recording's fold from 0.

        Within a fold, their mean within each class, and then over the classes, is the headline.
        """
        return self.by_recording(predictions)["accuracy"]

    def by_recording(self, predictions: pd.DataFrame) -> dict[str, np.ndarray]:
        """The figures that are plain means over recordings, and so hold for any subgroup."""
        return {"accuracy": (predictions["label"] == predictions["prediction"]).to_numpy(float)}

    def extremes(self, predictions: pd.DataFrame) -> list[pd.DataFrame]:
        """Two tables with a row per class among these: its best possible answer, and its worst."""
        raise NotImplementedError

    def bounds(self, metric: str) -> tuple[float, float]:
        return 0.0, 1.0

    def running_metrics(self, every: bool) -> dict[str, MetricCollection]:
        """For logging, of the encoded `prediction` or of the `score`. A quick few, or `every`."""
        raise NotImplementedError
