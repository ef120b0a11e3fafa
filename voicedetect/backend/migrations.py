"""Brings a checkpoint's content from each released format to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from voicedetect.components.settings import settings_from_format_1, with_part_names
from voicedetect.runtime.card import without_figures

Content = dict[str, Any]


def _from_format_1(content: Content) -> Content:
    """It named classes by module, had one target and task, hashed IDs and trimmed by level."""
    parts = {key: with_part_names(content[key]) for key in ("frontend", "view", "classifier")}
    card = dict(content["card"])
    if "settings" in card:
        card["settings"] = settings_from_format_1(card["settings"])
    audio = dict(content["training_digests"])
    speakers = {kind: audio.pop(kind) for kind in ("speakers", "pairs") if kind in audio}
    content = content | {
        "preparation": {**content["preparation"], "find_voice": False, "low_cut_hz": 0}
    }
    known: Content = {"training_audio": audio, "training_speakers": speakers, "limits": None}
    known |= {"task": "", "others": [], "joining": {}, "reference": {}, "calibration_audio": []}
    deciding = {"target": {"part": "pathology"}, "rule": {"threshold": float(content["threshold"])}}
    return content | parts | known | deciding | {"card": card}


def _from_format_2(content: Content) -> Content:
    """The first task's model stood at the top, with all tasks' weights in one dictionary.

    Its intervals were symmetric, and a calibrated detector's card kept the earlier figures.
    """
    models, state, target = [], dict(content["state"]), content["target"]
    for at, model in reversed(list(enumerate([content, *content["others"]]))):
        prefix = f"others.{at - 1}." if at else ""
        weights = {k.removeprefix(prefix): state.pop(k) for k in [*state] if k.startswith(prefix)}
        kept = ("frontend", "view", "classifier", "task", "reference", "limits")
        rule = _rule_from_format_2(model["rule"], target)
        models.append({key: model[key] for key in kept} | {"rule": rule, "state": weights})
    fusion, card = dict(content["joining"]), content["card"]
    if "rules" in fusion:
        fusion["rules"] = {k: _rule_from_format_2(v, target) for k, v in fusion["rules"].items()}
    return content | {
        "models": models[::-1],
        "task_fusion": fusion,
        "seen_audio": [content["training_audio"], *content["calibration_audio"]],
        "card": without_figures(card) if card.get("calibrations") else card,
    }


def _rule_from_format_2(rule: Content, target: Content) -> Content:
    if "reach" not in rule:
        return rule
    lowest, highest = target["scale"]
    values = np.unique(np.clip([lowest, *rule["at"], highest], lowest, highest))
    reach = np.interp(values, rule["at"], rule["reach"])
    return {
        "low": [values.tolist(), (values - reach).tolist()],
        "high": [values.tolist(), (values + reach).tolist()],
        "within": [lowest, highest],
        "offset": rule.get("offset", 0.0),
    }


MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_format_1, 2: _from_format_2}
