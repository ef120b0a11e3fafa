"""Finds ignored columns of a manifest that may choose a stretch or a channel of a file."""

import re

from voicedetect.corpora import cells
from voicedetect.corpora.headers import Headers, setting, words_in
from voicedetect.corpora.selections import channel_number, seconds
from voicedetect.corpora.sheets import Sheet
from voicedetect.errors import UserError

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
_TIME = re.compile(r"time|zeit|s|sec|seconds|ms|msec")
_CHANNEL = re.compile(r"channel|chan|ch|kanal|canal|canale|kanaal|track|spur")


def check_audio_columns(sheet: Sheet, headers: Headers) -> None:
    """Stops at an ignored column that would change which audio is used, if it were read."""
    if found := _stretch(sheet, headers) or _channel(sheet, headers):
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


def _stretch(sheet: Sheet, headers: Headers) -> dict[str, str]:
    if False in (headers.chosen.get("start"), headers.chosen.get("end")):
        return {}
    has_start, has_end = "start" in sheet.columns, bool({"end", "duration"} & sheet.columns.keys())
    starts = [] if has_start else _times(sheet, _START)
    ends = [] if has_end else _times(sheet, _END) + _times(sheet, _MAYBE_END)
    if starts:
        return {"start": starts[0]} | ({"end": ends[0]} if ends else {})
    if has_start:
        lengths = [] if has_end or "duration" in headers.chosen else _times(sheet, _LENGTH)
        ends = [end for end in ends if _precedes(sheet.columns["start"], sheet.unused[end])]
        return {"end": ends[0]} if ends else {"duration": lengths[0]} if lengths else {}
    for start in _times(sheet, _MAYBE_START):
        if _precedes(sheet.unused[start], sheet.columns.get("end", [])):
            return {"start": start}
        for end in ends:
            if _precedes(sheet.unused[start], sheet.unused[end]):
                return {"start": start, "end": end}
    lone = [end for end in ends if _has_word(end, _END) and _has_word(end, _TIME)]
    return {"end": lone[0]} if lone else {}


def _channel(sheet: Sheet, headers: Headers) -> dict[str, str]:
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
    core = "".join(word for word in words if not _TIME.fullmatch(word))
    return any(map(pattern.fullmatch, [core, *(set(words) - _PREPOSITIONS)]))


def _times(sheet: Sheet, pattern: re.Pattern[str]) -> list[str]:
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
