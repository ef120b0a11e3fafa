"""What every target provides: labels, loss, decisions, metrics and the words for them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from voicedetect.components import Component
from voicedetect.errors import require

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

# How scores become an answer, such as a threshold. It is fitted to out-of-fold scores.
Rule = Mapping[str, Any]
OperatingPoint = Mapping[str, float]  # what a threshold should reach, such as a sensitivity

# Past this margin an example's loss is about 2e-9, far below L-BFGS's gradient tolerance. Holding
# it there spares the example's backward pass, and keeps slow denormal numbers out.
SETTLED_MARGIN = 20.0
FEWEST_TO_CALIBRATE = 5  # speakers of a class
TIE_BREAK = 1e-6  # the weight of the mean probability in a tied vote


class Decision(NamedTuple):
    """A detector's answer for one recording."""

    score: float
    prediction: Any  # a class's name, or a number
    details: dict[str, float]  # the target's `detail_columns`


class Target(Component):
    """What a detector predicts. Decisions are in NumPy; losses use only a tensor's own methods."""

    kind: ClassVar[Literal["binary", "multiclass", "regression"]]  # as torchmetrics names them
    outputs: int = 1  # of the classifier for one example; a single one has no axis of its own
    column: str | None = None  # of the corpus; None for its label
    numeric: ClassVar[bool] = False
    classes: tuple[str, ...]  # the groups of speakers; unless `numeric`, the values of `label`
    positive: ClassVar[str | None] = None  # the class that a threshold flags
    output_shape: tuple[int, ...] = ()
    label_columns: tuple[str, ...] = ("label",)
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

    @property
    def singles(self) -> Sequence[Target]:
        """A target for each column that is predicted. Only `Ratings` has several."""
        return [self]

    def split(self, table: pd.DataFrame) -> Iterator[tuple[Target, pd.DataFrame]]:
        """Yields each of the `singles`, and the table with its values in the usual columns."""
        yield self, table

    def read_labels(self, table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """Each row's label, and why it is left out, or else ""."""
        raise NotImplementedError

    def for_cohort(self, table: pd.DataFrame, folds: int) -> tuple[Target, pd.Series]:
        """The target with what these rows settle, and why a row is left out, or else ""."""
        return self, table["label"].map(lambda _: "")

    def for_training(self, table: pd.DataFrame) -> Target:
        """With whatever it takes from the training speakers."""
        return self

    def groups(self, labels: pd.Series) -> pd.Series:
        """Which of the `classes` each label counts under."""
        return labels

    def encode(self, labels: Iterable[Any]) -> np.ndarray:
        """Labels as the numbers that a classifier is fitted to."""
        codes = {name: code for code, name in enumerate(self.classes)}
        return np.array([codes[label] for label in labels], int)

    def truth(self, table: pd.DataFrame) -> np.ndarray:
        """What the classifier should give for each row of a table."""
        return self.encode(table["label"])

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

    def example_scores(self, outputs: np.ndarray) -> np.ndarray:
        """Turns a classifier's outputs into (examples, `score_columns`)."""
        raise NotImplementedError

    def scores(self, outputs: np.ndarray, vote: bool) -> np.ndarray:
        """The `score_columns` of a recording, from the outputs for all of its examples."""
        return self.example_scores(outputs).mean(0)

    def ideal_scores(self, table: pd.DataFrame) -> np.ndarray:
        """(rows, `score_columns`), as a flawless detector would give them."""
        raise NotImplementedError

    def answers(self, scores: np.ndarray, rule: Rule) -> dict[str, np.ndarray]:
        """`score`, `prediction` and the `detail_columns`, for each row of scores."""
        raise NotImplementedError

    def decide(self, outputs: np.ndarray, vote: bool, rule: Rule) -> Decision:
        """The answer for a recording. Testing and `predict` both decide here."""
        answers = self.answers(self.scores(outputs, vote)[None], rule)
        score, prediction, *details = (values.item() for values in answers.values())
        return Decision(score, prediction, dict(zip(self.detail_columns, details, strict=False)))

    def column_of(self, prediction: Any) -> int:
        """Which of the `score_columns` a prediction rests on."""
        return 0

    def check_aim(self, aim: OperatingPoint) -> None:
        """Stops if the target has no threshold that could be set to this aim."""
        require(not aim, "A threshold is for target=pathology. Remove it.")

    def calibration_aim(self, aim: OperatingPoint, sizes: Mapping[str, int]) -> OperatingPoint:
        """The aim for a site that has these numbers of speakers by class. Stops at too few."""
        self.check_aim(aim)
        counted = ", ".join(f"{count} {name}" for name, count in sizes.items())
        require(
            min(sizes.values()) >= FEWEST_TO_CALIBRATE,
            f"Calibration needs at least {FEWEST_TO_CALIBRATE} local speakers of each class, for "
            f"each task. There are {counted}.",
        )
        return aim

    def differ(self, first: pd.Series, second: pd.Series) -> pd.Series:
        """Whether two predictions of one recording are different answers."""
        return first != second

    def fit_rule(self, scored: pd.DataFrame, aim: OperatingPoint) -> Rule:
        """From `speaker`, `label` and the `score_columns`, out of fold."""
        return {}

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: OperatingPoint) -> Rule:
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

    # Words

    def answer_text(self, row: Mapping[Any, Any]) -> str:
        """Says what a row with `score`, `prediction` and the `detail_columns` means."""
        return f"{row['prediction']} (score {row['score']:.2f})"

    def score_name(self, column: int) -> str:
        """Names one of the `score_columns`, for the axis of a chart."""
        return f"score for {self.classes[column]}"
