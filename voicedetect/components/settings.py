"""Settings as results and cards store them: nested dictionaries of plain values."""

import copy
import os
import re
from collections.abc import Mapping
from functools import reduce
from typing import Any

from voicedetect.components.registry import name_of

_PHONEMES = re.compile(r"/[^/\\]+/(?: .*)?")  # such as "/a/" or "/a/ + /i/"


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turns nested settings into one dictionary with dotted keys, such as `data.path`."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def with_values(settings: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, with `values` under their dotted keys wherever it has a place for them."""
    changed = copy.deepcopy(dict(settings))
    for key, value in values.items():
        *sections, name = key.split(".")
        place = reduce(lambda at, section: at.get(section) or {}, sections, changed)
        place[name] = value
    return changed


def is_local_path(value: object) -> bool:
    """Whether a setting names a file or folder on this computer. A task such as /a/ does not."""
    if not isinstance(value, str):
        return False
    names_a_file = bool(set(value) & set("./\\")) and os.path.exists(value)
    if _PHONEMES.fullmatch(value):
        return names_a_file
    return names_a_file or os.path.isabs(value) or value.startswith(("~", "./", "../"))


def without_local_paths(settings: Any) -> Any:
    """Settings fit to share: a folder, such as a local encoder's, is not named."""
    if isinstance(settings, dict):
        return {
            key: value if key == "task" else without_local_paths(value)
            for key, value in settings.items()
        }
    if isinstance(settings, list):
        return [without_local_paths(value) for value in settings]
    return "(local)" if is_local_path(settings) else settings


def with_part_names(settings: Any) -> Any:
    """Each `_target_`, which is how Hydra and format 1 name a class, as a registered `part`."""
    if not isinstance(settings, dict):
        return settings
    named = {"part": name_of(str(settings["_target_"]))} if "_target_" in settings else {}
    return named | {k: with_part_names(v) for k, v in settings.items() if k != "_target_"}


def settings_from_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Migrates the settings that format 1 stored."""
    return {"target": {"part": "pathology"}, "finetune": None, **with_part_names(settings)}
