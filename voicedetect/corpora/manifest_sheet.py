"""Finds a manifest's tab, columns and rows, and says what it used and what it ignored."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from voicedetect.corpora import cells
from voicedetect.corpora.base import ASKED
from voicedetect.corpora.cells import without_time, word_of
from voicedetect.corpora.headers import (
    AGE_UNITS,
    COLUMNS,
    TIME_UNITS,
    Headers,
    ambiguous_column,
    quoted,
    resembling,
    setting,
    words_in,
)
from voicedetect.corpora.manifest_checks import check_audio_columns
from voicedetect.corpora.manifest_paths import names_audio
from voicedetect.corpora.names import name_key
from voicedetect.corpora.sheets import HEADER_WITHIN, Sheet, Tab, collect, read_tabs
from voicedetect.errors import UserError, require, some_of


class NoManifest(UserError):
    """The file has no column of paths."""


def _may_be_a_time(cell: str) -> bool:
    """A time in a form that we cannot read must stop the run, and not be ignored."""
    is_timed = any(map(str.isdigit, cell)) and not cells.DATE_LIKE.search(cell)
    return is_timed or cells.seconds(cell) is not None


# Their names have other uses, so they count only if a cell reads as one.
_FITS: dict[str, Callable[[str], object]] = {
    "split": lambda cell: cells.word_of(cell) in cells.SIDES,
    "start": _may_be_a_time,
    "end": _may_be_a_time,
    "channel": cells.channel_number,
}


def find_sheet(
    path: Path, stream: IO[bytes], headers: Headers, wanted_tab: str | None
) -> tuple[Sheet, list[str]]:
    """Reads a manifest's sheet, and returns it with notes on the ignored tabs and rows."""
    tabs = every = read_tabs(path, stream, lambda header: _score(headers, header))
    names = [tab.name for tab in every]
    if wanted_tab is not None:
        wanted_tab = str(wanted_tab)  # YAML reads data.tab=2024 as a number
        require(any(names), f"{path} has no tabs. Remove data.tab.")
        tabs = [tab for tab in every if tab.name == wanted_tab]
        tabs = tabs or [tab for tab in every if name_key(tab.name) == name_key(wanted_tab)]
        require(len(tabs) == 1, f"{path} has no tab {wanted_tab!r}. It has {quoted(names)}.")
    if not tabs:
        raise NoManifest(f"{path} has no header row. Add one, such as path,speaker,label.")
    tab = max(tabs, key=lambda tab: _score(headers, tab.header))
    if rivals := [t.name for t in tabs if t is not tab and _lists_recordings(t, headers)]:
        raise UserError(
            f"{path} lists recordings in several tabs: {quoted([tab.name, *rivals])}. Join them "
            f'in one, or choose one, as in data.tab="{tab.name}".'
        )
    if _score(headers, tab.header) < 2 and any(map(names_audio, tab.header)):
        require(
            headers.candidates("path", tab.header),
            f"{tab.source} has no header row: it starts with a recording. Add a first row that "
            "names the columns, such as path,speaker,label.",
        )
    positions = headers.positions(tab.source, tab.header)
    for role in headers.needed:
        require(
            role != ASKED or role in positions,
            f"{tab.source} has no column {headers.asked!r}, which target.column asks for. It has "
            f"{quoted(tab.header, 30)}.",
        )
        if role not in positions:
            similar = resembling(role, tab.header)
            raise (UserError if _lists_recordings(tab, headers) else NoManifest)(
                f"{tab.source} has no header row with a column named {role}. Add or rename it, or "
                f"name it, as in {setting(role, (similar or ['HEADER'])[0])}."
                + (f" It may be {quoted(similar)}." if len(similar) > 1 else "")
            )
    sheet = collect(tab, positions)
    notes = drop_extra_rows(sheet)
    require(len(sheet), f"{tab.source} has a header but no rows.")
    _set_aside_lookalikes(sheet, headers)
    check_audio_columns(sheet, headers)
    if others := [name for name in names if name != tab.name]:
        notes.append(f"Ignored tabs: {quoted(others)}.")
    return sheet, notes


def check_one_label(sheet: Sheet, headers: Headers, words: dict[str, str]) -> None:
    """Stops at a second column of labels, such as another rater's, that disagrees."""
    if "label" in headers.chosen:
        return
    labels = [words.get(cells.word_of(cell)) for cell in sheet.columns["label"]]
    for name, column in sheet.unused.items():
        others = [words.get(cells.word_of(cell)) for cell in column]
        is_label = any(word in name_key(name) for word in COLUMNS["label"])
        if is_label and any(a and b and a != b for a, b in zip(labels, others, strict=True)):
            raise ambiguous_column(sheet.source, "label", [sheet.headers["label"], name])


def column_notes(sheet: Sheet, headers: Headers) -> list[str]:
    """Returns notes on which columns were used, and on unused ones that may matter."""
    used = [
        role if name_key(name) == role else f"{role.replace(ASKED, 'the target')} from {name!r}"
        for role, name in sheet.headers.items()
    ]
    notes = [f"Read {sheet.source}, with the columns {', '.join(used)}."]
    unused = list(sheet.unused)
    for role in ("speaker", "sex", "age", "date", "site", "fold", "split"):
        if role not in {*sheet.columns, *headers.chosen} and (similar := resembling(role, unused)):
            notes.append(f"If {similar[0]!r} is the {role}, set {setting(role, similar[0])}.")
    for name, column in sheet.unused.items():
        sides = {cells.SIDES.get(cells.word_of(cell)) for cell in column}
        if sides == {"train", "test"} and name not in resembling("split", unused):
            notes.append(f"If {name!r} is the split, set {setting('split', name)}.")
    return notes


def _score(headers: Headers, header: list[str]) -> int:
    """Counts the essential columns in a row. A manifest's header row has 2."""
    return sum(bool(headers.candidates(role, header)) for role in (*headers.needed, "speaker")[:2])


def _lists_recordings(tab: Tab, headers: Headers) -> bool:
    if _score(headers, tab.header) == 2:
        return any(cell.strip() for _, row in tab.rows for cell in row)
    rows = [tab.header, *(row for _, row in tab.rows[:HEADER_WITHIN])]
    return any(names_audio(cell) for row in rows for cell in row)


def _set_aside_lookalikes(sheet: Sheet, headers: Headers) -> None:
    """Sets aside the columns that only share a name with ours."""
    for role in (*_FITS, "fold", "task", "visit", "rater"):
        filled = [cell for cell in sheet.columns.get(role, []) if not cells.is_unknown(cell)]
        is_meant = role in headers.chosen or name_key(sheet.headers.get(role, "")) == "split"
        if not filled or not (is_meant or any(map(_FITS.get(role, bool), filled))):
            sheet.set_aside(role)
    # Without an end, an onset is more likely that of an illness.
    is_onset = name_key(sheet.headers.get("start", "")).startswith("onset")
    if is_onset and "end" not in sheet.columns and "start" not in headers.chosen:
        sheet.set_aside("start")
    # An offset ends what an onset begins, but without one it says where a duration begins.
    is_offset = name_key(sheet.headers.get("end", "")).startswith("offset")
    if is_offset and "start" not in sheet.columns and "end" not in headers.chosen:
        name = sheet.headers["end"]
        require(
            "duration" in sheet.columns,
            f"{sheet.source}: {name!r} may be where a stretch starts or ends. Set "
            f"{setting('start', name)}, {setting('end', name)} or data.columns.end=false.",
        )
        sheet.columns["start"] = sheet.columns.pop("end")
        sheet.headers["start"] = sheet.headers.pop("end")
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


# Rows that list no recording: units under the header, and totals.
_UNITS_OF = {"age": AGE_UNITS, "start": TIME_UNITS, "end": TIME_UNITS, "duration": TIME_UNITS}
_UNIT = re.compile(
    r"[(\[].*[)\]]|[01]\s*(-|\u2013|\.\.|to|bis)\s*\d+|[mfw]\s*/\s*[mfw].*|.*(yy|jj).*|"
    r"units?|einheit|years?|k?hz|db|mm|ms|%|points|punkte|score|text|[-\u2013\u2014]",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"(grand|sub)?tota(l|ls|le|les|al|ux)|sum|summe|suma|somme|gesamt\w*|insgesamt|ergebnis|count|"
    r"anzahl|n|mean|average|avg|mittelwert|durchschnitt|media|promedio|moyenne|gemiddelde|median|"
    r"sd|std|stdev|min|minimum|max|maximum|razem|toplam|итого|合计|合計"
)


def drop_extra_rows(sheet: Sheet) -> list[str]:
    """Removes the rows of units and totals, and returns notes. Units go into the headers."""
    paths = sheet.columns["path"]
    speakers = sheet.column("speaker")
    others = [row for row, path in enumerate(paths) if not names_audio(path)]
    recorded = {speakers[row] for row in set(range(len(sheet))) - set(others)} - {""}
    # A row without a path may hold the details of a speaker called Max.
    others = [row for row in others if paths[row] or speakers[row] not in recorded]
    totals = [row for row in others if _is_total(sheet, row, speakers[row])]
    dropped, notes = set(totals), []
    if 0 in others and not re.search(r"\d", speakers[0]) and _has_units(sheet):
        for role in _UNITS_OF.keys() & sheet.columns.keys():
            if unit := sheet.columns[role][0].strip("()[]-\u2013\u2014"):
                sheet.headers[role] += f" ({unit})"
        dropped.add(0)
        notes.append(f"Row {sheet.lines[0]} was read as the columns' units.")
    if totals:
        notes.append(f"Ignored rows of totals: {some_of([sheet.lines[row] for row in totals])}.")
    if dropped:
        sheet.keep([row for row in range(len(sheet)) if row not in dropped])
    return notes


def _filled(sheet: Sheet, row: int) -> list[str]:
    return [
        column[row] for column in (*sheet.columns.values(), *sheet.unused.values()) if column[row]
    ]


def _is_number(cell: str) -> bool:
    return math.isfinite(cells.number_in(cell))


def _has_units(sheet: Sheet) -> bool:
    filled = _filled(sheet, 0)
    named = any(
        name_key(sheet.columns[role][0]) in " ".join(_UNITS_OF[role].values()).split()
        for role in _UNITS_OF.keys() & sheet.columns.keys()
    )
    return not any(map(_is_number, filled)) and (named or any(map(_UNIT.fullmatch, filled)))


def _is_total(sheet: Sheet, row: int, speaker: str) -> bool:
    path, filled = sheet.columns["path"][row], _filled(sheet, row)
    if re.search(r"[/\\]|\.[^\W\d]", path):  # a file of a kind that we do not know
        return False
    is_nameless = not (path or speaker)
    if is_nameless and row == len(sheet) - 1 and all(map(_is_number, filled)):
        return True
    titles = [path or speaker, *(column[row] for column in sheet.unused.values() if is_nameless)]
    if is_nameless:  # the title may stand in any column, but a label N means normal
        titles += [column[row] for column in sheet.columns.values() if len(column[row]) > 1]
    # A title starts with the word, as in "Total (n = 40)". "N12" and "N_01_a" are IDs.
    return any(
        _TOTAL.fullmatch(words[0]) and not re.fullmatch(r"[^\W\d]+(\d|[-_]\w)[-\w]*", title)
        for title in titles
        if (words := words_in(title))
    )


# Rows that give a speaker's or a visit's details once, as REDCap exports them.
_OF_A_SPEAKER = ("sex", "site", "fold", "split")
_OF_A_VISIT = (ASKED, "label", "age", "diagnosis", "date")


def fill_from_speaker_rows(sheet: Sheet, key: str) -> list[str]:
    """Fills the empty cells of recordings that lack the column `key`, and returns notes.

    What may change, such as a label, is taken only from the same visit. A speaker's rows without
    a path are then dropped.
    """
    paths, labels = sheet.columns["path"], sheet.columns[key]
    rows_of = sheet.rows_by_speaker()
    lacks_key = [bool(path and not label) for path, label in zip(paths, labels, strict=True)]
    if not any(lacks_key):  # then a row without a path is a mistake
        return []
    visits = [v for rows in rows_of.values() for v in _visits(sheet, rows, key)]
    # Where recordings have values of their own, an empty cell means that this one has none.
    is_per_recording = any(sum(bool(paths[r] and labels[r]) for r in rows) > 1 for rows in visits)
    naming = [sheet.columns[role] for role in ("date", "visit") if role in sheet.columns]

    def is_source(row: int, role: str) -> bool:
        if not paths[row]:
            return True
        if role == key and is_per_recording:
            return False
        if role == ASKED:
            return any(column[row] for column in naming)
        return role != "date" and not lacks_key[row]

    for roles, groups in ((_OF_A_SPEAKER, list(rows_of.values())), (_OF_A_VISIT, visits)):
        for role in (name for name in roles if name in sheet.columns):
            for rows in groups:
                sources = [r for r in rows if sheet.columns[role][r] and is_source(r, role)]
                _fill(sheet, role, sources, [row for row in rows if lacks_key[row]], key)
    unrecorded = [speaker for speaker, rows in rows_of.items() if not any(paths[r] for r in rows)]
    dropped = {row for rows in rows_of.values() for row in rows if not paths[row]}
    filled = sum(lacked and bool(label) for lacked, label in zip(lacks_key, labels, strict=True))
    sheet.keep([row for row in range(len(sheet)) if row not in dropped])
    notes = []
    if filled:
        notes.append(f"{filled} recording(s) took missing values from other rows of their speaker.")
    if unrecorded:
        notes.append(f"{len(unrecorded)} speaker(s) have no recording: {some_of(unrecorded)}.")
    return notes


def _fill(sheet: Sheet, role: str, sources: list[int], rows: list[int], key: str) -> None:
    column = sheet.columns[role]
    values = {word_of(column[row]): column[row] for row in sources}
    empty = [row for row in rows if not column[row]]
    if len(values) == 1:
        for row in empty:
            column[row] = column[sources[0]]
    elif values and empty and role in ("sex", key) and role != ASKED:
        raise sheet.row_error(
            empty[0],
            f"no {role}, and speaker {sheet.columns['speaker'][empty[0]]!r} has several elsewhere: "
            f"{some_of(list(values.values()))}. Fill it in.",
        )


def _visits(
    sheet: Sheet, rows: list[int], key: str, by: tuple[str, ...] = ("visit", "date", "age")
) -> Iterator[list[int]]:
    """Splits a speaker's rows wherever the columns `by` show more than one visit."""
    if not by or len(rows) == 1:
        yield rows
        return
    paths, column = sheet.columns["path"], sheet.columns.get(by[0])
    groups = defaultdict(list)
    for row in rows:
        groups[word_of(without_time(column[row])) if column else ""].append(row)
    unnamed = groups.get("", [])
    # The label of an undated recording says nothing about a dated one.
    is_apart = (
        by[0] != "age"
        and any(paths[row] and sheet.columns[key][row] for row in unnamed)
        and any(paths[row] for name, group in groups.items() if name for row in group)
    )
    for group in groups.values() if is_apart or len(groups.keys() - {""}) > 1 else [rows]:
        yield from _visits(sheet, group, key, by[1:])
