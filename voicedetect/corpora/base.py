"""What every corpus reader returns."""

import copy
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from voicedetect.components import Component
from voicedetect.corpora.sheets import plain
from voicedetect.errors import UserError, require, some_of
from voicedetect.storage.cache import Cache

TASKS = ("phrase", "vowels", "a")
# `date` is ISO. A speaker's recordings with the same `date` and `visit` were made together.
OPTIONAL = {
    **dict.fromkeys(["label", "sex", "diagnosis", "date", "site", "task"], ""),
    **{"age": float("nan"), "visit": 0},
}
ASKED = "asked"  # the cells of the column that a target has asked for, as text


class TaskMissing(UserError):
    """The corpus has no recordings of this speech task."""


@dataclass
class Corpus:
    """`table` has a row per recording: path, speaker, the `OPTIONAL` columns, and any others.

    Speaker IDs mean the same people wherever `identity` is the same. It is None if unknown.
    """

    name: str
    identity: str | None
    task: str
    table: pd.DataFrame
    left_out: Counter[str] = field(default_factory=Counter)  # recordings, by reason
    synthetic: bool = False
    notes: list[str] = field(default_factory=list)  # how it was read: to be shown, never stored
    rater_agreement: dict[str, float] = field(default_factory=dict)  # see `raters.agreement`


class Reader(Component):
    """Subclasses take the keys of their file in `conf/data` as arguments."""

    def __init__(self) -> None:
        pass

    def read(self, cache: Cache) -> Corpus:
        raise NotImplementedError

    def read_for(self, cache: Cache, column: str | None) -> Corpus:
        """With `column`, if there is one, as `ASKED`. A list of tasks is read one by one."""
        tasks, parts = getattr(self, "task", None), []
        for task in listed_tasks(tasks) if isinstance(tasks, list) else [None]:
            reader = copy.copy(self)
            vars(reader).update({"task": task} if task else {})
            part = reader.read(cache)
            named = part.table["task"].replace("", part.task)
            parts.append(replace(part, table=part.table.assign(task=named)))
        table = pd.concat([part.table for part in parts], ignore_index=True)
        require(not table["path"].duplicated().any(), f"The tasks {tasks} overlap. Drop one.")
        if column:
            found = [name for name in table if plain(name) == plain(column)]
            has = [name for name in table if name != "path" and (table[name] != "").any()]
            require(found, f"{parts[0].name} has no column {column!r}. It has {some_of(has, 30)}.")
            table[ASKED] = table[found[0]].map(lambda cell: "" if pd.isna(cell) else str(cell))
        return replace(
            parts[0],
            task=" + ".join(part.task for part in parts),
            table=table,
            left_out=sum((part.left_out for part in parts), Counter[str]()),
        )


def listed_tasks(tasks: list[Any]) -> list[str]:
    require(tasks, "data.task is an empty list. Name a task, or several as in [a,phrase].")
    return sorted(set(map(str, tasks)))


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
