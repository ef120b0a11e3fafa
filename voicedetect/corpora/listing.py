"""The recordings that a command is pointed at: files, folders, or the rows of manifests."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from voicedetect.audio.files import scan

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    """One recording that a command was given, with what its manifest says about it."""

    name: str
    source: Any  # a path, a binary stream or samples
    about: Mapping[str, str] = {}  # the speaker, date and so on, from a manifest
    tasks: frozenset[str] = frozenset()  # all that its manifest names


def is_table(source: object) -> bool:
    """Whether it is a DataFrame, or a file with the suffix of a manifest."""
    if isinstance(source, Path):
        return source.suffix.lower() in _TABLES and not source.is_dir()
    return hasattr(source, "columns")


def listed(paths: Sequence[Any], settings: Mapping[str, Any] | None = None) -> Iterator[Listed]:
    """Yields the recordings of files, folders and manifests, in the order of `paths`.

    `settings` are the manifests' `data.*` settings. A file that a manifest lists is not repeated.
    """
    manifests = _manifests(paths, settings or {}) if any(map(is_table, paths)) else {}
    rows = [row for manifest in manifests.values() for row in manifest]
    tasks = frozenset(row["task"] for row in rows if row.get("task"))
    in_a_manifest = {row["path"] for row in rows}
    for at, path in enumerate(paths):
        if at in manifests:
            for row in manifests[at]:
                about = {column: cell for column, cell in row.items() if column != "path"}
                yield Listed(row["path"], Path(row["path"]), about, tasks)
            continue
        for entry in in_folder(path):
            file = entry.source
            if not rows or str(file.parent.resolve() / file.name) not in in_a_manifest:
                yield entry


def _manifests(
    paths: Sequence[Any], settings: Mapping[str, Any]
) -> dict[int, list[dict[str, str]]]:
    from voicedetect.corpora.manifest import Manifest  # pandas is slow to import
    from voicedetect.corpora.manifest_sheet import NoManifest

    tables, manifests = {at: path for at, path in enumerate(paths) if is_table(path)}, {}
    for at, table in tables.items():
        try:
            source = str(table) if isinstance(table, Path) else table
            manifests[at], notes = Manifest(source, **settings).listing()
        except NoManifest as problem:
            if len(tables) == len(paths):
                raise
            # A pattern such as folder/* also matches notes, which must not stop the rest.
            manifests[at], notes = [], []
            log.warning("Passed over: %s", problem)
        for note in notes:
            log.info(note)
    return manifests


def in_folder(path: Path) -> list[Listed]:
    """Returns the recordings under a folder. Any other path is returned as it is."""
    files = []
    if path.is_dir():
        found = scan(path)
        for note in found.notes():
            log.warning("%s: %s", path, note)
        files = found.audio
    return [Listed(str(file), file) for file in files or [path]]
