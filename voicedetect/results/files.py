"""The files of one fold or evaluation: how they are written, vouched for and read."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from voicedetect.errors import UserError, require
from voicedetect.protocol.targets.base import Target
from voicedetect.results.migrations import MIGRATIONS
from voicedetect.storage.digests import fingerprint
from voicedetect.storage.owned import is_ours, require_replaceable, write_owned
from voicedetect.storage.spreadsheet import csv_bytes, read_csv

FORMAT = "voicedetect-results"
FORMAT_VERSION = 2
RECORD = "metrics.json"
LEADING_COLUMNS = ["path", "speaker", "label", "fold", "score", "prediction"]
_CARRIED = [
    "sex",
    "age",
    "diagnosis",
    "date",
    "duration",
    "level",
    "site",
    "status",
    "task",
    "visit",
]
_TABLES = ("predictions", "controls", "visits", "visit_controls")
_FILES = (*(f"{name}.csv" for name in _TABLES), "config.yaml", RECORD)


def prediction_columns(target: Target) -> list[str]:
    return [*LEADING_COLUMNS, *target.detail_columns, *_CARRIED]


def number_columns(target: Target) -> list[str]:
    answers = ["score", *target.detail_columns, *["label", "prediction"] * target.numeric]
    return [*answers, "fold", "age", "duration", "level", "recordings"]


class Damaged(UserError):
    def __init__(self, file: Path | str) -> None:
        super().__init__(file)

    def __str__(self) -> str:
        return f"{self.args[0]} was changed or damaged. Move its folder away, and run it again."


def write_result(
    folder: Path,
    record: dict[str, Any],
    config: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
) -> None:
    """metrics.json comes last, and vouches for the tables."""
    files = {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
    checksums = {name: _checksum(content) for name, content in files.items()}
    stamped = {"format": FORMAT, "format_version": FORMAT_VERSION, **record, "checksums": checksums}
    files["config.yaml"] = yaml.safe_dump(dict(config), sort_keys=False).encode()
    stamped["seal"] = fingerprint(json.loads(json.dumps(stamped)))
    files[RECORD] = json.dumps(stamped, indent=1, allow_nan=False).encode()
    for name, content in files.items():
        write_owned(folder / name, content)


def require_room(folder: Path, record: dict[str, Any]) -> None:
    """For an evaluation, which may replace only an earlier run of itself."""
    if is_ours(folder / RECORD, f'"format": "{FORMAT}"'.encode()):
        earlier = read_record(folder)
        kind = "another evaluation" if "evaluation" in earlier else "a trained fold"
        same = all(earlier.get(key) == record[key] for key in ("system", "detector"))
        require(same, f"{folder} holds {kind}. Set another out.")
    for name in _FILES:
        require_replaceable(folder / name)


def has_whole_tables(folder: Path) -> bool:
    try:
        record = read_record(folder)
        for name in record.get("checksums", []):
            _vouched_for(folder / name, record)
    except (FileNotFoundError, Damaged):
        return False
    return bool(record)


def read_record(folder: Path) -> dict[str, Any]:
    """In the present format. Empty if the file is another program's."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except ValueError as error:
        raise Damaged(folder / RECORD) from error
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        return {}
    require(
        record["format_version"] <= FORMAT_VERSION,
        f"{folder} was written by a newer voicedetect. Upgrade, or use another folder.",
    )
    if record["format_version"] > 1 and record.pop("seal", None) != fingerprint(record):
        raise Damaged(folder / RECORD)
    for older in range(record["format_version"], FORMAT_VERSION):
        record = MIGRATIONS[older](record)
    return record


def read_table(folder: Path, name: str, record: dict[str, Any], target: Target) -> pd.DataFrame:
    file = folder / f"{name}.csv"
    try:
        _vouched_for(file, record)
        table = read_csv(file, number_columns(target))
        table["fold"] = table["fold"].astype(int)
    except (FileNotFoundError, ValueError, KeyError) as error:
        raise Damaged(file) from error
    if name == "predictions" and not record["checksums"]:  # the only check that format 1 allows
        accuracy = (table["label"] == table["prediction"]).mean()
        if not abs(accuracy - record["accuracy"]) < 1e-6:
            raise Damaged(file)
    return table


def _vouched_for(file: Path, record: dict[str, Any]) -> None:
    content = file.read_bytes()
    expected = record["checksums"].get(file.name)
    if not content.endswith(b"\n") or expected not in (None, _checksum(content)):
        raise Damaged(file)


def _checksum(content: bytes) -> str:
    # Git and file transfers may change the line ends.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]
