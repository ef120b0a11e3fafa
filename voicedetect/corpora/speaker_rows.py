"""Tables that give a speaker's or a visit's facts once, as REDCap exports them."""

from collections import defaultdict
from collections.abc import Iterator

from voicedetect.corpora.base import ASKED
from voicedetect.corpora.cells import without_time, word_of
from voicedetect.corpora.sheets import Sheet
from voicedetect.errors import some_of

_OF_A_SPEAKER = ("sex", "site", "fold", "split")
_OF_A_VISIT = (ASKED, "label", "age", "diagnosis", "date")


def spread_facts(sheet: Sheet, key: str) -> list[str]:
    """Fills the empty cells of recordings that lack the column `key`, and returns notes.

    What may change, such as a label, is taken only from the same visit. A speaker's rows without
    a path are then dropped.
    """
    paths, labels = sheet.columns["path"], sheet.columns[key]
    rows_of = defaultdict(list)
    for row, speaker in enumerate(sheet.columns.get("speaker", [])):
        rows_of[speaker].append(row)
    rows_of.pop("", None)
    is_bare = [bool(path and not label) for path, label in zip(paths, labels, strict=True)]
    if not any(is_bare):  # then a row without a path is a slip
        return []
    visits = [v for rows in rows_of.values() for v in _visits(sheet, rows, key)]
    # Where recordings have values of their own, an empty cell means that this one has none.
    is_per_recording = any(sum(bool(paths[r] and labels[r]) for r in rows) > 1 for rows in visits)
    naming = [sheet.columns[ours] for ours in ("date", "visit") if ours in sheet.columns]

    def is_source(row: int, ours: str) -> bool:
        if not paths[row]:
            return True
        if ours == key and is_per_recording:
            return False
        if ours == ASKED:
            return any(column[row] for column in naming)
        return ours != "date" and not is_bare[row]

    for facts, groups in ((_OF_A_SPEAKER, list(rows_of.values())), (_OF_A_VISIT, visits)):
        for ours in (fact for fact in facts if fact in sheet.columns):
            for rows in groups:
                sources = [r for r in rows if sheet.columns[ours][r] and is_source(r, ours)]
                _fill(sheet, ours, sources, [row for row in rows if is_bare[row]], key)
    unrecorded = [speaker for speaker, rows in rows_of.items() if not any(paths[r] for r in rows)]
    dropped = {row for rows in rows_of.values() for row in rows if not paths[row]}
    filled = sum(bare and bool(label) for bare, label in zip(is_bare, labels, strict=True))
    sheet.keep([row for row in range(len(sheet)) if row not in dropped])
    notes = []
    if filled:
        notes.append(f"{filled} recording(s) took their facts from other rows of their speaker.")
    if unrecorded:
        notes.append(f"{len(unrecorded)} speaker(s) have no recording: {some_of(unrecorded)}.")
    return notes


def _fill(sheet: Sheet, ours: str, sources: list[int], rows: list[int], key: str) -> None:
    column = sheet.columns[ours]
    values = {word_of(column[row]): column[row] for row in sources}
    empty = [row for row in rows if not column[row]]
    if len(values) == 1:
        for row in empty:
            column[row] = column[sources[0]]
    elif values and empty and ours in ("sex", key) and ours != ASKED:
        raise sheet.complain(
            empty[0],
            f"no {ours}, and speaker {sheet.columns['speaker'][empty[0]]!r} has several elsewhere: "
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
        and any(paths[row] for name, own in groups.items() if name for row in own)
    )
    for own in groups.values() if is_apart or len(groups.keys() - {""}) > 1 else [rows]:
        yield from _visits(sheet, own, key, by[1:])
