"""The recordings that a command is pointed at: files, folders, or the rows of manifests."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from voicedetect.audio.files import scan

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    name: str
    source: Any  # a path, or samples
    about: Mapping[str, str] = {}  # the speaker, date and so on, from a manifest
    tasks: frozenset[str] = frozenset()  # all that its manifest names


def is_table(source: object) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in _TABLES and not source.is_dir()


def listed(paths: Sequence[Path], settings: Mapping[str, Any] | None = None) -> Iterator[Listed]:
    """Tables are manifests, with these `data.*` settings, unless they come among recordings."""
    if not all(map(is_table, paths)):
        yield from (entry for path in paths for entry in in_folder(path))
        return
    from voicedetect.corpora.manifest import Manifest  # pandas is slow to import

    rows = []
    for path in paths:
        own, notes = Manifest(str(path), **(settings or {})).listing()
        rows += own
        for note in notes:
            log.info(note)
    tasks = frozenset(row["task"] for row in rows if row.get("task"))
    for row in rows:
        yield Listed(name := row.pop("path"), Path(name), row, tasks)


def in_folder(path: Path) -> list[Listed]:
    """The path itself, unless it is a folder with recordings."""
    files = []
    if path.is_dir():
        found = scan(path)
        for note in found.notes():
            log.warning("%s: %s", path, note)
        files = found.audio
    return [Listed(str(file), file) for file in files or [path]]
