"""Healthy or pathological, of which the second is the positive class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from voicedetect.corpora.names import HEALTHY, LABELS, PATHOLOGICAL
from voicedetect.errors import require
from voicedetect.protocol.targets.base import (
    FEWEST_TO_CALIBRATE,
    SETTLED_MARGIN,
    TIE_BREAK,
    OperatingPoint,
    Rule,
    Target,
    Wording,
)
from voicedetect.protocol.targets.metrics import (
    Metric,
    from_counts,
    from_ranking,
    from_roc,
    weighted_roc,
)
from voicedetect.protocol.targets.thresholds import RECALLS, adapt_threshold, fit_threshold

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

USUAL_THRESHOLD = 0.5
_ONE_CLASS_AIM = 0.8  # near the best balanced accuracy, for AUCs from 0.8 to 0.9


class Pathology(Target):
    """Healthy or pathological, from the corpus's `label`. It has no parameters.

    A classifier gives one number per example: the log-odds of being pathological.

    Example:
        >>> Pathology().decide(np.array([2.0, 1.0]), vote=False, rule={}).prediction
        'pathological'
    """

    kind = "binary"
    classes = LABELS
    metrics = (
        *("accuracy", "balanced_accuracy", "sensitivity", "specificity"),
        *("precision", "f1", "mcc", "eer", "auc"),
    )
    headline = "balanced_accuracy"
    formats = (
        Metric("balanced_accuracy", "Balanced", "balanced accuracy"),
        Metric("f1", "F1", "F1"),
        Metric("mcc", "MCC", "MCC", 2, (-1.0, 1.0)),
        Metric("eer", "EER", "EER"),
        Metric("auc", "AUC", "AUC", 2),
        Metric("adjusted_balanced_accuracy", "Adjusted balanced", "adjusted balanced accuracy"),
        Metric("adjusted_auc", "Adjusted AUC", "adjusted AUC", 2),
    )
    shown = (headline, "auc", *RECALLS, "accuracy", "f1", "mcc", "eer")
    recalls = checked_recalls = RECALLS
    adjusted_metrics = ("adjusted_balanced_accuracy", "adjusted_auc")
    joint_controls = ()
    tables = ("operating_points",)
    charts = ("curves", "confusion")
    page_metrics = tuple(RECALLS)
    wording = Wording(
        methods="Pathological is the positive class.",
        mixed_speakers="Speakers in both classes",
        unequal_caution="The classes are unequal in size. Systems favour the larger class and "
        "controls do not, so compare them on AUC too.",
        pooled_caution="Each site was scored by another detector, so the pooled AUC also measures "
        "how their scores are shifted. The AUC of each site is in subgroups.csv.",
    )

    def read_labels(self, table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        return table["label"], table["label"].map(lambda label: "" if label else "no label")

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return _cross_entropy(outputs.float() * (2 * truth - 1))

    def settling_loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return _cross_entropy((outputs * (2 * truth - 1)).clamp(max=SETTLED_MARGIN))

    def example_scores(self, outputs: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-outputs.astype(float)))[:, None]

    def scores(self, outputs: np.ndarray, vote: bool) -> np.ndarray:
        """The share of votes, with a tie going to the mean probability; or else that mean."""
        mean = super().scores(outputs, vote)
        if not vote or np.isnan(mean[0]):
            return mean
        share = np.mean(outputs > 0, keepdims=True)
        return share + (share == 0.5) * TIE_BREAK * (mean - 0.5)

    def ideal_scores(self, table: pd.DataFrame) -> np.ndarray:
        return self.truth(table)[:, None].astype(float)

    def answers(self, scores: np.ndarray, rule: Rule) -> dict[str, np.ndarray]:
        flagged = scores[:, 0] > rule.get("threshold", USUAL_THRESHOLD)
        return {"score": scores[:, 0], "prediction": np.take(self.classes, flagged)}

    def check_aim(self, aim: OperatingPoint) -> None:
        pass

    def calibration_aim(self, aim: OperatingPoint, sizes: Mapping[str, int]) -> OperatingPoint:
        """One class is enough. Without an aim, most of its speakers are then to be right."""
        rates = [rate for rate, label in RECALLS.items() if sizes[label] >= FEWEST_TO_CALIBRATE]
        require(
            rates,
            f"Calibration needs at least {FEWEST_TO_CALIBRATE} local speakers of a class, for each "
            f"task. There are {sizes[HEALTHY]} healthy and {sizes[PATHOLOGICAL]} pathological.",
        )
        for rate, share in aim.items():
            require(
                rate in rates,
                f"A {rate} of {share:g} can only be set on {RECALLS[rate]} speakers. Add "
                f"{FEWEST_TO_CALIBRATE} or more, or set threshold.{rates[0]} instead.",
            )
        return aim or ({rates[0]: _ONE_CLASS_AIM} if len(rates) == 1 else {})

    def fit_rule(self, scored: pd.DataFrame, aim: OperatingPoint) -> Rule:
        return {"threshold": fit_threshold(scored, aim)} if aim else {}

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: OperatingPoint) -> Rule:
        return {"threshold": adapt_threshold(scored, rule.get("threshold", USUAL_THRESHOLD), aim)}

    def measure_resamples(
        self, predictions: pd.DataFrame, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        ill, flagged = (predictions[c].to_numpy() == PATHOLOGICAL for c in ("label", "prediction"))
        outcomes = np.stack([ill & flagged, ~ill & flagged, ~ill & ~flagged, ill & ~flagged], 1)
        ranked = from_ranking(ill, predictions["score"].to_numpy(), weights)
        return from_counts(*(weights @ outcomes.astype(float)).T) | ranked

    def extremes(self, predictions: pd.DataFrame) -> list[pd.DataFrame]:
        answers = {True: (2.0, PATHOLOGICAL), False: (-1.0, HEALTHY)}  # beyond any score
        labels, columns = sorted(set(predictions["label"])), ["label", "score", "prediction"]
        return [
            type(predictions)(
                [(label, *answers[(label == PATHOLOGICAL) == right]) for label in labels],
                columns=columns,
            )
            for right in (True, False)
        ]

    def subgroup_figures(self, labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
        curve = weighted_roc(labels == PATHOLOGICAL, scores, np.ones((1, len(labels))))
        return {"auc": from_roc(*curve)["auc"][0]}

    def score_name(self, column: int) -> str:
        return f"score for {PATHOLOGICAL}"

    def score_note(self, thresholds: Sequence[str]) -> str:
        above = "; ".join(thresholds) or USUAL_THRESHOLD
        return f"{super().score_note(thresholds)} A visit is called {PATHOLOGICAL} above {above}."


def _cross_entropy(margins: Tensor) -> Tensor:
    return (-margins).logaddexp(margins.new_zeros(()))
