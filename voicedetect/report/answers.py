"""A detector's answer in words."""

import math
from collections.abc import Mapping
from typing import Any

from voicedetect.protocol.targets.base import Target


def number(value: float, span: float) -> str:
    """To about a hundredth of the span."""
    return f"{value:.{max(0, 2 - round(math.log10(span)))}f}"


def answer_text(row: Mapping[Any, Any], target: Target) -> str:
    """Of a row with `score`, `prediction` and the target's details."""
    if not target.numeric:
        return f"{row['prediction']} (score {row['score']:.2f})"
    span = target.scale[1] - target.scale[0]
    value, low, high = (number(row[key], span) for key in ("prediction", "low", "high"))
    reach = f"{low} to {high}"
    if math.isinf(row["high"]):
        reach = "unbounded" if math.isinf(row["low"]) else f"{low} or more"
    elif math.isinf(row["low"]):
        reach = f"{high} or less"
    return f"{target.column} {value} (90% interval {reach})"


def score_name(target: Target, column: int) -> str:
    if target.numeric:
        return str(target.column)
    return f"score for {target.positive or target.classes[column]}"
