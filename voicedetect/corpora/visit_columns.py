"""Finds what tells a speaker's visits apart in the parts of a manifest that were not read."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

from voicedetect.corpora import cells
from voicedetect.corpora.base import ASKED
from voicedetect.corpora.headers import Headers, setting, words_in
from voicedetect.corpora.selections import recording_keys
from voicedetect.corpora.sheets import Sheet, plain
from voicedetect.errors import UserError

_OCCASION = re.compile(
    r"(pre|prae|pra|post)(op\w*|t\w*(ment|py|pie|est)|tx|surg\w*|interv\w*)?|before|after|"
    r"baseline|follow(up)?|vor(her)?|nach(her)?|antes|despues|depois|avant|apres|prima|dopo|voor|"
    r"przed|morning|afternoon|evening|morgens|abends|术前|术后|術前|術後|до|после|"
    r"efter|ennen|jalkeen|once|sonra|oncesi|sonrası|intake|admission|discharge|fu"
)
# Such as "week 6", "6 Monate" or "2nd visit".
_SPAN = (
    r"(days?|weeks?|wks?|months?|years?|tage?|wochen?|monate?|jahre?|semanas?|mes(es|e|i)?|"
    r"semaines?|mois|visit[ae]?|session)"
)
_COUNTED = re.compile(
    rf"{_SPAN} \d{{1,3}}\b.*|(\d{{1,3}}( st| nd| rd| th)?|first|second) {_SPAN}\b.*"
)
# These name a visit only as the whole header: "Date of assessment" and "Phonation time" do not.
_VISIT_NOUN = re.compile(
    r"(study)?(day|year|jahr|appointment|encounter|assessment|followup|besuch|kontrolle|"
    r"untersuchung|consulta|consultation|seance|bezoek|besok|wizyta)(id|no|nr|number)?"
)
_REMARK_HEADER = re.compile(r"note|comment|remark|bemerkung|kommentar|notiz|observa|prompt|^text")
_VISIT_HEADER = re.compile(r"visit|session|sesion|sitzung|week|month|occasion|zeitpunkt|timepoint")
_VISIT_WORD = re.compile(
    r"phase|fase|stage|etapa|period[eo]?|condition|momento?|timing|wave|tp|treatment|therapy|"
    r"date|datum|fecha"
)
_TIME_HEADER = re.compile(r"time|zeit|hora|heure|orario")
_TIME_OF_DAY = re.compile(r"(?<![\d:])(\d{1,2}):(\d\d)(?::[\d.]+)?\s*([ap]m)?", re.IGNORECASE)
_LONGEST_VISIT_HOURS = 2
_MOST_WORDS = 4  # a longer cell is a remark


def check_visits_are_named(sheet: Sheet, headers: Headers) -> None:
    """Stops where recordings that would count as one visit seem to come from several."""
    if "visit" in headers.chosen or headers.chosen.get("date") is False:
        return
    if not (visits := _visits(sheet)):
        return
    for name, column in sheet.unused.items():
        is_age = Headers(None).candidates("age", [name])  # which may be in months
        if not is_age and (ours := _meaning(name, column, visits)):
            way_out = f"Add {setting(ours, name)}, or data.columns.{ours}=false if it does not."
            if ours in sheet.columns:
                way_out = (
                    f"Join it with {sheet.headers[ours]!r} in one column, or add "
                    f"{setting('visit', sheet.headers.get('visit', 'false'))} if it does not."
                )
            raise UserError(
                f"{sheet.source}: {name!r} may tell a speaker's visits apart. {way_out}"
            )
    for rows in visits if "date" in sheet.columns else []:
        if _are_hours_apart(sheet.columns["date"], rows):
            raise sheet.complain(
                rows[-1],
                "this speaker has recordings that are hours apart on one day. Name their visits "
                "in a visit column, or add data.columns.visit=false if they are one visit.",
            )


def _visits(sheet: Sheet) -> list[list[int]]:
    """Returns a row for each recording, for the visits that have several recordings."""
    empty = [""] * len(sheet)
    dates, names, labels = (sheet.columns.get(ours, empty) for ours in ("date", "visit", "label"))
    visits: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    speakers = sheet.columns.get("speaker", [])
    for row, (speaker, recording) in enumerate(zip(speakers, recording_keys(sheet), strict=False)):
        occasion, label = (cells.without_time(dates[row]), names[row]), labels[row]
        if ASKED in sheet.columns:
            label = "" if any(occasion) else sheet.columns[ASKED][row]
        visits[speaker, occasion, label.casefold()].setdefault(recording, row)
    return [list(rows.values()) for rows in visits.values() if len(rows) > 1]


def _meaning(name: str, column: list[str], visits: list[list[int]]) -> str:
    """Returns "date" or "visit" if the column seems to be that and varies within a visit."""
    is_measured = all(re.fullmatch(r"(\d+[.,]\d+)?", cell) for cell in column)  # "Period (ms)"
    is_named_so = (
        _VISIT_HEADER.search(plain(name))
        or _VISIT_NOUN.fullmatch(plain(name))
        or (any(map(_VISIT_WORD.fullmatch, words_in(name))) and not is_measured)
        or (plain(name) in ("time", "zeit", "tag") and all(re.fullmatch(r"\d?", c) for c in column))
    )
    is_remark = bool(_REMARK_HEADER.search(plain(name)))
    for rows in visits:
        if len(found := {column[row].casefold() for row in rows}) == 1:
            continue
        if dates := {date[0] for cell in found if (date := cells.DATE_LIKE.search(cell))}:
            if len(dates) > 1:
                return "date"
        elif (
            (is_named_so and len(found - {""}) > 1)
            or any(_names_an_occasion(cell, is_remark) for cell in found)
            or any(pair <= found for pair in ({"on", "off"}, {"am", "pm"}))
            or sum(bool(_COUNTED.fullmatch(" ".join(words_in(cell)))) for cell in found) > 1
            or all(re.fullmatch(r"(t|tp|v)\s?\d", cell) for cell in found)
        ):
            return "visit"
        if (dates or _TIME_HEADER.search(plain(name))) and _are_hours_apart(column, rows):
            return "visit"
    return ""


def _names_an_occasion(cell: str, is_remark: bool) -> bool:
    """A remark must begin with it: "after therapy" counts, and "repeated after cough" does not."""
    words = words_in(cell)
    if len(words) > _MOST_WORDS:
        return False
    if is_remark and not _COUNTED.fullmatch(" ".join(words)):
        words = words[:1]
    return any(map(_OCCASION.fullmatch, words))


def _are_hours_apart(column: Sequence[str], rows: list[int]) -> bool:
    hours = []
    for found in filter(None, (_TIME_OF_DAY.search(column[row]) for row in rows)):
        hour = int(found[1])
        if found[3]:
            hour = hour % 12 + (12 if found[3].lower() == "pm" else 0)
        hours.append(hour + int(found[2]) / 60)
    return bool(hours) and max(hours) - min(hours) > _LONGEST_VISIT_HOURS
