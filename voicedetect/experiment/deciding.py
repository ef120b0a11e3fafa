"""Fits what turns scores into answers, on training speakers' out-of-fold scores."""

from typing import Any

import pandas as pd

from voicedetect.detector import Detector
from voicedetect.errors import require
from voicedetect.protocol.targets.base import Aim
from voicedetect.protocol.targets.thresholds import RECALLS, TOLERANCE, fewest_speakers
from voicedetect.protocol.visits import fit_joining

_NEARLY_NONE = 0.1


def needs_out_of_fold(detector: Detector, aim: Aim) -> bool:
    return bool(aim or detector.target.always_needs_rule or detector.others)


def require_speakers_for(aim: Aim, training: pd.DataFrame, fold: int | str) -> None:
    """Stops if any task has too few training speakers to set a threshold for the aim."""
    for rate, share in aim.items():
        label, needed = RECALLS[rate], fewest_speakers(share)
        speakers = training["speaker"].where(training["label"] == label)
        count = speakers.groupby(training["task"]).nunique().min()
        require(
            count >= needed,
            f"threshold.{rate}={share:g} needs {needed} {label} speakers to train on, and fold "
            f"{fold} has {count}. With fewer, the {rate} on new speakers is often far from its "
            "aim. Add speakers, or remove the setting.",
        )


def fit_decisions(detector: Detector, scored: pd.DataFrame, aim: Aim) -> list[str]:
    """Sets each task's threshold or interval, and the tasks' weights. Returns any cautions."""
    target, cautions = detector.target, []
    for task, model in detector.by_task().items():
        own = scored[scored["task"] == task]
        model.rule = target.fit_rule(own, aim)
        for rate, share in aim.items():
            answers = target.answers(own[["score"]].to_numpy(), model.rule)["prediction"]
            right = (own["label"] == answers).groupby(own["label"]).mean()
            if abs(right.pop(RECALLS[rate]) - share) > TOLERANCE:
                cautions.append(f"too many scores were equal to reach a {rate} of {share:g}")
            elif right.item() < _NEARLY_NONE:
                cautions.append(
                    f"a {rate} of {share:g} was only reached by calling nearly everyone "
                    f"{RECALLS[rate]}"
                )
    detector.joining = fit_joining(scored, target, aim)
    return list(dict.fromkeys(cautions))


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
