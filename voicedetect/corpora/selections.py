"""A manifest's columns that choose: a stretch of a file, its channel, and its side of a split."""

import re

from voicedetect.audio.location import Selection
from voicedetect.corpora import cells
from voicedetect.corpora.headers import TIME_UNITS, unit_of
from voicedetect.corpora.sheets import Sheet, plain
from voicedetect.errors import require, some_of

TESTED, NEVER_TESTED = 0, -1  # as folds
SIDES = cells.vocabulary(
    {
        "test": "test testing testset tst te holdout heldout prueba teste",
        "train": "train training trainset trainingset trn tr trainval entrenamiento entrainement "
        "treino val valid validation validate validationset dev devel development validierung "
        "validacion",
        "eval": "eval evaluation",
    }
)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_DAYS = re.compile(r"^0 days?,? ?")  # as pandas and audformat write a time
_CHANNELS = {"l": 1, "left": 1, "links": 1, "a": 1, "r": 2, "right": 2, "rechts": 2, "b": 2}


def seconds(cell: str, unit: float = 1) -> float | None:
    cell = _DAYS.sub("", cell) or ("0" if cell else "")
    if clock := _CLOCK.fullmatch(cell):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    value = cells.quantity(cell, TIME_UNITS, unit)
    return value if abs(value) < 1e12 else None


def channel_number(cell: str) -> object:
    """Its number as text, so that 0 is found too."""
    word = re.sub(r"^ch(annel)?", "", cells.word_of(cell))
    return word if word.isdecimal() else _CHANNELS.get(word)


def recording_keys(sheet: Sheet) -> list[tuple[str, ...]]:
    """Returns a key for each row, which is equal for rows that name the same audio."""
    naming = ("path", "start", "end", "duration", "channel")
    return list(
        zip(*(sheet.columns[ours] for ours in naming if ours in sheet.columns), strict=True)
    )


def selections(sheet: Sheet) -> list[Selection]:
    starts, ends, durations = (_times(sheet, ours) for ours in ("start", "end", "duration"))
    chosen = []
    for row, channel in enumerate(_channels(sheet)):
        start, end = starts[row] or 0.0, ends[row]
        if (duration := durations[row]) is not None:
            end = start + duration
        if end is not None and end <= start:
            raise sheet.complain(row, f"the end, {end:g} s, is not after the start, {start:g} s.")
        chosen.append(Selection(start, end, channel))
    return chosen


def split_folds(sheet: Sheet, speakers: list[str]) -> list[int]:
    ignore = "or set data.columns.split=false."
    sides = cells.categories(sheet, "split", SIDES, f"Write train, validation or test, {ignore}")
    if "" in sides:
        raise sheet.complain(sides.index(""), f"no split. Fill it in, {ignore}")
    # Beside "test", "eval" is for validation. Alone, it is the test.
    test = "test" if "test" in sides else "eval"
    require(test in sides, f"{sheet.source}: the split has no test rows. Mark some, {ignore}")
    folds = [TESTED if side == test else NEVER_TESTED for side in sides]
    tested, trained = (
        {speaker for speaker, fold in zip(speakers, folds, strict=True) if fold == side}
        for side in (TESTED, NEVER_TESTED)
    )
    both = sorted(tested & trained)
    require(
        not both,
        f"{sheet.source}: the split has {len(both)} speaker(s) in both training and test, which "
        f"inflates every result: {some_of(both)}. Put each on one side, {ignore}",
    )
    return folds


def _times(sheet: Sheet, ours: str) -> list[float | None]:
    if ours not in sheet.columns:
        return [None] * len(sheet)
    way_out = f"Give seconds or h:mm:ss, or set data.columns.{ours}=false."
    unit = unit_of(sheet.headers[ours], TIME_UNITS)
    require(unit, f"{sheet.source}: {sheet.headers[ours]!r} is not in a unit of time. {way_out}")
    times = [seconds(cell, unit or 1) for cell in sheet.columns[ours]]
    for row, (cell, time) in enumerate(zip(sheet.columns[ours], times, strict=True)):
        if not cells.is_unknown(cell) and (time is None or time < 0):
            raise sheet.complain(row, f"{ours} {cell!r} is not a time in the file. {way_out}")
    return times


def _channels(sheet: Sheet) -> list[int | None]:
    channels: list[int | None] = []
    for row, cell in enumerate(sheet.columns.get("channel", [""] * len(sheet))):
        if cells.is_unknown(cell) or plain(cell) in ("mono", "both", "all"):
            channels.append(None)
        elif number := int(str(channel_number(cell) or 0)):
            channels.append(number)
        else:
            raise sheet.complain(
                row,
                f"channel {cell!r} is not left, right or a number from 1 up. Mend it, or set "
                "data.columns.channel=false.",
            )
    return channels
