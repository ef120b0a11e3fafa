"""A folder of results that can be computed again, shared safely between processes."""

import io
import json
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from voicedetect.errors import require_between
from voicedetect.storage.files import atomic_file

DEFAULT_LIMIT_GB = 20.0
STATS_FOLDER = "facts"  # the name that existing caches have
SUBFOLDERS = {
    STATS_FOLDER: "what was measured on each recording",
    "features-v2": "features",
    "demo": "the synthetic demo's voices",
}
# Format 1 kept decoded recordings, in these.
_RETIRED = ("audio-v1", "features", "locks")
_ENTRY = re.compile(
    r"([0-9a-f]{3,32}(-\w+)?\.(npy|json|lock)|synthetic\d+-\w+\.wav|\.\w+\.partial)"
)


class Cache:
    """The cache folder. An entry is named by a digest of its inputs, and ignored if damaged."""

    def __init__(
        self, folder: str | Path | None = None, limit_gb: float = DEFAULT_LIMIT_GB
    ) -> None:
        require_between("cache_gb", limit_gb, 0, 1e6)
        self.folder = Path(folder or user_cache_path("voicedetect")).expanduser().absolute()
        self.limit_gb = limit_gb

    def subfolder(self, name: str) -> Path:
        """Makes a subfolder that only its owner can read, as entries describe patients' voices."""
        folder = self.folder / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def entries(self, name: str) -> list[Path]:
        """Lists our files in a subfolder. They are known by name, as it may hold others too."""
        found = (self.folder / name).rglob("*")
        return [file for file in found if _ENTRY.fullmatch(file.name)]

    def remove(self, *names: str) -> None:
        """Deletes the entries of the named subfolders."""
        for name in names:
            for file in self.entries(name):
                file.unlink(missing_ok=True)
            for folder in [*(self.folder / name).glob("*/"), self.folder / name]:
                with suppress(OSError):
                    folder.rmdir()

    def remove_retired(self) -> None:
        """Deletes the decoded recordings that an earlier release left."""
        if (self.folder / _RETIRED[0]).is_dir():
            self.remove(*_RETIRED)

    def prune(self) -> None:
        """Removes the features of the front ends that were used longest ago, down to the limit."""
        entries = []
        for file in self.entries("features-v2"):
            with suppress(FileNotFoundError):  # another job is pruning too
                entries.append((file.parent.stat().st_mtime, file, file.stat().st_size))
        excess = sum(size for *_, size in entries) - self.limit_gb * 1e9
        for _, file, size in sorted(entries) if excess > 0 else []:
            if excess > 0 and not file.name.startswith("."):
                file.unlink(missing_ok=True)
                excess -= size


def read_arrays(file: Path) -> list[np.ndarray]:
    """Returns an entry's arrays, or none if it is missing or damaged."""
    stream, arrays = io.BytesIO(content := _read(file) or b""), []
    while stream.tell() < len(content):
        arrays.append(np.load(stream))
    return arrays


def write_arrays(file: Path, arrays: list[np.ndarray]) -> None:
    """Stores arrays as one entry."""
    content = io.BytesIO()
    for array in arrays:
        np.save(content, np.ascontiguousarray(array))
    _write(file, content.getvalue())


def read_record(file: Path) -> dict[str, Any] | None:
    """Returns a JSON entry, or None if it is missing or damaged."""
    content = _read(file)
    return None if content is None else json.loads(content)


def write_record(file: Path, record: dict[str, Any]) -> None:
    """Stores a JSON entry."""
    _write(file, json.dumps(record).encode())


def _read(file: Path) -> bytes | None:
    try:
        stored = file.read_bytes()
    except FileNotFoundError:
        return None
    content = stored[:-4]
    return content if content and stored[-4:] == _checksum(file, content) else None


def _write(file: Path, content: bytes) -> None:
    with atomic_file(file) as scratch:
        scratch.write_bytes(content + _checksum(file, content))


def _checksum(file: Path, content: bytes) -> bytes:
    # With the name, so that an entry under another's name is damaged too.
    return zlib.crc32(content, zlib.crc32(file.name.encode())).to_bytes(4, "little")
