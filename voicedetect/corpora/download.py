"""Fetches files over HTTP, resumes after a break, checks them and unpacks them."""

import hashlib
import logging
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import TypeVar

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from voicedetect.errors import UserError
from voicedetect.progress import progress
from voicedetect.storage.files import atomic_file
from voicedetect.version import VERSION

T = TypeVar("T")
log = logging.getLogger(__name__)

ATTEMPTS = 6  # in a row without progress
PAUSE_SECONDS = 1.0  # doubles with each of them
_TIMEOUT_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 600
_HEADERS = {"User-Agent": f"voicedetect/{VERSION}"}  # Zenodo may refuse that of `requests`


def fetch_bytes(url: str) -> bytes:
    """Returns the content of a small file, and tries again after a failure."""

    def attempt() -> bytes:
        response = requests.get(url, headers=_HEADERS, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        return response.content

    return _with_retries(url, attempt, lambda: 0)


def fetch_file(url: str, partial: Path, checksum: str | None = None) -> None:
    """Completes `partial`, which may hold the start from an earlier run.

    `checksum` is written as "md5:…". A file that fails it is fetched once more from the start.
    """
    partial.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(2):
        partial.touch()
        _with_retries(url, lambda: _resume(url, partial), lambda: partial.stat().st_size)
        if checksum is None or has_checksum(partial, checksum):
            return
        partial.unlink()
    raise UserError(f"{url} does not match its published checksum. Try again later.")


def _resume(url: str, partial: Path) -> None:
    have = partial.stat().st_size
    headers = _HEADERS | {"Accept-Encoding": "identity"}
    headers |= {"Range": f"bytes={have}-"} if have else {}
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if response.status_code == requests.codes.range_not_satisfiable:
            return  # nothing is left to fetch
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            have = 0  # the server sends the whole file again
        total = have + int(response.headers.get("Content-Length", 0))
        bar = progress(None, partial.stem, total=total, initial=have, unit="B", unit_scale=True)
        with bar, partial.open("ab" if have else "wb") as file:
            for block in response.iter_content(1 << 16):
                bar.update(file.write(block))


def _with_retries(url: str, attempt: Callable[[], T], reached: Callable[[], int]) -> T:
    failures, furthest = 0, reached()
    while True:
        try:
            return attempt()
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else 0
            cause = f"HTTP {status}" if status else type(error).__name__
            failures = 1 if reached() > furthest else failures + 1
            furthest = max(furthest, reached())
            if failures == ATTEMPTS or (400 <= status < 500 and status not in (408, 429)):
                raise UserError(
                    f"Cannot fetch {url} ({cause}). Run the command again to resume."
                ) from error
            pause = max(PAUSE_SECONDS * 2 ** (failures - 1), _asked_pause(error.response))
            if pause > _LONGEST_PAUSE_SECONDS:
                raise UserError(
                    f"{url} asks us to wait {pause / 60:.0f} minutes ({cause}). Then run the "
                    "command again to resume."
                ) from error
            log.info("%s: %s. Trying again in %.0f s.", url, cause, pause)
            time.sleep(pause)


def _asked_pause(response: requests.Response | None) -> float:
    try:
        return 0 if response is None else Retry().parse_retry_after(response.headers["Retry-After"])
    except (KeyError, InvalidHeader):
        return 0


def has_checksum(file: Path, checksum: str) -> bool:
    """Whether a file exists and matches a checksum, which is written as "md5:…"."""
    if not file.is_file():
        return False
    algorithm, _, expected = checksum.partition(":")
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest() == expected


def unpack(archive: Path, destination: Callable[[str], Path | None]) -> list[Path]:
    """Writes each member to `destination(name)`, unless that is None, and returns the paths.

    The name has no folders, so an archive cannot choose where its members go. The archive is
    deleted afterwards, even if it is damaged, so that it is fetched again.
    """
    written = []
    try:
        with zipfile.ZipFile(archive) as members:
            for name in progress(members.namelist(), "unpacking", unit="files"):
                if target := destination(PurePosixPath(name).name):
                    # An open member keeps the archive open, and Windows would not delete it.
                    with (
                        members.open(name) as member,
                        atomic_file(target) as scratch,
                        scratch.open("wb") as file,
                    ):
                        shutil.copyfileobj(member, file)
                    written.append(target)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        archive.unlink()
        raise UserError(f"{archive.stem} arrived damaged. Run the command again.") from error
    archive.unlink()
    return written
