"""What every target provides: labels, loss, decisions, metrics and the words for them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from voicedetect.components import Component
from voicedetect.errors import require
from voicedetect.protocol.targets.metrics import Metric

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


class Wording(NamedTuple):
    """The phrases that differ between targets. The defaults suit classes; "" says nothing."""

    methods: str = ""  # a sentence for the methods paragraph
    classes: str = "classes"  # what a system tells apart
    smallest_class: str = "One class has"  # followed by "only 3 speakers"
    mixed_speakers: str = "Speakers in several classes"
    resampled: str = "the speakers within each class"
    paired_test: str = "McNemar's test summed by speaker"
    control_model: str = "a logistic regression"
    unequal_caution: str = ""  # for unweighted systems on classes of unequal size
    pooled_caution: str = ""  # for metrics that are pooled over sites
    ranking_note: str = ""
    subgroup_note: str = (
        "In %, pooled over folds, with Wilson 95% intervals on the number of speakers. If a "
        "disorder is recognised more often with age, and healthy voices less often, the system "
        "is confounded by age."
    )


class Target(Component):
    """What a detector predicts: its labels, loss, decisions, metrics and their presentation.

    A subclass implements the methods that raise NotImplementedError, and declares what its results
    show. The tables and the report render whatever is declared. Decisions are in NumPy, and losses
    use only a tensor's methods, so that a target needs no torch.
    """

    kind: ClassVar[Literal["binary", "multiclass", "regression"]]  # picks a library's estimator
    outputs: int = 1  # of the classifier for one example; a single output has no axis
    column: str | None = None  # of the corpus; None for its label
    classes: tuple[str, ...]  # the values of `groups`
    label_columns: tuple[str, ...] = ("label",)
    score_columns: tuple[str, ...] = ("score",)  # what is averaged over a visit
    scale: tuple[float, float] = (0.0, 1.0)  # of those scores
    detail_columns: tuple[str, ...] = ()
    always_needs_rule: ClassVar[bool] = False
    averages_raters: ClassVar[bool] = False  # whether a row for each rater becomes one mean

    metrics: tuple[str, ...]
    headline: ClassVar[str]  # the metric that ranks systems
    formats: tuple[Metric, ...] = ()  # any other metric is a share, titled after its name
    shown: ClassVar[tuple[str, ...]]  # in a terminal, as far as they fit
    recalls: dict[str, str] = {}  # the metrics that are one class's share of right answers
    checked_recalls: dict[str, str] = {}  # a subgroup with one of these under 50% gets a caution
    adjusted_metrics: tuple[str, ...] = ()  # "adjusted_" and a metric, to weight by age and sex
    joint_controls: ClassVar[tuple[tuple[str, ...], ...]] = (("age", "sex"), ("age", "site"))

    wording: ClassVar[Wording] = Wording()
    tables: tuple[Literal["classes", "operating_points"], ...] = ()  # beyond the usual ones
    charts: tuple[Literal["curves", "confusion", "agreement"], ...] = ()
    cohort_columns: dict[str, str] = {}  # by heading, further numbers that describe the cohort
    page_columns: dict[str, str] = {}  # by heading, further scores on the patient's page
    page_metrics: tuple[str, ...] = ()  # quoted on the patient's page; by default the headline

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

    def check_paired_cohort(self, cohort: str) -> None:
        """Stops if the target has no classes whose speakers such a cohort could pair."""

    @property
    def number_columns(self) -> tuple[str, ...]:
        """The columns of labels and answers that are read back from a CSV file as numbers."""
        return "score", *self.detail_columns

    def for_training(self, table: pd.DataFrame) -> Target:
        """Returns the target with what it takes from the training speakers, such as a scale."""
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
        """Computes the loss of each example."""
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
        """Fits a decision rule to out-of-fold `speaker`, `label` and `score_columns`."""
        return {}

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: OperatingPoint) -> Rule:
        """Adapts a rule to another site, from the raw scores of a few of its speakers."""
        raise NotImplementedError

    # Measuring

    @property
    def chance(self) -> float:
        """The value of the headline metric at chance level."""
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

    def metric(self, name: str) -> Metric:
        """Returns the range and the written form of a metric."""
        usual = Metric(name, name.capitalize(), name.replace("_", " "))
        return next((metric for metric in self.formats if metric.name == name), usual)

    def subgroup_figures(self, labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
        """Measures a subgroup by those `metrics` that are neither plain means nor `recalls`."""
        return {}

    # Words

    def answer_text(self, row: Mapping[Any, Any]) -> str:
        """Says what a row with `score`, `prediction` and the `detail_columns` means."""
        return f"{row['prediction']} (score {row['score']:.2f})"

    def score_name(self, column: int) -> str:
        """Names one of the `score_columns`, for the axis of a chart."""
        return f"score for {self.classes[column]}"

    def may_name(self, diagnosis: str) -> bool:
        """Whether the table of subgroups may have a row for this diagnosis."""
        return True

    def score_note(self, thresholds: Sequence[str]) -> str:
        """Explains the scores on the patient's page. `thresholds` are those set, in words."""
        return (
            "A score runs from 0 to 1. It is not this patient's chance of a disorder, and has no "
            "interval: the figures above say how often the answer is right."
        )

    def describe_change(self, earlier: pd.Series, later: pd.Series) -> str:
        """Compares the answers for two visits that each have a `name`, or returns ""."""
        return ""
