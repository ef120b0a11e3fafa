"""Where a recording is: a file or a zip member, and perhaps a stretch, channel or track of it."""

import os
import re
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO

_SECONDS = r"(?:\d+\.?\d*|\.\d+)"
_PART = rf"(?:t=(?:{_SECONDS}(?:,{_SECONDS})?|,{_SECONDS})|(?:channel|track)=\d+)"
_FRAGMENT = re.compile(rf"(.+)#({_PART}(?:&{_PART}){{0,2}})", re.DOTALL)


@dataclass(frozen=True)
class Selection:
    """Written after a file's name as a media fragment, such as `a.wav#t=0.2,1&channel=2`."""

    start: float = 0.0  # seconds
    end: float | None = None
    channel: int | None = None  # from 1
    track: int | None = None  # from 1, among the audio tracks

    @property
    def is_stretch(self) -> bool:
        return self.start > 0 or self.end is not None

    def fragment(self) -> str:
        times = [
            f"{t:.6f}".rstrip("0").rstrip(".") for t in (self.start, self.end) if t is not None
        ]
        parts = [f"t={','.join(times)}"] if self.is_stretch else []
        parts += [] if self.channel is None else [f"channel={self.channel}"]
        parts += [] if self.track is None else [f"track={self.track}"]
        return f"#{'&'.join(parts)}" if parts else ""


WHOLE = Selection()


def split_fragment(path: Path) -> tuple[Path, Selection]:
    """The file and what is wanted of it. A real file of the very name wins."""
    if not (found := _FRAGMENT.fullmatch(path.name)) or _exists(path):
        return path, WHOLE
    values = dict(part.split("=") for part in found[2].split("&"))
    start, _, end = values.get("t", "").partition(",")
    channel, track = (int(values[key]) if key in values else None for key in ("channel", "track"))
    return path.parent / found[1], Selection(
        float(start or 0), float(end) if end else None, channel, track
    )


def open_source(path: Path) -> IO[bytes]:
    """Opens a file, or a member written as `archive.zip/folder/name`."""
    if (file := _stored_in(path)) == path:
        return path.open("rb")
    try:
        return _archive(file, file.stat().st_mtime_ns).open(path.relative_to(file).as_posix())
    except KeyError as error:
        raise FileNotFoundError(path) from error


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the content may have."""
    status = _stored_in(path).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _stored_in(path: Path) -> Path:
    return next((p for p in path.parents if p.suffix.lower() == ".zip" and p.is_file()), path)


def _exists(path: Path) -> bool:
    if _stored_in(path) == path:
        return os.path.isfile(path)
    try:
        open_source(path).close()
    except (OSError, zipfile.BadZipFile):
        return False
    return True


@lru_cache(maxsize=128)
def _archive(path: Path, modified: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)
