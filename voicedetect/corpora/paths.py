"""Finds the file that a manifest's cell means, when it was typed on another system."""

import os
import unicodedata
from pathlib import Path, PureWindowsPath


class Locator:
    def __init__(self, base: Path) -> None:
        self.base = base
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def __call__(self, cell: str) -> Path:
        """The file, or the path as written if there is none, to be reported as missing."""
        literal = self.base / os.path.expanduser(cell)
        if os.path.isfile(literal):
            return literal.parent.resolve() / literal.name
        written = PureWindowsPath(cell)
        # Of another computer's absolute path, only a tail can lie beside the manifest.
        tails = range(1, len(written.parts)) if written.drive else [0]
        for start in tails:
            if found := self._follow(written.parts[start:]):
                return found.parent.resolve() / found.name
        return literal

    def _follow(self, parts: tuple[str, ...]) -> Path | None:
        """Follows names as Windows and macOS would, whatever their case or Unicode form."""
        here = self.base
        for part in parts:
            names = [part] if part == ".." else self._listing(here).get(_folded(part), [])
            if part not in names and len(names) != 1:
                return None
            here /= part if part in names else names[0]
        return here if here.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for name in os.listdir(folder) if folder.is_dir() else []:
                listing.setdefault(_folded(name), []).append(name)
        return self._listings[folder]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
