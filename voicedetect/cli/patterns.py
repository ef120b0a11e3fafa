"""Expands `*`, `?` and `[...]` in paths, which the shells of Windows leave to the program."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from voicedetect.errors import require


def expand(pattern: Path) -> list[Path]:
    """The paths that match, in order, or the pattern itself if none does.

    A file or folder that exists is taken as typed, whatever characters its name has.
    """
    folder = next((path for path in (pattern, *pattern.parents) if os.path.lexists(path)), pattern)
    if folder == pattern:
        return [pattern]
    found = glob.glob(str(pattern.relative_to(folder)), root_dir=folder)
    return [folder / name for name in sorted(found)] or [pattern]


def one_checkpoint(patterns: Sequence[str]) -> Path:
    """The checkpoint that `patterns` name. It is an error if they name several."""
    files = [file for pattern in patterns for file in expand(Path(pattern).expanduser())]
    names = "".join(f"\n  {file}" for file in files)
    require(
        len(files) == 1,
        f"This command takes one checkpoint, but {len(files)} match. Name one of them:{names}",
    )
    return files[0]
