"""Rows of a manifest that list no recording: units under the header, and totals."""

import math
import re

from voicedetect.corpora import cells
from voicedetect.corpora.headers import AGE_UNITS, TIME_UNITS, words_in
from voicedetect.corpora.paths import names_audio
from voicedetect.corpora.sheets import Sheet, plain
from voicedetect.errors import some_of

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
    """Removes those rows from the sheet, and returns notes. The units go into the headers."""
    paths = sheet.columns["path"]
    speakers = sheet.columns.get("speaker", [""] * len(sheet))
    others = [row for row, path in enumerate(paths) if not names_audio(path)]
    recorded = {speakers[row] for row in set(range(len(sheet))) - set(others)} - {""}
    # A row without a path may hold the facts of a speaker called Max.
    others = [row for row in others if paths[row] or speakers[row] not in recorded]
    totals = [row for row in others if _is_total(sheet, row, speakers[row])]
    dropped, notes = set(totals), []
    if 0 in others and not re.search(r"\d", speakers[0]) and _has_units(sheet):
        for ours in _UNITS_OF.keys() & sheet.columns.keys():
            if unit := sheet.columns[ours][0].strip("()[]-\u2013\u2014"):
                sheet.headers[ours] += f" ({unit})"
        dropped.add(0)
        notes.append(f"Row {sheet.lines[0]} was read as the columns' units.")
    if totals:
        notes.append(f"Ignored rows of totals: {some_of([sheet.lines[row] for row in totals])}.")
    if dropped:
        sheet.keep([row for row in range(len(sheet)) if row not in dropped])
    return notes


def _filled(sheet: Sheet, row: int) -> list[str]:
    return [own[row] for own in (*sheet.columns.values(), *sheet.unused.values()) if own[row]]


def _is_number(cell: str) -> bool:
    return math.isfinite(cells.number_in(cell))


def _has_units(sheet: Sheet) -> bool:
    filled = _filled(sheet, 0)
    named = any(
        plain(sheet.columns[ours][0]) in " ".join(_UNITS_OF[ours].values()).split()
        for ours in _UNITS_OF.keys() & sheet.columns.keys()
    )
    return not any(map(_is_number, filled)) and (named or any(map(_UNIT.fullmatch, filled)))


def _is_total(sheet: Sheet, row: int, speaker: str) -> bool:
    path, filled = sheet.columns["path"][row], _filled(sheet, row)
    if re.search(r"[/\\]|\.[^\W\d]", path):  # a file of a kind that we do not know
        return False
    is_nameless = not (path or speaker)
    if is_nameless and row == len(sheet) - 1 and all(map(_is_number, filled)):
        return True
    titles = [path or speaker, *(own[row] for own in sheet.unused.values() if is_nameless)]
    if is_nameless:  # the title may stand in any column, but a label N means normal
        titles += [own[row] for own in sheet.columns.values() if len(own[row]) > 1]
    # A title starts with the word, as in "Total (n = 40)". "N12" and "N_01_a" are IDs.
    return any(
        _TOTAL.fullmatch(words[0]) and not re.fullmatch(r"[^\W\d]+(\d|[-_]\w)[-\w]*", title)
        for title in titles
        if (words := words_in(title))
    )
