"""Tables that give a speaker's facts once, as REDCap exports them."""

from collections import defaultdict

from voicedetect.corpora.base import ASKED
from voicedetect.corpora.cells import word_of
from voicedetect.corpora.sheets import Sheet
from voicedetect.errors import some_of

_FACTS = ("label", "sex", "age", "diagnosis", "date", "site", "fold", "split")


def spread_facts(sheet: Sheet, key: str) -> list[str]:
    """Fills recordings' empty cells from their speaker's rows, and drops rows without a path.

    That is done for the rows that lack the column `key`.
    """
    paths, labels = sheet.columns["path"], sheet.columns[key]
    rows_of = defaultdict(list)
    for row, speaker in enumerate(sheet.columns.get("speaker", [])):
        rows_of[speaker].append(row)
    rows_of.pop("", None)
    is_bare = [bool(path and not label) for path, label in zip(paths, labels, strict=True)]
    if not any(is_bare):  # then a row without a path is a slip
        return []
    for speaker, rows in rows_of.items():
        if key == ASKED:
            _spread_within_visits(sheet, rows)
        for ours in (fact for fact in _FACTS if fact in sheet.columns):
            column = sheet.columns[ours]
            given = [row for row in rows if column[row]]
            # A recording's date and age are its own, and say nothing about the next visit's.
            shared = [r for r in given if not paths[r] or (ours != "date" and not is_bare[r])]
            values = {word_of(column[row]): column[row] for row in shared}
            empty = [row for row in rows if is_bare[row] and not column[row]]
            if len(values) == 1:
                for row in empty:
                    column[row] = column[shared[0]]
            elif values and empty and ours in ("sex", key):
                raise sheet.complain(
                    empty[0],
                    f"no {ours}, and speaker {speaker!r} has several elsewhere: "
                    f"{', '.join(values.values())}. Fill it in.",
                )
    unrecorded = [speaker for speaker, rows in rows_of.items() if not any(paths[r] for r in rows)]
    dropped = {row for rows in rows_of.values() for row in rows if not paths[row]}
    filled = sum(bare and bool(label) for bare, label in zip(is_bare, labels, strict=True))
    sheet.keep([row for row in range(len(sheet)) if row not in dropped])
    notes = [f"{filled} recording(s) took their facts from other rows of their speaker."]
    notes *= bool(filled)
    if unrecorded:
        notes.append(f"{len(unrecorded)} speaker(s) have no recording: {some_of(unrecorded)}.")
    return notes


def _spread_within_visits(sheet: Sheet, rows: list[int]) -> None:
    """A rating holds for one visit, so it never goes to a recording that may be of another."""
    asked, paths = sheet.columns[ASKED], sheet.columns["path"]
    naming = [sheet.columns[ours] for ours in ("date", "visit") if ours in sheet.columns]
    visits = {row: tuple(column[row] for column in naming) for row in rows}
    is_only_visit = len({visits[row] for row in rows if paths[row]}) == 1
    given = defaultdict(set)
    for row in (row for row in rows if asked[row] and (any(visits[row]) or not paths[row])):
        given[visits[row] if any(visits[row]) else None].add(asked[row])
    for row in (row for row in rows if not asked[row]):
        values = given.get(visits[row]) or (given[None] if is_only_visit else ())
        if len(values) == 1:
            (asked[row],) = values
