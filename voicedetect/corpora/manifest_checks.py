"""Checks that stop at a manifest which would otherwise be misread without any error.

Each one raises a `UserError` that names the column or row, and the setting that settles the doubt.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import date

from voicedetect.corpora import cells
from voicedetect.corpora.base import ASKED
from voicedetect.corpora.cells import channel_number, recording_keys, seconds
from voicedetect.corpora.headers import Headers, setting, words_in
from voicedetect.corpora.names import name_key
from voicedetect.corpora.sheets import Sheet
from voicedetect.errors import UserError

# Ignored columns that may select a stretch or a channel of a file.
_SUFFIX = "(e?s?zeit|time|tijd|punkt|point|s|sec|ms|ing|ning|n|e)?"
_START = re.compile(
    "t?(start|begin|anfang|inicio|inizio|debut|comienzo|poczatek|borjan|alku|baslang[iı]c|zacatek|"
    f"начало|开始|開始|시작)(时间|時間)?{_SUFFIX}"
)
_END = re.compile(
    f"t?(end|stop|eind|slutt?|loppu|bitis|konec|конец|结束|終了|종료)(时间|時間)?{_SUFFIX}"
)
# A header with one of these words is about the patient or a measure, and not about the file.
_NO_TIME_IN_A_FILE = re.compile(
    r"age|alter|edad|years?|months?|weeks?|days?|jahre?|monate?|symptoms?|smoking|therapy|"
    r"therapie|treatment|vhi|hz|db|pitch"
)
_RANGE_HEADER = re.compile(r"segments?|interval|timestamps?|timecodes?|times?|excerpt|abschnitt")
# These have other uses, so they count only beside the other end of a stretch.
_MAYBE_START = re.compile(r"onset|from|von|desde|de|da|van|in|t0|t1|tmin|xmin")
_MAYBE_END = re.compile(
    r"offset|to|until|bis|hasta|a|tot|out|t1|t2|tmax|xmax|fi[nm]|fine|final|finish|koniec"
)
_PREPOSITIONS = {"from", "to", "von", "bis", "de", "da", "a", "van", "tot", "in", "out"}
_LENGTH = re.compile(r"len|length|lange|dur|duree|duracion|duracao|durata")
_TIME_WORD = re.compile(r"time|zeit|s|sec|seconds|ms|msec")
_CHANNEL = re.compile(r"channel|chan|ch|kanal|canal|canale|kanaal|track|spur")


def check_audio_columns(sheet: Sheet, headers: Headers) -> None:
    """Stops at an ignored column that would change which audio is used, if it were read."""
    if found := _stretch_columns(sheet, headers) or _channel_column(sheet, headers):
        raise UserError(
            f"{sheet.source}: {' and '.join(map(repr, found.values()))} may choose a part of each "
            f"file. Add {' '.join(setting(*pair) for pair in found.items())} if so, or "
            f"data.columns.{next(iter(found))}=false if not."
        )
    if "start" not in {*sheet.columns, *headers.chosen}:
        for name, column in sheet.unused.items():
            if _has_word(name, _RANGE_HEADER) and _are_ranges(column):
                raise UserError(
                    f"{sheet.source}: {name!r} may choose a part of each file. Split it into the "
                    "columns start and end if so, or add data.columns.start=false if not."
                )


def _are_ranges(column: list[str]) -> bool:
    """Such as 0.5-2.19, or 0:01 - 0:05."""
    pairs = [re.split(r"\s*[-\u2013]\s*", cell) for cell in column if cell]
    if not all(len(pair) == 2 for pair in pairs):
        return False
    return _precedes([pair[0] for pair in pairs], [pair[1] for pair in pairs])


def _stretch_columns(sheet: Sheet, headers: Headers) -> dict[str, str]:
    if False in (headers.chosen.get("start"), headers.chosen.get("end")):
        return {}
    has_start, has_end = "start" in sheet.columns, bool({"end", "duration"} & sheet.columns.keys())
    starts = [] if has_start else _time_columns(sheet, _START)
    ends = [] if has_end else _time_columns(sheet, _END) + _time_columns(sheet, _MAYBE_END)
    if starts:
        return {"start": starts[0]} | ({"end": ends[0]} if ends else {})
    if has_start:
        lengths = [] if has_end or "duration" in headers.chosen else _time_columns(sheet, _LENGTH)
        ends = [end for end in ends if _precedes(sheet.columns["start"], sheet.unused[end])]
        return {"end": ends[0]} if ends else {"duration": lengths[0]} if lengths else {}
    for start in _time_columns(sheet, _MAYBE_START):
        if _precedes(sheet.unused[start], sheet.columns.get("end", [])):
            return {"start": start}
        for end in ends:
            if _precedes(sheet.unused[start], sheet.unused[end]):
                return {"start": start, "end": end}
    lone = [end for end in ends if _has_word(end, _END) and _has_word(end, _TIME_WORD)]
    return {"end": lone[0]} if lone else {}


def _channel_column(sheet: Sheet, headers: Headers) -> dict[str, str]:
    if "channel" in {*sheet.columns, *headers.chosen}:
        return {}
    for name, column in sheet.unused.items():
        if _has_word(name, _CHANNEL) and not _has_word(name, re.compile("n|num|count")):
            numbers = {str(channel_number(cell)) for cell in set(column) if cell}
            if numbers and numbers <= set("012345678"):
                return {"channel": name}
    return {}


def _has_word(header: str, pattern: re.Pattern[str]) -> bool:
    """A preposition counts in "From (s)", but not in "Shimmer in dB"."""
    words = words_in(header)
    core = "".join(word for word in words if not _TIME_WORD.fullmatch(word))
    return any(map(pattern.fullmatch, [core, *(set(words) - _PREPOSITIONS)]))


def _time_columns(sheet: Sheet, pattern: re.Pattern[str]) -> list[str]:
    """Returns the ignored headers that fit the pattern and stand over times."""
    names = []
    for name in (name for name in sheet.unused if _has_word(name, pattern)):
        if _has_word(name, _NO_TIME_IN_A_FILE) or re.search(r"f0(?!\d)", name, re.IGNORECASE):
            continue
        filled = [cell for cell in set(sheet.unused[name]) if not cells.is_unknown(cell)]
        if 2 * sum(seconds(cell) is not None for cell in filled) > len(filled):
            names.append(name)
    return names


def _precedes(starts: list[str], ends: list[str]) -> bool:
    pairs = [(seconds(start), seconds(end)) for start, end in zip(starts, ends, strict=False)]
    in_order = [start < end for start, end in pairs if start is not None and end is not None]
    return bool(in_order) and sum(in_order) >= 0.9 * len(in_order)


# Ignored columns that may tell a speaker's visits apart.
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
        if not is_age and (role := _meaning(name, column, visits)):
            way_out = f"Add {setting(role, name)}, or data.columns.{role}=false if it does not."
            if role in sheet.columns:
                way_out = (
                    f"Join it with {sheet.headers[role]!r} in one column, or add "
                    f"{setting('visit', sheet.headers.get('visit', 'false'))} if it does not."
                )
            problem = f"{name!r} may tell a speaker's visits apart."
            raise UserError(f"{sheet.source}: {problem} {way_out}")
    for rows in visits if "date" in sheet.columns else []:
        if _are_hours_apart(sheet.columns["date"], rows):
            raise sheet.row_error(
                rows[-1],
                "this speaker has recordings that are hours apart on one day. Name their visits "
                "in a visit column, or add data.columns.visit=false if they are one visit.",
            )


def _visits(sheet: Sheet) -> list[list[int]]:
    """Returns a row for each recording, for the visits that have several recordings."""
    dates, names, labels = map(sheet.column, ("date", "visit", "label"))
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
        _VISIT_HEADER.search(name_key(name))
        or _VISIT_NOUN.fullmatch(name_key(name))
        or (any(map(_VISIT_WORD.fullmatch, words_in(name))) and not is_measured)
        or (
            name_key(name) in ("time", "zeit", "tag")
            and all(re.fullmatch(r"\d?", c) for c in column)
        )
    )
    is_remark = bool(_REMARK_HEADER.search(name_key(name)))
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
        if (dates or _TIME_HEADER.search(name_key(name))) and _are_hours_apart(column, rows):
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


# Speaker IDs that stand for more than one person.
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?[eE]\+(\d{1,3})")
_AGE_SLACK_YEARS = 2  # for rounding, and for a follow-up without a date
_LONGEST_STUDY_YEARS = 10  # between visits that have names but no dates
_GIVE_IDS = "Give each person an ID of their own"


def check_one_person_per_id(
    sheet: Sheet, sexes: list[str], ages: list[float], dates: list[str]
) -> None:
    """Stops at an ID that a spreadsheet rounded, or whose sexes or ages contradict each other.

    The lists have a value for each row, which is empty or NaN where it is unknown. Dates are ISO.
    """
    for speaker, rows in sheet.rows_by_speaker().items():
        if len(rows) == 1:
            continue
        known = sorted({sexes[row] for row in rows} - {""})
        aged = sorted((row for row in rows if not math.isnan(ages[row])), key=ages.__getitem__)
        if _is_rounded(speaker) and len({sheet.columns["path"][row] for row in rows}) > 1:
            problem = (
                "is a number that a spreadsheet has rounded, so it may stand for several people. "
                "Format the column as text, and enter the full IDs again."
            )
        elif len(known) > 1:
            problem = (
                f"has more than one sex: {', '.join(known)}. {_GIVE_IDS}, or mend the cells. If it "
                "is one person, set data.columns.sex=false."
            )
        elif aged and not _ages_agree(sheet, aged, ages, dates):
            problem = (
                f"has ages from {ages[aged[0]]:g} to {ages[aged[-1]]:g}, which no dates explain. "
                f"{_GIVE_IDS}. If it is one person, add or mend the dates, or set "
                "data.columns.age=false."
            )
        else:
            continue
        raise sheet.row_error(rows[-1], f"speaker {speaker!r} {problem}")


def _is_rounded(speaker: str) -> bool:
    found = _SCIENTIFIC.fullmatch(speaker)
    return found is not None and len(found[1] or "") < int(found[2])


def _ages_agree(sheet: Sheet, rows: list[int], ages: list[float], dates: list[str]) -> bool:
    """The rows are in the order of their ages."""
    gap = ages[rows[-1]] - ages[rows[0]]
    if gap <= _AGE_SLACK_YEARS:  # the age at enrolment may stand at every visit
        return True
    years = [date.fromisoformat(dates[row]).toordinal() / 365.25 for row in rows if dates[row]]
    if len(years) == len(rows):
        births = [year - ages[row] for year, row in zip(years, rows, strict=True)]
        return max(births) - min(births) <= _AGE_SLACK_YEARS
    visits = sheet.columns.get("visit")
    if visits and cells.word_of(visits[rows[0]]) != cells.word_of(visits[rows[-1]]):
        return gap <= _LONGEST_STUDY_YEARS
    return gap <= max(years, default=0) - min(years, default=0) + _AGE_SLACK_YEARS
