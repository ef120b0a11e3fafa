"""A fold's metrics, per recording, from torchmetrics' counts and ROC curve."""

import math
from typing import Any

import pandas as pd
import torch
from torchmetrics.functional.classification import binary_roc, binary_stat_scores

from voicedetect.analysis.rates import METRICS, from_counts, from_roc
from voicedetect.labels import PATHOLOGICAL


def metrics(predictions: pd.DataFrame) -> dict[str, float | None]:
    """None where a metric is undefined, for which torchmetrics' own functions return 0."""
    ill, flagged = (
        torch.tensor((predictions[column] == PATHOLOGICAL).tolist()).long()
        for column in ("label", "prediction")
    )
    values = from_counts(*binary_stat_scores(flagged, ill)[:4].double().numpy())
    if 0 < ill.sum() < len(ill):
        scores = torch.tensor(predictions["score"].tolist(), dtype=torch.float64)
        fpr, tpr, _ = binary_roc(scores, ill)
        values |= from_roc(fpr.double().numpy(), tpr.double().numpy())
    numbers = {name: float(values.get(name, math.nan)) for name in METRICS}
    return {name: None if math.isnan(number) else number for name, number in numbers.items()}


def fold_metrics(predictions: pd.DataFrame, controls: pd.DataFrame) -> dict[str, Any]:
    by_control = {name: metrics(rows) for name, rows in controls.groupby("control", sort=False)}
    return {**metrics(predictions), "controls": by_control}
