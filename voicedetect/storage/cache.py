"""A folder of results that can be computed again, shared safely between processes."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from voicedetect.storage.atomic import atomic_file


class Cache:
    """Entries are named by a digest of all that they depend on. A damaged entry is a miss."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder or user_cache_path("voicedetect")).expanduser().absolute()

    def subfolder(self, name: str) -> Path:
        """A subfolder that only its owner can read, as entries hold patients' voices."""
        folder = self.folder / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder


def read_array(file: Path) -> np.ndarray | None:
    try:
        return np.load(file)
    except (FileNotFoundError, ValueError, EOFError):
        return None


def write_array(file: Path, array: np.ndarray) -> None:
    array = np.ascontiguousarray(array)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    # Not np.save, which hides the cause of a failed write.
    with atomic_file(file) as scratch, scratch.open("wb") as stream:
        stream.write(header.getvalue())
        stream.write(array.data)


def read_record(file: Path) -> dict[str, Any] | None:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def write_record(file: Path, record: dict[str, Any]) -> None:
    with atomic_file(file) as scratch:
        scratch.write_text(json.dumps(record))
