"""Brings a metrics.json from each released format to the next. The file itself stays as it is."""

from collections.abc import Callable
from typing import Any

from voicedetect.parts.stored import settings_from_format_1

Record = dict[str, Any]


def _from_format_1(record: Record) -> Record:
    settings = settings_from_format_1(record["settings"])
    return record | {"settings": settings, "chosen": [], "protocol": {}, "checksums": {}}


MIGRATIONS: dict[int, Callable[[Record], Record]] = {1: _from_format_1}
