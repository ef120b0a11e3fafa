"""Finding files in folders."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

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
    audio: list[Path]
    passed_over: dict[str, list[Path]]  # by reason

    def notes(self) -> list[str]:
        return [
            f"Passed over as {reason}: {some_of([p.name for p in paths], 3)} ({len(paths)} in all)."
            for reason, paths in self.passed_over.items()
        ]


def scan(root: Path) -> Scan:
    """The recordings under a folder, and everything else."""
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
    """Every file at any depth, through links, without the hidden ones that systems add."""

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
    return name.startswith((".", "~$")) or name == "__MACOSX"
