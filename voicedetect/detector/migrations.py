"""Brings a checkpoint's content from each released format to the next."""

from collections.abc import Callable
from typing import Any

from voicedetect.parts.stored import settings_from_format_1, with_part_names

Content = dict[str, Any]


def _from_format_1(content: Content) -> Content:
    """Format 1 named classes by their module, and knew one target."""
    parts = {key: with_part_names(content[key]) for key in ("frontend", "view", "classifier")}
    card = dict(content["card"])
    if "settings" in card:
        card["settings"] = settings_from_format_1(card["settings"])
    return content | parts | {"target": {"part": "pathology"}, "card": card}


MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_format_1}
