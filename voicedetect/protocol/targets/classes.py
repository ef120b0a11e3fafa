"""One of several classes, under the names that a column of the user's has."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from voicedetect.errors import require, some_of
from voicedetect.protocol.targets.base import (
    SETTLED_MARGIN,
    TIE_BREAK,
    OperatingPoint,
    Rule,
    Target,
    Wording,
)
from voicedetect.protocol.targets.metrics import Metric, ratio
from voicedetect.protocol.targets.uncertainty import supported_change

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

MOST_CLASSES = 50
_FEWEST_TO_TRAIN_ON = 3

log = logging.getLogger(__name__)


class Classes(Target):
    """One of several classes. A classifier gives one log-probability for each.

    Args:
        column: The column that holds the classes; by default `label`.
        classes: Selects and groups its values: a list such as ["healthy", "mass=polyp|cyst"], or a
            dictionary from each class to its members. By default, each value is a class.
        several: "leave_out" drops a recording with values of several classes, or of none that was
            selected. "keep" takes it if only one selected class is among its values.

    Example:
        >>> Classes("diagnosis", ["healthy", "mass=polyp|cyst"]).score_columns
        ('p_healthy', 'p_mass')
    """

    kind = "multiclass"
    headline = "mean_recall"
    shown = ("mean_recall", "macro_f1", "accuracy")
    tables = ("classes",)
    charts = ("confusion",)
    wording = Wording(methods="Each class had the same total weight in training.")

    def __init__(
        self,
        column: str | None = None,
        classes: Sequence[Any] | Mapping[str, Any] | None = None,
        several: str = "leave_out",
    ) -> None:
        require(several in ("leave_out", "keep"), "target.several must be leave_out or keep.")
        self.column, self.several = "label" if column is None else str(column), several
        self.members = _members(classes)
        self.classes = tuple(self.members)
        self.outputs = len(self.classes)
        self.score_columns = self.detail_columns = tuple(f"p_{name}" for name in self.classes)
        self.recalls = {f"recall_{name}": name for name in self.classes}
        self.metrics = (*self.shown, *self.recalls)
        self.page_columns = dict(zip(self.classes, self.score_columns, strict=True))
        self.formats = (
            Metric("mean_recall", "Mean recall", "mean recall"),
            Metric("macro_f1", "Macro F1", "macro F1"),
            *(Metric(m, f"Recall of {c}", f"recall of {c}") for m, c in self.recalls.items()),
        )

    def read_labels(self, table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        from voicedetect.protocol.targets.cells import read_classes

        return read_classes(table, str(self.column), self.members, self.several == "keep")

    def for_cohort(self, table: pd.DataFrame, folds: int) -> tuple[Target, pd.Series]:
        speakers = table.drop_duplicates(["label", "speaker"])
        sizes = speakers["label"].value_counts()
        absent = [name for name in self.classes if name not in sizes]
        require(
            not absent,
            f"No usable recording has the {self.column} {some_of(absent)}. Check target.classes.",
        )
        to_train_on = sizes
        if "fold" in table:
            in_folds = speakers[speakers["fold"] >= 0].groupby(["label", "fold"]).size()
            to_train_on = sizes.sub(in_folds.groupby("label").max(), fill_value=0)[sizes.index]
        fewest = max(folds, _FEWEST_TO_TRAIN_ON + 2)
        small = sizes.index[(sizes < fewest) | (to_train_on < _FEWEST_TO_TRAIN_ON)]
        names = self.classes or sorted(sizes.index, key=_order)
        kept = {name: self.members.get(name, [name]) for name in names if name not in small}
        counted = some_of([f"{name} ({count})" for name, count in sizes.items()], 12)
        require(
            2 <= len(kept) <= MOST_CLASSES,
            f"target=classes needs 2 to {MOST_CLASSES} classes with {fewest} speakers or more, "
            f"spread over the folds, and {self.column} has {len(kept)}: {counted}. Group or select "
            "them with target.classes, or use target=rating for numbers.",
        )
        # A rare name may identify a patient, and the reason is stored in what is shared.
        if len(small):
            listed = some_of(sorted(small, key=lambda name: (-sizes[name], name)))
            log.info("Classes too small for the folds: %s.", listed)
        reason = "in a class too small for the folds"
        why = table["label"].map(lambda name: "" if name in kept else reason)
        return Classes(self.column, kept, self.several), why

    def may_name(self, diagnosis: str) -> bool:
        from voicedetect.corpora.cells import word_of

        # Under "keep", a recording also carries diagnoses that were left out as classes.
        chosen = {word_of(value) for values in self.members.values() for value in values}
        return self.several != "keep" or word_of(diagnosis) in chosen

    def weights(self, labels: pd.Series) -> np.ndarray:
        sizes = labels.value_counts()
        return len(labels) / (len(sizes) * labels.map(sizes).to_numpy(float))

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return -outputs.float().log_softmax(1).gather(1, truth.long()[:, None])[:, 0]

    def settling_loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        against_truth = outputs - outputs.gather(1, truth.long()[:, None])
        return against_truth.clamp(min=-SETTLED_MARGIN).logsumexp(1)

    def example_scores(self, outputs: np.ndarray) -> np.ndarray:
        odds = np.exp(outputs.astype(float) - outputs.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def scores(self, outputs: np.ndarray, vote: bool) -> np.ndarray:
        """The shares of votes, with a tie going to the mean probability; or else that mean."""
        mean = super().scores(outputs, vote)
        if not vote:
            return mean
        votes = np.bincount(outputs.argmax(1), minlength=len(mean))
        return (1 - TIE_BREAK) * votes / len(outputs) + TIE_BREAK * mean

    def ideal_scores(self, table: pd.DataFrame) -> np.ndarray:
        return np.eye(self.outputs)[self.truth(table)]

    def column_of(self, prediction: Any) -> int:
        return self.classes.index(prediction)

    def answers(self, scores: np.ndarray, rule: Rule) -> dict[str, np.ndarray]:
        if rule:
            scores = scores * rule["factors"] / (scores @ rule["factors"])[:, None]
        likeliest = {"score": scores.max(1), "prediction": np.take(self.classes, scores.argmax(1))}
        return likeliest | dict(zip(self.score_columns, scores.T, strict=True))

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: OperatingPoint) -> Rule:
        """A factor for each class, towards an equal share of a balanced cohort for all."""
        before = np.log(rule.get("factors", np.ones(len(self.classes))))

        def change(rows: pd.DataFrame) -> np.ndarray:
            scores = rows[list(self.score_columns)].to_numpy() + TIE_BREAK
            weights, factors = self.weights(rows["label"]), np.ones(len(self.classes))
            for _ in range(100):
                factors /= weights @ (scores * factors / (scores @ factors)[:, None])
                factors /= factors.mean()
            steps = np.log(factors) - before
            return steps - steps.mean()

        factors = np.exp(before + supported_change(change, scored))
        return {"factors": (factors / factors.mean()).tolist()}

    def measure_resamples(
        self, predictions: pd.DataFrame, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        """As in scikit-learn, means are over the classes that occur."""
        one_hot = np.eye(self.outputs)
        truth, said = (one_hot[self.encode(predictions[c])] for c in ("label", "prediction"))
        right, sizes, called = (weights @ chosen for chosen in (truth * said, truth, said))
        recalls = ratio(right, sizes)
        return {
            "mean_recall": np.nanmean(recalls, axis=1),
            "macro_f1": np.nanmean(ratio(2 * right, sizes + called), axis=1),
            "accuracy": right.sum(1) / sizes.sum(1),
            **dict(zip(self.recalls, recalls.T, strict=True)),
        }

    def extremes(self, predictions: pd.DataFrame) -> list[pd.DataFrame]:
        labels = sorted(set(predictions["label"]))
        following = dict(zip(self.classes, [*self.classes[1:], self.classes[0]], strict=True))
        return [
            type(predictions)({"label": labels, "prediction": said})
            for said in (labels, [following[label] for label in labels])
        ]


def _members(classes: Any) -> dict[str, list[str]]:
    require(
        isinstance(classes, Mapping | list | tuple | None),
        "target.classes must be a list, as in [healthy,polyp].",
    )
    if isinstance(classes, Mapping):
        groups = [(name, v if isinstance(v, list) else [v]) for name, v in classes.items()]
    else:
        entries = (str(entry).partition("=") for entry in classes or [])
        groups = [(name, (values or name).split("|")) for name, _, values in entries]
    members = {
        str(name).strip(): [str(value).strip() for value in values] for name, values in groups
    }
    require(len(members) == len(groups), "target.classes names a class twice.")
    return members


def _order(name: str) -> tuple[bool, str]:
    """Healthy first, and 2 before 10."""
    return name != "healthy", re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold())
