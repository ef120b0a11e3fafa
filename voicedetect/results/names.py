"""What people call a system, such as "wsn + mlp, T = 100 ms". Folders go by digests instead."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from voicedetect.components.settings import flatten, without_local_paths

_UNITS = {"ms": "ms", "s": "s", "hz": "Hz", "db": "dB", "kbps": "kb/s"}
_UNSPOKEN = ("feature", "model", "parts", "view", "classifier", "fit", "audio", "trainer")


def readable_name(record: Mapping[str, Any], telling: Sequence[str] = ()) -> str:
    """Names a system by the settings that the user chose, and any that are `telling`."""
    settings = _settings(record)
    keys = [key for key in settings if key in (*record["chosen"], *telling)]
    details = [f"{_spoken(key)} = {_value(key, settings[key])}" for key in keys]
    if (fold := record.get("evaluation", {}).get("fold", "all")) != "all":
        details.append(f"trained for fold {fold}")
    if record.get("evaluation", {}).get("calibrated"):
        details.append("calibrated")
    if record.get("mp3_kbps"):
        details.append(f"on MP3 at {record['mp3_kbps']} kb/s")
    return ", ".join([f"{record['feature']} + {record['model']}", *details])


def readable_names(records: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """For each system's record, a name that no other of them has."""
    settings = {system: _settings(record) for system, record in records.items()}
    kinds, telling = defaultdict(list), defaultdict[str, list[str]](list)
    for system, record in records.items():
        kinds[record["feature"], record["model"]].append(system)
    chosen = [key for record in records.values() for key in record["chosen"]]
    alike = list(kinds.values())
    # A setting is told only where those before it have not yet told two systems apart.
    for key in dict.fromkeys([*chosen, *(key for flat in settings.values() for key in flat)]):
        divided: list[list[str]] = []
        for group in alike:
            by_value = defaultdict(list)
            for system in group:
                by_value[_value(key, settings[system].get(key))].append(system)
            for system in group if len(by_value) > 1 else []:
                telling[system].append(key)
            divided += by_value.values()
        alike = [group for group in divided if len(group) > 1]
    names = {system: readable_name(record, telling[system]) for system, record in records.items()}
    uses = Counter(names.values())
    return {s: name if uses[name] == 1 else f"{name} [{s}]" for s, name in names.items()}


def _settings(record: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten(without_local_paths(record["settings"]))
    unsaid = ("feature.name", "model.name", *(key for key in flat if key.startswith("target.")))
    return {
        key: value
        for key, value in flat.items()
        if value not in (None, "tuned") and key not in unsaid
    }


def _spoken(key: str) -> str:
    words = [word for word in key.split(".") if word not in ("name", "part")]
    *stem, unit = "_".join([w for w in words[:-1] if w not in _UNSPOKEN] + words[-1:]).split("_")
    return " ".join(stem if stem and unit in _UNITS else [*stem, unit])


def _value(key: str, value: Any) -> str:
    if isinstance(value, list):
        text = f"[{', '.join(_value('', item) for item in value)}]"
    elif isinstance(value, bool):
        text = str(value).lower()
    else:
        text = f"{value:.10g}" if isinstance(value, float) else str(value)
    unit = _UNITS.get(key.rpartition("_")[2])
    return f"{text} {unit}" if unit else text[:8] if key.endswith("revision") else text
