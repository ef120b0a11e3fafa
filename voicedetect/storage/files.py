"""Writes that are whole or absent, and that replace only what we wrote and nobody has edited."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from voicedetect.errors import UserError, require

_LEDGER = ".voicedetect"  # has a line for each file that we ever wrote in its folder


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields a scratch folder that becomes `path`, which must not exist. The caller locks it."""
    scratch = path.with_name(f".{path.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        for file in scratch.iterdir():
            with file.open("r+b") as stream:
                os.fsync(stream.fileno())
        scratch.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_owned(path: Path, content: bytes, mark: bytes | None = None) -> None:
    """Writes a file atomically, and lists it in the folder's ledger. See `is_ours` for `mark`."""
    if is_written(path, content):
        return
    require_replaceable(path, mark)
    with atomic_file(path) as scratch:
        scratch.write_bytes(content)
        if path.exists() and not is_ours(path):
            retire(path)
        # Before the file appears, so that a crash cannot leave one that we would not know again.
        with path.with_name(_LEDGER).open("ab") as ledger:
            ledger.write(b"\n" + _entry(path, content))


def retire(path: Path) -> None:
    """Removes an outdated file, or renames it if it may hold someone's edits."""
    if is_ours(path):
        path.unlink()
    else:
        names = (path.with_stem(f"{path.stem}.earlier{number}") for number in count(1))
        path.rename(next(name for name in names if not name.exists()))


def require_replaceable(path: Path, mark: bytes | None = None) -> None:
    """Raises `UserError` if the file exists and is not our own unedited output."""
    require(
        not path.exists() or is_ours(path, mark),
        f"{path} would be replaced, but voicedetect did not write it, or it has been edited. "
        "Move it, or choose another folder.",
    )


def require_writable(folder: Path, name: str = "") -> None:
    """Raises `UserError` unless files can be written in `folder`, and the file `name` replaced.

    The folder need not exist yet. Nothing is left behind.
    """
    try:
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        probe = nearest / f".{uuid.uuid4().hex}.partial"
        probe.touch()
        probe.unlink()
        for file in filter(Path.is_file, (folder / name, folder / _LEDGER)):
            file.open("r+b").close()  # Windows refuses while a spreadsheet has it open
    except OSError as error:
        raise UserError(
            f"Cannot write {folder / name} ({error.strerror}). Close any program "
            "that has it open, or choose a place where you may write."
        ) from error


def is_ours(path: Path, mark: bytes | None = None) -> bool:
    """Whether we wrote the file and nobody has edited it.

    A file that the ledger has never listed, such as format 1's, is ours if it contains `mark`.
    """
    if not path.is_file():
        return False
    content, entries = path.read_bytes(), _entries(path)
    return _entry(path, content) in entries if entries else mark is not None and mark in content


def is_written(path: Path, content: bytes) -> bool:
    """Whether the file already has exactly this content."""
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _entries(path: Path) -> list[bytes]:
    ledger = path.with_name(_LEDGER)
    lines = ledger.read_bytes().split(b"\n") if ledger.is_file() else []
    return [line for line in lines if line.partition(b" ")[2] == _name(path)]


def _entry(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:32].encode() + b" " + _name(path)


def _name(path: Path) -> bytes:
    return path.name.encode("unicode_escape")
