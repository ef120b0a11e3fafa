"""Brings a checkpoint's content from each released format to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from voicedetect.parts.stored import settings_from_format_1, with_part_names

Content = dict[str, Any]
_OF_THE_TRAINED_RULES = ("cross_validated", "tested", "operating_point", "interval")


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
    """Its intervals were symmetric, and a calibrated detector's card kept the earlier figures."""

    def migrated(model: Content) -> Content:
        return model | {"rule": _rule_from_format_2(model["rule"], model["target"])}

    joining, card = dict(content["joining"]), content["card"]
    if "rules" in joining:
        joining["rules"] = {
            tasks: _rule_from_format_2(rule, content["target"])
            for tasks, rule in joining["rules"].items()
        }
    return migrated(content) | {
        "others": [migrated(other) for other in content["others"]],
        "joining": joining,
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


def without_figures(card: Content) -> Content:
    """A calibrated detector's card, with all that no longer holds under `before_calibration`."""
    outdated = {key: card[key] for key in _OF_THE_TRAINED_RULES if card.get(key)}
    kept = {key: value for key, value in card.items() if key not in outdated}
    return kept | {"cross_validated": None} | ({"before_calibration": outdated} if outdated else {})


MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_format_1, 2: _from_format_2}
