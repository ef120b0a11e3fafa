"""Finds the files that a manifest's cells mean, when they were typed on another system."""

import os
import unicodedata
from pathlib import Path, PureWindowsPath

from voicedetect.audio.files import SUFFIXES, split_fragment
from voicedetect.corpora.sheets import Sheet

Parts = tuple[str, ...]


def names_audio(cell: str) -> bool:
    """Says whether a cell ends as an audio file's name does, perhaps before a fragment."""
    names = (cell.strip(), cell.rpartition("#")[0])
    return any(os.path.splitext(name)[1].lower() in SUFFIXES for name in names)


def locate(sheet: Sheet, base: Path) -> tuple[list[Path], list[str]]:
    """Returns each row's file, or the path as written if none is found, and notes."""
    locator, cells = _Locator(base), sheet.columns["path"]
    found = {cell: locator(cell) for cell in dict.fromkeys(cells)}
    roots = {root: None for _, root in found.values() if root}
    meant: dict[Path, tuple[str, Parts]] = {}
    for cell, (file, root) in found.items():
        # Where other rows show which folder this one was, a shorter tail is another file.
        if any(root[:length] in roots for length in range(1, len(root))):
            found[cell] = base / cell, ()
            continue
        other, other_root = meant.setdefault(split_fragment(file)[0], (cell, root))
        if root != other_root:
            raise sheet.row_error(
                cells.index(cell),
                f"{cell} and {other} would both be {file}. Copy their folders beside the manifest, "
                "or write paths relative to it.",
            )
    moved = sum(bool(root) for _, root in found.values())
    notes = [f"{moved} path(s) from another computer were found by their ends under {base}."]
    return [found[cell][0] for cell in cells], notes if moved else []


class _Locator:
    def __init__(self, base: Path) -> None:
        self.base = base
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def __call__(self, cell: str) -> tuple[Path, Parts]:
        """The file, and the folders that were dropped from the front to find it."""
        as_written = self.base / os.path.expanduser(cell)
        literal, selection = split_fragment(as_written)
        fragment = selection.fragment()
        if os.path.isfile(literal):
            return literal.parent.resolve() / (literal.name + fragment), ()
        written = PureWindowsPath(cell if literal == as_written else cell.rpartition("#")[0])
        # Of another computer's absolute path, only a tail can lie beside the manifest.
        tails = [0]
        if written.drive or written.root or cell.startswith("~"):
            is_here = not written.drive and "\\" not in cell and os.path.isdir(literal.parent)
            tails = [] if is_here else list(range(1, len(written.parts)))
        for start in tails:
            if found := self._follow(written.parts[start:]):
                root = tuple(map(_folded, written.parts[:start]))
                return found.parent.resolve() / (found.name + fragment), root
        return as_written, ()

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
