"""Healthy or pathological, of which the second is the positive class."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from voicedetect.corpora.labels import HEALTHY, LABELS, PATHOLOGICAL
from voicedetect.protocol.targets.base import UNSYNCED, Aim, Decision, Rule, Target
from voicedetect.protocol.targets.rates import from_counts, from_ranking, from_roc
from voicedetect.protocol.targets.thresholds import RECALLS, adapt_threshold, fit_threshold

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor
    from torchmetrics import Metric, MetricCollection

# Past this margin an example's loss is about 2e-9, far below L-BFGS's gradient tolerance. Holding
# it there spares the example's backward pass, and keeps slow denormal numbers out.
SETTLED_MARGIN = 20.0
USUAL_THRESHOLD = 0.5


class Pathology(Target):
    """A classifier gives one number per example: the log-odds of being pathological."""

    classes = LABELS
    positive = PATHOLOGICAL
    metrics = (
        *("accuracy", "balanced_accuracy", "sensitivity", "specificity"),
        *("precision", "f1", "mcc", "eer", "auc"),
    )
    headline = "balanced_accuracy"
    recalls = RECALLS
    shown = tuple(metric for metric in metrics if metric != "precision")
    joint_facts = ()

    def read_labels(self, table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        return table["label"], table["label"].map(lambda label: "" if label else "no label")

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(outputs, truth.to(outputs.dtype), reduction="none")

    def settling_loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        from torch.nn.functional import softplus

        return softplus(-(outputs * (2 * truth - 1)).clamp(max=SETTLED_MARGIN))

    def example_scores(self, outputs: Tensor) -> Tensor:
        return outputs.double().sigmoid()[:, None]

    def ideal_scores(self, labels: pd.Series) -> np.ndarray:
        return self.encode(labels)[:, None].astype(float)

    def answers(self, scores: np.ndarray, rule: Rule) -> dict[str, np.ndarray]:
        flagged = scores[:, 0] > rule.get("threshold", USUAL_THRESHOLD)
        return {"score": scores[:, 0], "prediction": np.take(self.classes, flagged)}

    def decide(self, outputs: Tensor, vote: bool, rule: Rule) -> Decision:
        """The share of votes, with a tie going to the mean probability; or else that mean."""
        probabilities = self.example_scores(outputs.detach())
        mean, threshold = probabilities.mean().item(), rule.get("threshold", USUAL_THRESHOLD)
        by_vote = vote and not math.isnan(mean)
        score = (probabilities > 0.5).double().mean().item() if by_vote else mean
        flagged = (mean if score == threshold else score) > threshold
        return Decision(score, self.classes[flagged], {})

    def fit_rule(self, scored: pd.DataFrame, aim: Aim) -> Rule:
        return {"threshold": fit_threshold(scored, aim)} if aim else {}

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: Aim) -> Rule:
        return {"threshold": adapt_threshold(scored, rule.get("threshold", USUAL_THRESHOLD), aim)}

    def measure(self, predictions: pd.DataFrame) -> dict[str, float | None]:
        """From torchmetrics' counts and ROC curve, as its own ratios give 0 where undefined."""
        import torch
        from torchmetrics.functional.classification import binary_roc, binary_stat_scores

        ill, flagged = (torch.tensor(self.encode(predictions[c])) for c in ("label", "prediction"))
        values = from_counts(*binary_stat_scores(flagged, ill)[:4].double().numpy())
        if 0 < ill.sum() < len(ill):
            scores = torch.tensor(predictions["score"].tolist(), dtype=torch.float64)
            fpr, tpr, _ = binary_roc(scores, ill)
            values |= from_roc(fpr.double().numpy(), tpr.double().numpy())
        numbers = {name: float(values.get(name, math.nan)) for name in self.metrics}
        return {name: None if math.isnan(number) else number for name, number in numbers.items()}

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

    def bounds(self, metric: str) -> tuple[float, float]:
        return -1.0 if metric == "mcc" else 0.0, 1.0

    def running_metrics(self, every: bool) -> dict[str, MetricCollection]:
        from torchmetrics import MetricCollection
        from torchmetrics import classification as tm

        plain = {"validate_args": False, **UNSYNCED}
        of_predictions: dict[str, Metric | MetricCollection] = {
            "accuracy": tm.BinaryAccuracy(**plain),
            "balanced_accuracy": tm.MulticlassRecall(2, average="macro", **plain),
        }
        of_scores: dict[str, Metric | MetricCollection] = {"auc": tm.BinaryAUROC(**plain)}
        if every:
            of_predictions |= {
                "sensitivity": tm.BinaryRecall(**plain),
                "specificity": tm.BinarySpecificity(**plain),
                "precision": tm.BinaryPrecision(**plain),
                "f1": tm.BinaryF1Score(**plain),
                "mcc": tm.BinaryMatthewsCorrCoef(**plain),
            }
        return {
            "prediction": MetricCollection(of_predictions, compute_groups=False),
            "score": MetricCollection(of_scores, compute_groups=False),
        }
