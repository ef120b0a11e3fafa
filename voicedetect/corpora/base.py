"""What every corpus reader returns."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from voicedetect.errors import UserError, require
from voicedetect.parts import Part
from voicedetect.storage.cache import Cache

TASKS = ("phrase", "vowels", "a")
# `date` is ISO. A speaker's recordings with the same `date` and `visit` were made together.
OPTIONAL = {"sex": "", "age": float("nan"), "diagnosis": "", "date": "", "visit": 0, "site": ""}


class TaskMissing(UserError):
    """The corpus has no recordings of this speech task."""


@dataclass
class Corpus:
    """`table` has a row per recording: path, speaker, label, the `OPTIONAL` columns, maybe fold.

    Speaker IDs mean the same people wherever `identity` is the same. It is None if unknown.
    """

    name: str
    identity: str | None
    task: str
    table: pd.DataFrame
    left_out: Counter[str] = field(default_factory=Counter)  # recordings, by reason
    synthetic: bool = False
    notes: list[str] = field(default_factory=list)  # how it was read: to be shown, never stored


class Reader(Part):
    """Subclasses take the keys of their file in `conf/data` as arguments."""

    def __init__(self) -> None:
        pass

    def read(self, cache: Cache) -> Corpus:
        raise NotImplementedError


def recordings(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """The table, in an order that does not depend on the file system or on a sheet's sorting."""
    require(rows, "The corpus has no recordings. Check data.path.")
    table = pd.DataFrame([{**OPTIONAL, **row, "path": str(row["path"])} for row in rows])
    table["age"] = table["age"].astype(float)
    return table.sort_values(["speaker", "path"], ignore_index=True)


def existing_path(path: str | None, what: str) -> Path:
    require(path, f"Set data.path to {what}.")
    found = Path(str(path)).expanduser().absolute()
    require(found.exists(), f"data.path={path} does not exist. Set it to {what}.")
    return found.parent.resolve() / found.name


def check_task(task: str, corpus: str, has: tuple[str, ...] = TASKS) -> None:
    require(task in TASKS, f"data.task must be one of {', '.join(TASKS)}, not {task!r}.")
    if task not in has:
        raise TaskMissing(f"{corpus} has no {task} task. It has only data.task={has[0]}.")
