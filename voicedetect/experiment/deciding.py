"""Fits what turns scores into answers, on training speakers' out-of-fold scores."""

from typing import Any

import pandas as pd

from voicedetect.detector import Detector
from voicedetect.protocol.targets.base import Aim
from voicedetect.protocol.visits import fit_joining


def needs_out_of_fold(detector: Detector, aim: Aim) -> bool:
    return bool(aim or detector.target.always_needs_rule or detector.others)


def fit_decisions(detector: Detector, scored: pd.DataFrame, aim: Aim) -> None:
    """Each task's threshold or interval, and the tasks' weights."""
    for task, model in detector.by_task().items():
        model.rule = detector.target.fit_rule(scored[scored["task"] == task], aim)
    detector.joining = fit_joining(scored, detector.target, aim)


def describe_decisions(detector: Detector, aim: Aim) -> dict[str, Any]:
    """For the card and the record."""
    rules = {task: model.rule for task, model in detector.by_task().items()}
    rule = rules if detector.others else detector.rule
    described: dict[str, Any] = {}
    if aim:
        described["operating_point"] = {"aim": aim, **rule, "visits": detector.joining["rules"]}
    elif detector.rule:
        described["interval"] = rule
    return described | ({"task_weights": detector.joining["weights"]} if detector.others else {})
