"""Finding files in folders."""

import os
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = frozenset(
    {".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".aif", ".aiff", ".aifc", ".nsp"}
    | {".mp4", ".webm", ".mka", ".oga", ".caf", ".w64"}
)


def audio_files(root: Path) -> list[Path]:
    return [file for file in files_under(root) if file.suffix.lower() in SUFFIXES]


def files_under(root: Path) -> Iterator[Path]:
    """Every file at any depth, through links, without the hidden ones that systems add."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not is_hidden(name))
        yield from (Path(folder, name) for name in sorted(names) if not is_hidden(name))


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"
