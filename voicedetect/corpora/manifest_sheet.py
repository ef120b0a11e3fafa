"""Finds a manifest's tab and columns, and says what it used and what it ignored."""

from collections.abc import Callable
from pathlib import Path
from typing import IO

from voicedetect.corpora import cells, selections
from voicedetect.corpora.audio_columns import check_audio_columns
from voicedetect.corpora.base import ASKED
from voicedetect.corpora.extra_rows import drop_extra_rows
from voicedetect.corpora.headers import COLUMNS, Headers, listed, resembling, setting, several
from voicedetect.corpora.paths import names_audio
from voicedetect.corpora.sheets import HEADER_WITHIN, Sheet, Tab, collect, plain, read_tabs
from voicedetect.errors import UserError, require


class NoManifest(UserError):
    """The file has no column of paths."""


def _may_be_a_time(cell: str) -> bool:
    """A time in a form that we cannot read must stop the run, and not be ignored."""
    is_timed = any(map(str.isdigit, cell)) and not cells.DATE_LIKE.search(cell)
    return is_timed or selections.seconds(cell) is not None


# Their names have other uses, so they count only if a cell reads as one.
_FITS: dict[str, Callable[[str], object]] = {
    "split": lambda cell: cells.word_of(cell) in selections.SIDES,
    "start": _may_be_a_time,
    "end": _may_be_a_time,
    "channel": selections.channel_number,
}


def find_sheet(
    path: Path, stream: IO[bytes], headers: Headers, wanted_tab: str | None
) -> tuple[Sheet, list[str]]:
    """The sheet, and notes on the tabs and rows that were ignored."""
    tabs = every = read_tabs(path, stream, lambda header: _score(headers, header))
    names = [tab.name for tab in every]
    if wanted_tab is not None:
        require(any(names), f"{path} has no tabs. Remove data.tab.")
        tabs = [tab for tab in every if tab.name == wanted_tab]
        tabs = tabs or [tab for tab in every if plain(tab.name) == plain(wanted_tab)]
        require(len(tabs) == 1, f"{path} has no tab {wanted_tab!r}. It has {listed(names)}.")
    if not tabs:
        raise NoManifest(f"{path} has no header row. Add one, such as path,speaker,label.")
    tab = max(tabs, key=lambda tab: _score(headers, tab.header))
    if rivals := [t.name for t in tabs if t is not tab and _lists_recordings(t, headers)]:
        raise UserError(
            f"{path} lists recordings in several tabs: {listed([tab.name, *rivals])}. Join them "
            f'in one, or choose one, as in data.tab="{tab.name}".'
        )
    if _score(headers, tab.header) < 2 and any(map(names_audio, tab.header)):
        require(
            headers.candidates("path", tab.header),
            f"{tab.source} has no header row: it starts with a recording. Add a first row that "
            "names the columns, such as path,speaker,label.",
        )
    positions = headers.positions(tab.source, tab.header)
    for ours in headers.needed:
        require(
            ours != ASKED or ours in positions,
            f"{tab.source} has no column {headers.asked!r}, which target.column asks for. It has "
            f"{listed(tab.header, 30)}.",
        )
        if ours not in positions:
            similar = resembling(ours, tab.header)
            raise (UserError if _lists_recordings(tab, headers) else NoManifest)(
                f"{tab.source} has no header row with a column named {ours}. Add or rename it, or "
                f"name it, as in {setting(ours, (similar or ['HEADER'])[0])}."
                + (f" It may be {listed(similar)}." if len(similar) > 1 else "")
            )
    sheet = collect(tab, positions)
    notes = drop_extra_rows(sheet)
    require(len(sheet), f"{tab.source} has a header but no rows.")
    _settle(sheet, headers)
    check_audio_columns(sheet, headers)
    if others := [name for name in names if name != tab.name]:
        notes.append(f"Ignored tabs: {listed(others)}.")
    return sheet, notes


def check_one_label(sheet: Sheet, headers: Headers, words: dict[str, str]) -> None:
    """Stops at a second column of labels, such as another rater's, that disagrees."""
    if "label" in headers.chosen:
        return
    ours = [words.get(cells.word_of(cell)) for cell in sheet.columns["label"]]
    for name, column in sheet.unused.items():
        theirs = [words.get(cells.word_of(cell)) for cell in column]
        is_label = any(word in plain(name) for word in COLUMNS["label"])
        if is_label and any(a and b and a != b for a, b in zip(ours, theirs, strict=True)):
            raise several(sheet.source, "label", [sheet.headers["label"], name])


def column_notes(sheet: Sheet, headers: Headers) -> list[str]:
    used = [
        ours if plain(name) == ours else f"{ours.replace(ASKED, 'the target')} from {name!r}"
        for ours, name in sheet.headers.items()
    ]
    notes = [f"Read {sheet.source}, with the columns {', '.join(used)}."]
    if unused := list(sheet.unused):
        notes.append(f"Ignored columns: {listed(unused, 20)}.")
    for ours in ("speaker", "sex", "age", "date", "site", "fold", "split"):
        if ours not in {*sheet.columns, *headers.chosen} and (similar := resembling(ours, unused)):
            notes.append(f"If {similar[0]!r} is the {ours}, set {setting(ours, similar[0])}.")
    for name, column in sheet.unused.items():
        sides = {selections.SIDES.get(cells.word_of(cell)) for cell in column}
        if sides == {"train", "test"} and name not in resembling("split", unused):
            notes.append(f"If {name!r} is the split, set {setting('split', name)}.")
    return notes


def _score(headers: Headers, header: list[str]) -> int:
    """2 for a manifest's header row."""
    return sum(bool(headers.candidates(ours, header)) for ours in (*headers.needed, "speaker")[:2])


def _lists_recordings(tab: Tab, headers: Headers) -> bool:
    if _score(headers, tab.header) == 2:
        return any(cell.strip() for _, row in tab.rows for cell in row)
    rows = [tab.header, *(row for _, row in tab.rows[:HEADER_WITHIN])]
    return any(names_audio(cell) for row in rows for cell in row)


def _settle(sheet: Sheet, headers: Headers) -> None:
    """Sets aside the columns that only share a name with ours."""
    for ours in (*_FITS, "fold", "task", "visit", "rater"):
        filled = [cell for cell in sheet.columns.get(ours, []) if not cells.is_unknown(cell)]
        is_meant = ours in headers.chosen or plain(sheet.headers.get(ours, "")) == "split"
        if not filled or not (is_meant or any(map(_FITS.get(ours, bool), filled))):
            sheet.set_aside(ours)
    # Without an end, an onset is more likely that of an illness.
    is_onset = plain(sheet.headers.get("start", "")).startswith("onset")
    if is_onset and "end" not in sheet.columns and "start" not in headers.chosen:
        sheet.set_aside("start")
    # An offset ends what an onset begins, but without one it says where a duration begins.
    is_offset = plain(sheet.headers.get("end", "")).startswith("offset")
    if is_offset and "start" not in sheet.columns and "end" not in headers.chosen:
        name = sheet.headers["end"]
        require(
            "duration" in sheet.columns,
            f"{sheet.source}: {name!r} may be where a stretch starts or ends. Set "
            f"{setting('start', name)}, {setting('end', name)} or data.columns.end=false.",
        )
        sheet.columns["start"], sheet.headers["start"] = (
            sheet.columns.pop("end"),
            sheet.headers.pop("end"),
        )
    if "end" in sheet.columns or not ("start" in sheet.columns or "duration" in headers.chosen):
        sheet.set_aside("duration")
    if {"fold", "split"} <= sheet.columns.keys():
        unasked = {"fold", "split"} - headers.chosen.keys()
        require(
            len(unasked) == 1,
            f"{sheet.source} has both folds and a split. Set data.columns.split=false to use the "
            "folds, or data.columns.fold=false to use the split.",
        )
        sheet.set_aside(unasked.pop())
