"""What every corpus reader returns."""

import copy
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from voicedetect.components import Component
from voicedetect.corpora.names import name_key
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
    """A table of recordings, with a description of where they come from.

    Args:
        name: The corpus's name in results.
        identity: Equal speaker IDs are one person wherever this is equal. None if unknown.
        task: The speech task, such as "a" or "phrase".
        table: A row for each recording, as `recordings` makes it.

    Example:
        >>> Corpus("clinic", None, "a", recordings([{"path": "1.wav", "speaker": "s1"}]))
    """

    name: str
    identity: str | None
    task: str
    table: pd.DataFrame
    left_out: Counter[str] = field(default_factory=Counter)  # recordings, by reason
    synthetic: bool = False
    notes: list[str] = field(default_factory=list)  # how it was read: to be shown, never stored
    rater_agreement: dict[str, float] = field(default_factory=dict)  # see `raters.agreement`
    ignored: list[str] = field(default_factory=list)  # columns of the user's table, to be shown


class Reader(Component):
    """The base class of corpus readers. A subclass implements `read`.

    Its parameters are the keys of its file in `conf/data`.

    Example:
        >>> class Clinic(Reader):
        ...     def read(self, cache):
        ...         rows = [{"path": "1.wav", "speaker": "s1", "label": "healthy"}]
        ...         return Corpus("clinic", None, "a", recordings(rows))
    """

    def __init__(self) -> None:
        pass

    def read(self, cache: Cache) -> Corpus:
        """Lists the recordings without decoding them. `cache` can hold generated files."""
        raise NotImplementedError

    def read_for(self, cache: Cache, column: str | None) -> Corpus:
        """Reads each chosen task, and copies a target's `column`, if any, to `ASKED`."""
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
            found = [name for name in table if name_key(name) == name_key(column)]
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
    """Returns the distinct names in a `data.task` list, sorted."""
    require(tasks, "data.task is an empty list. Name a task, or several as in [a,phrase].")
    return sorted(set(map(str, tasks)))


def recordings(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Makes a corpus's table, sorted by speaker and path.

    Args:
        rows: A dictionary for each recording, with `path` and `speaker`. It may have `label`
            ("healthy" or "pathological"), the other `OPTIONAL` columns, and any more.

    Example:
        >>> recordings([{"path": "1.wav", "speaker": "s1", "label": "healthy", "age": 40}])
    """
    require(rows, "The corpus has no recordings. Check data.path.")
    table = pd.DataFrame([{**OPTIONAL, **row, "path": str(row["path"])} for row in rows])
    table["age"] = table["age"].astype(float)
    return table.sort_values(["speaker", "path"], ignore_index=True)


def existing_path(path: str | None, what: str) -> Path:
    """Returns `data.path` as an absolute path, or says that it must be set to `what`."""
    require(path, f"Set data.path to {what}.")
    found = Path(str(path)).expanduser().absolute()
    require(found.exists(), f"data.path={path} does not exist. Set it to {what}.")
    return found.parent.resolve() / found.name


def check_task(task: str, corpus: str, has: tuple[str, ...] = TASKS) -> None:
    """Raises `UserError` for an unknown task, and `TaskMissing` for one that the corpus lacks."""
    require(task in TASKS, f"data.task must be one of {', '.join(TASKS)}, not {task!r}.")
    if task not in has:
        raise TaskMissing(f"{corpus} has no {task} task. It has only data.task={has[0]}.")
