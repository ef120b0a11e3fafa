"""The files of one fold or evaluation: how they are written, verified, read and migrated."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from voicedetect.components.settings import settings_from_format_1
from voicedetect.errors import UserError, require
from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.visits import TaskFusion, decide_visits
from voicedetect.storage.digests import digest_of
from voicedetect.storage.files import is_ours, require_replaceable, write_owned
from voicedetect.storage.spreadsheet import csv_bytes, read_csv

FORMAT = "voicedetect-results"
FORMAT_VERSION = 3
RECORD = "metrics.json"
_FACTS = ["sex", "age", "diagnosis", "date", "duration", "level", "site"]
_TABLES = ("predictions", "controls", "visits", "visit_controls")
_FILES = (*(f"{name}.csv" for name in _TABLES), "config.yaml", RECORD)


def answer_columns(target: Target) -> list[str]:
    """The columns that name a recording, its truth and a system's answer."""
    usual = ["path", "speaker", "label", "fold", "score", "prediction"]
    return [*usual, *target.detail_columns, *target.label_columns[1:]]


def prediction_columns(target: Target) -> list[str]:
    """The columns of predictions.csv."""
    return [*answer_columns(target), *_FACTS, "status", "code", "task", "visit"]


def number_columns(target: Target) -> list[str]:
    """The columns that are read back as numbers."""
    return [*target.number_columns, "fold", "age", "duration", "level", "recordings"]


class Damaged(UserError):
    """A results file does not match its checksum, or cannot be read."""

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
    """Writes a fold's tables and config, and last metrics.json with their checksums."""
    files = {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
    checksums = {name: _checksum(content) for name, content in files.items()}
    stamped = {"format": FORMAT, "format_version": FORMAT_VERSION, **record, "checksums": checksums}
    files["config.yaml"] = yaml.safe_dump(dict(config), sort_keys=False).encode()
    stamped["seal"] = digest_of(json.loads(json.dumps(stamped)))
    files[RECORD] = json.dumps(stamped, indent=1, allow_nan=False).encode()
    for name, content in files.items():
        write_owned(folder / name, content)


def require_room(folder: Path, record: dict[str, Any]) -> None:
    """Stops if an evaluation would replace anything but an earlier run of itself."""
    if is_ours(folder / RECORD, f'"format": "{FORMAT}"'.encode()):
        earlier = read_record(folder)
        kind = "another evaluation" if "evaluation" in earlier else "a trained fold"
        same = all(earlier.get(key) == record[key] for key in ("system", "detector"))
        require(same, f"{folder} holds {kind}. Set another out.")
    for name in _FILES:
        require_replaceable(folder / name)


def has_whole_tables(folder: Path) -> bool:
    """Whether a folder has a record, and every table matches its checksum."""
    try:
        record = read_record(folder)
        for name in record.get("checksums", []):
            _verify(folder / name, record)
    except (FileNotFoundError, Damaged):
        return False
    return bool(record)


def read_record(folder: Path) -> dict[str, Any]:
    """Reads metrics.json in the present format. Returns {} for another program's file."""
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
    if record["format_version"] > 1 and record.pop("seal", None) != digest_of(record):
        raise Damaged(folder / RECORD)
    for older in range(record["format_version"], FORMAT_VERSION):
        record = MIGRATIONS[older](record)
    return record


def read_table(folder: Path, name: str, record: dict[str, Any], target: Target) -> pd.DataFrame:
    """Reads one of a fold's tables, after verifying its checksum."""
    file = folder / f"{name}.csv"
    try:
        _verify(file, record)
        table = read_csv(file, number_columns(target))
        table["fold"] = table["fold"].astype(int)
    except (FileNotFoundError, ValueError, KeyError) as error:
        raise Damaged(file) from error
    if "status" in table and "code" not in table:  # format 2 stored only the message
        table["code"] = table["status"].map(code_of_message)
    if name == "predictions" and not record["checksums"]:  # the only check that format 1 allows
        accuracy = (table["label"] == table["prediction"]).mean()
        if not abs(accuracy - record["accuracy"]) < 1e-6:
            raise Damaged(file)
    return table


def _verify(file: Path, record: dict[str, Any]) -> None:
    content = file.read_bytes()
    expected = record["checksums"].get(file.name)
    if not content.endswith(b"\n") or expected not in (None, _checksum(content)):
        raise Damaged(file)


def _checksum(content: bytes) -> str:
    # Git and file transfers may change the line ends.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def tested_tables(
    predictions: pd.DataFrame,
    controls: pd.DataFrame,
    target: Target,
    task_fusion: TaskFusion | None,
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Returns a fold's tables and metrics. Without `task_fusion`, there are none per visit."""
    tables = {"predictions": predictions, "controls": controls}
    metrics = _metrics(predictions, controls, target)
    if task_fusion is not None:
        visits = decide_visits(predictions, target, task_fusion)
        dated = controls.merge(predictions[["path", "date", "task", "visit"]], on="path")
        beside = decide_visits(dated, target, {}) if len(dated) else dated.drop(columns="path")
        tables |= {"visits": visits, "visit_controls": beside}
        metrics["visits"] = _metrics(visits, beside, target)
    return tables, metrics


def _metrics(predictions: pd.DataFrame, controls: pd.DataFrame, target: Target) -> dict[str, Any]:
    """Those of the first rating stand at the top, and those of all under `ratings`."""
    each = {}
    for (single, rows), (_, beside) in zip(
        *map(target.split, (predictions, controls)), strict=True
    ):
        by_control = {name: single.measure(g) for name, g in beside.groupby("control", sort=False)}
        each[single.column] = single.measure(rows) | {"controls": by_control}
    return each[target.column] | ({"ratings": each} if len(each) > 1 else {})


Record = dict[str, Any]


def _from_format_1(record: Record) -> Record:
    settings = settings_from_format_1(record["settings"])
    return record | {"settings": settings, "chosen": [], "protocol": {}, "checksums": {}}


def code_of_message(status: str) -> str:
    """Returns the code of a refusal that format 2 stored only as a message."""
    words = status.partition(" (")[0]
    return "unlike_training" if words.startswith("unlike") else words.replace(" ", "_")


MIGRATIONS: dict[int, Callable[[Record], Record]] = {1: _from_format_1, 2: dict}
