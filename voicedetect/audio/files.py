"""Finds recordings in folders and zip archives, and parses fragments such as `a.wav#t=1,2`."""

import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO

from voicedetect.errors import some_of

SUFFIXES = frozenset(
    {".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".aif", ".aiff", ".aifc", ".nsp"}
    | {".mp4", ".webm", ".mka", ".oga", ".caf", ".w64", ".wave", ".bwf", ".rf64", ".sph", ".nist"}
    | {".qta", ".mov", ".m4b", ".m4v", ".3gp", ".3gpp", ".3ga", ".3g2", ".amr", ".awb", ".weba"}
    | {".wma", ".wmv", ".asf", ".dss", ".au", ".snd", ".wv", ".ape", ".tta", ".voc", ".spx"}
    | {".mp2", ".mpga", ".ac3", ".mkv", ".avi", ".mts", ".hea"}
)
NOT_AUDIO = "not audio, by name"


@dataclass(frozen=True)
class Scan:
    """The audio files under a folder, and the entries that were passed over."""

    audio: list[Path]
    passed_over: dict[str, list[Path]]  # by reason

    def notes(self) -> list[str]:
        """Returns a sentence for each reason to pass over entries."""
        return [
            f"Passed over as {reason}: {some_of([p.name for p in paths], 3)} ({len(paths)} in all)."
            for reason, paths in self.passed_over.items()
        ]


def scan(root: Path) -> Scan:
    """Finds the recordings under a folder, at any depth."""
    passed_over: dict[str, list[Path]] = defaultdict(list)
    files = list(files_under(root, lambda reason, path: passed_over[reason].append(path)))
    audio = [file for file in files if file.suffix.lower() in SUFFIXES]
    # A WFDB record is a header and its samples.
    used = {*audio, *(file.with_suffix(".dat") for file in audio if file.suffix == ".hea")}
    others = [file for file in files if file not in used]
    return Scan(audio, ({NOT_AUDIO: others} if others else {}) | passed_over)


def files_under(
    root: Path, passed_over: Callable[[str, Path], None] = lambda reason, path: None
) -> Iterator[Path]:
    """Yields every file at any depth, through links, except hidden ones."""

    def unreadable(error: OSError) -> None:
        passed_over("a folder that cannot be opened", Path(error.filename))

    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            passed_over("a second link to a folder", Path(folder))
            subfolders.clear()
            continue
        seen.add(real)
        for name in sorted(filter(is_hidden, subfolders + names)):
            passed_over("hidden", Path(folder, name))
        subfolders[:] = sorted(name for name in subfolders if not is_hidden(name))
        yield from (Path(folder, name) for name in sorted(names) if not is_hidden(name))


def is_hidden(name: str) -> bool:
    """Whether a name is that of a hidden file, or of one that macOS or Office adds."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


_SECONDS = r"(?:\d+\.?\d*|\.\d+)"
_PART = rf"(?:t=(?:{_SECONDS}(?:,{_SECONDS})?|,{_SECONDS})|(?:channel|track)=\d+)"
_FRAGMENT = re.compile(rf"(.+)#({_PART}(?:&{_PART}){{0,2}})", re.DOTALL)


@dataclass(frozen=True)
class Selection:
    """A stretch, channel or track of a file. It is written as in `a.wav#t=0.2,1&channel=2`."""

    start: float = 0.0  # seconds
    end: float | None = None
    channel: int | None = None  # from 1
    track: int | None = None  # from 1, among the audio tracks

    @property
    def is_stretch(self) -> bool:
        """Whether it selects by time."""
        return self.start > 0 or self.end is not None

    def fragment(self) -> str:
        """Returns the text to put after the file's name, which is empty for a whole file."""
        times = [
            f"{t:.6f}".rstrip("0").rstrip(".") for t in (self.start, self.end) if t is not None
        ]
        parts = [f"t={','.join(times)}"] if self.is_stretch else []
        parts += [] if self.channel is None else [f"channel={self.channel}"]
        parts += [] if self.track is None else [f"track={self.track}"]
        return f"#{'&'.join(parts)}" if parts else ""


WHOLE = Selection()


def split_fragment(path: Path) -> tuple[Path, Selection]:
    """Splits a path into its file and its selection, unless a file has exactly that name."""
    if not (found := _FRAGMENT.fullmatch(path.name)) or _exists(path):
        return path, WHOLE
    values = dict(part.split("=") for part in found[2].split("&"))
    start, _, end = values.get("t", "").partition(",")
    channel, track = (int(values[key]) if key in values else None for key in ("channel", "track"))
    selection = Selection(float(start or 0), float(end) if end else None, channel, track)
    return path.parent / found[1], selection


def open_source(path: Path) -> IO[bytes]:
    """Opens a file, or a member written as `archive.zip/folder/name`."""
    if (file := _stored_in(path)) == path:
        return path.open("rb")
    try:
        return _archive(file, file.stat().st_mtime_ns).open(path.relative_to(file).as_posix())
    except KeyError as error:
        raise FileNotFoundError(path) from error


def file_stamp(path: Path) -> tuple[int, ...]:
    """Returns numbers that change whenever the file's content may have changed."""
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
