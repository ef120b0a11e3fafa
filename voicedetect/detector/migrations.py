"""Brings a checkpoint's content from each released format to the next."""

from collections.abc import Callable
from typing import Any

from voicedetect.parts.stored import settings_from_format_1, with_part_names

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


MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_format_1}
