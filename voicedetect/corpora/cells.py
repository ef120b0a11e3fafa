"""Parses a sheet's cells: labels, sexes, ages, dates, times and splits."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta

from voicedetect.audio.files import Selection
from voicedetect.corpora.headers import AGE_UNITS, TIME_UNITS, unit_of
from voicedetect.corpora.names import HEALTHY, PATHOLOGICAL, name_key
from voicedetect.corpora.sheets import Sheet
from voicedetect.errors import require, some_of

# No numbers here: 0 and 1 are used both ways round.
LABEL_SPELLINGS = {
    HEALTHY: "healthy normal control controls normophonic nonpathological negative h n hc "
    "gesund sano sain",
    PATHOLOGICAL: "pathological pathologic pathology pathol patho patient patients disordered "
    "dysphonic dysphonia abnormal unhealthy sick diseased positive p "
    "pathologisch krank patologico pathologique",
}
SEX_SPELLINGS = {
    "female": "female f w woman women weiblich frau femme feminin mujer femenino feminino "
    "mulher femmina femminile donna vrouw",
    "male": "male m man men mannlich maennlich mann homme masculin hombre masculino homem maschio "
    "maschile uomo",
    "other": "other diverse divers d x nonbinary intersex otro autre",
}
_UNKNOWN = {"", "na", "nan", "nat", "none", "null", "unknown", "missing"}
_NO_ANSWER = re.compile(
    r"(i|id|iwould)?(prefer|rather|choosenot|dont|donot)|declin|refus|undisclosed|unspecified|"
    r"withheld|unsure|not(to)?(answer|applic|asked|avail|collect|disclos|given|known|provid|record|"
    r"report|say|specif|stated|sure)|no(answer|data|response|contesta|consta|sabe)|unk$|nk$|nr$|"
    r"keineangabe|ka$|unbekannt|desconocid|prefiero|prefiro|nsnc$|inconnu|nonrenseign|sconosciut|"
    r"onbekend"
)
_QUANTITY = re.compile(r"([-+\d.,]+(?:[eE][-+]?\d+)?)\s*([^\W\d_]*)\.?(?: old)?")
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_OF_DAY = re.compile(r",?[T ]\d{1,2}:\d{2}.*$")
DATE_LIKE = re.compile(r"\b\d{1,4}[-./ ](\d{1,2}|[A-Za-z]{3,9})[-./ ]\d{2,4}(?!\d)")
_SERIAL_DATE = re.compile(r"([2-5]\d{4})([.,]\d+)?")  # Excel's days, from 1954 to 2064
_SERIAL_EPOCH = datetime(1899, 12, 30)


def is_unknown(cell: str) -> bool:
    """Whether a cell is empty, or says that its value is missing."""
    return name_key(cell) in _UNKNOWN


def is_no_answer(cell: str) -> bool:
    """Whether a cell is unknown, or says that the person gave no answer."""
    return is_unknown(cell) or bool(_NO_ANSWER.match(name_key(cell)))


def declared_words(given: object) -> list[str]:
    """Returns the `word_of` each value in a setting, which is one value or a list."""
    values: Iterable[object] = given if isinstance(given, list | tuple) else [given]
    return [word_of(str(value)) for value in values if value is not None]


def vocabulary(spellings: Mapping[str, str], **declared: object) -> dict[str, str]:
    """Maps each spelling to its meaning. The user's `declared` spellings take precedence."""
    custom: dict[str, str] = {}
    for meaning, given in declared.items():
        for word in declared_words(given):
            other = custom.setdefault(word, meaning)
            require(other == meaning, f"data.{other} and data.{meaning} both name {word!r}.")
    usual = {word: meaning for meaning, known in spellings.items() for word in known.split()}
    return usual | custom


def word_of(cell: str) -> str:
    """Returns a cell without case, accents or separators. Signs stay, as in PD+, and 1.0 is 1."""
    if math.isfinite(number := number_in(cell)):
        return f"{number:.12g}"
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", cell.casefold()))
    text = re.sub("[\u2010-\u2015\u2212]", "-", text).replace("≤", "<=").replace("≥", ">=")
    text = re.sub(r"(?<=[^\W\d])[-./](?=\w)|(?<=\d)-(?=[^\W\d])|\.$", "", text.strip())
    return re.sub(r"""[\s_()\[\]'"\u200b\ufeff]""", "", text) or cell


def categories(
    sheet: Sheet,
    column: str,
    words: Mapping[str, str],
    hint: str,
    unknown: Callable[[str], bool] = is_unknown,
) -> list[str]:
    """Returns the meaning of each cell, or "" where the cell says that it is unknown."""
    cells = sheet.column(column)
    meanings = {cell: words.get(word_of(cell), "") for cell in dict.fromkeys(cells)}
    strange = [cell for cell, meaning in meanings.items() if not meaning and not unknown(cell)]
    if strange:
        listed = some_of([repr(cell) for cell in strange])
        raise sheet.row_error(cells.index(strange[0]), f"unknown {column} {listed}. {hint}")
    return [meanings[cell] for cell in cells]


def check_initials(
    sheet: Sheet, column: str, words: Mapping[str, str], declared: Mapping[str, object]
) -> None:
    """Stops at an ambiguous initial: if H (hombre) is declared male, M may mean mujer."""
    cells = {word_of(cell): cell for cell in set(sheet.columns.get(column, []))}
    custom = {meaning: declared_words(given) for meaning, given in declared.items()}
    met = {words.get(word) for word in cells}
    for word in sorted(cells.keys() - {word for known in custom.values() for word in known}):
        if len(word) == 1 and (meaning := words.get(word)) in custom:
            (opposite,) = custom.keys() - {meaning}
            rivals = [rival for rival in custom[meaning] if rival in cells]
            is_doubtful = any(len(rival) == 1 and rival.isalpha() for rival in rivals)
            is_spanish = word == "m" and name_key(sheet.headers[column]) in ("sexo", "genero")
            if is_doubtful or ((rivals or is_spanish) and opposite not in met):
                cell = cells[word]
                raise sheet.row_error(
                    sheet.columns[column].index(cell),
                    f"{column} {cell!r} cannot be assumed to mean {meaning} here. Name it, with "
                    f"data.{opposite}={cell} or by adding it to data.{meaning}.",
                )


def sexes(sheet: Sheet, **declared: object) -> list[str]:
    """Returns "female", "male", "other" or "" for each row."""
    words = vocabulary(SEX_SPELLINGS, **declared)
    check_initials(sheet, "sex", words, declared)
    cells = sheet.columns.get("sex", [])
    # A rare phrase is a free-text answer. If most cells are phrases, they are the coding.
    phrases = sum(_is_phrase(cell) and word_of(cell) not in words for cell in cells)

    def unknown(cell: str) -> bool:
        return is_no_answer(cell) or (_is_phrase(cell) and 2 * phrases < len(cells))

    hint = "Mend it, or name it, as in data.female=2 data.male=1."
    return categories(sheet, "sex", words, hint, unknown)


def ages(sheet: Sheet) -> list[float]:
    """Returns each row's age in years. A range, such as "90 and above", is NaN."""
    cells, header = sheet.column("age"), sheet.headers.get("age", "")
    unit = unit_of(header, AGE_UNITS)
    require(unit, f"{sheet.source}: the unit of {header!r} is unclear. Call it Age (months), say.")
    values = [quantity(cell, AGE_UNITS, unit or 1) for cell in cells]
    for row, (cell, value) in enumerate(zip(cells, values, strict=True)):
        is_vague = is_no_answer(cell) or _is_phrase(cell) or any(map(str.isdigit, cell))
        if not (is_vague if math.isnan(value) else 0 <= value <= 120):
            raise sheet.row_error(row, f"age {cell!r} is not 0 to 120 years. Mend or empty it.")
    return values


def quantity(cell: str, units: Mapping[float, str], usual: float) -> float:
    """Parses a number and scales it by its unit, or else by `usual`. Other text gives NaN."""
    if not (found := _QUANTITY.fullmatch(unicodedata.normalize("NFKC", cell))):
        return math.nan
    named = (size for size, spellings in units.items() if name_key(found[2]) in spellings.split())
    unit = next(named, math.nan) if found[2] else usual
    return number_in(found[1]) if unit == 1 else round(number_in(found[1]) * unit, 6)


def _is_phrase(cell: str) -> bool:
    return len(cell.split()) > 1


def whole_numbers(sheet: Sheet, column: str) -> list[int]:
    """Parses a column of whole numbers from 0 up."""
    values = [number_in(cell) for cell in sheet.columns[column]]
    for row, value in enumerate(values):
        if not (value.is_integer() and 0 <= value < 2**53):
            cell = sheet.columns[column][row]
            raise sheet.row_error(row, f"{column} {cell!r} is not a whole number from 0 up.")
    return [int(value) for value in values]


def without_time(cell: str) -> str:
    """Returns a date's cell without its time of day."""
    serial = _SERIAL_DATE.fullmatch(cell)
    return serial[1] if serial else _TIME_OF_DAY.sub("", cell)


def dates(sheet: Sheet, column: str, date_format: str | None = None) -> list[str]:
    """Returns a column as ISO dates. One format must fit all cells, and in only one way."""
    cells = [without_time(cell) for cell in sheet.column(column)]
    serials = {
        cell: (_SERIAL_EPOCH + timedelta(int(cell))).date().isoformat()
        for cell in set(cells)
        if _SERIAL_DATE.fullmatch(cell) and not (date_format and _read_dates([cell], date_format))
    }
    distinct = [c for c in dict.fromkeys(cells) if not (c in serials or is_no_answer(c))]
    readings = [_read_dates(distinct, f) for f in ([date_format] if date_format else _DATE_FORMATS)]
    best = max(readings, key=len)
    way_out = "Write dates as 2024-12-31, or set data.date_format, such as %d/%m/%Y."
    if len(best) < len(distinct):
        cell = distinct[len(best)]
        raise sheet.row_error(cells.index(cell), f"cannot read the date {cell!r}. {way_out}")
    for other in readings:
        if len(other) == len(best) and other != best:
            cell = next(cell for cell in best if best[cell] != other[cell])
            doubt = f"the date {cell!r} could be {best[cell]} or {other[cell]}."
            raise sheet.row_error(cells.index(cell), f"{doubt} {way_out}")
    return [best.get(cell) or serials.get(cell, "") for cell in cells]


def _read_dates(cells: list[str], date_format: str) -> dict[str, str]:
    """Stops at the first cell that does not fit."""
    read = {}
    for cell in cells:
        try:
            read[cell] = datetime.strptime(cell, date_format).date().isoformat()
        except (ValueError, re.error):
            break
    return read


def number_in(cell: str) -> float:
    """Parses a number with a decimal point or comma. Other text gives NaN."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


# The columns that select a stretch of a file, its channel, or a side of a split.
TESTED, NEVER_TESTED = 0, -1  # as folds
SIDES = vocabulary(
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
    """Parses a time such as "1.5", "300 ms" or "0:01:30". Other text gives None."""
    cell = _DAYS.sub("", cell) or ("0" if cell else "")
    if clock := _CLOCK.fullmatch(cell):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    value = quantity(cell, TIME_UNITS, unit)
    return value if abs(value) < 1e12 else None


def channel_number(cell: str) -> object:
    """Returns the channel that a cell names, or None. Digits stay text, so that "0" is true."""
    word = re.sub(r"^ch(annel)?", "", word_of(cell))
    return word if word.isdecimal() else _CHANNELS.get(word)


def recording_keys(sheet: Sheet) -> list[tuple[str, ...]]:
    """Returns a key for each row, which is equal for rows that name the same audio."""
    naming = ("path", "start", "end", "duration", "channel")
    return list(zip(*map(sheet.column, naming), strict=True))


def selections(sheet: Sheet) -> list[Selection]:
    """Returns the stretch and channel that each row selects of its file."""
    starts, ends, durations = (_times(sheet, role) for role in ("start", "end", "duration"))
    chosen = []
    for row, channel in enumerate(_channels(sheet)):
        start, end = starts[row] or 0.0, ends[row]
        if (duration := durations[row]) is not None:
            end = start + duration
        if end is not None and end <= start:
            raise sheet.row_error(row, f"the end, {end:g} s, is not after the start, {start:g} s.")
        chosen.append(Selection(start, end, channel))
    return chosen


def split_folds(sheet: Sheet, speakers: list[str]) -> list[int]:
    """Turns a split column into folds, and checks that no speaker is on both sides."""
    ignore = "or set data.columns.split=false."
    sides = categories(sheet, "split", SIDES, f"Write train, validation or test, {ignore}")
    if "" in sides:
        raise sheet.row_error(sides.index(""), f"no split. Fill it in, {ignore}")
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


def _times(sheet: Sheet, role: str) -> list[float | None]:
    if role not in sheet.columns:
        return [None] * len(sheet)
    way_out = f"Give seconds or h:mm:ss, or set data.columns.{role}=false."
    unit = unit_of(sheet.headers[role], TIME_UNITS)
    require(unit, f"{sheet.source}: {sheet.headers[role]!r} is not in a unit of time. {way_out}")
    times = [seconds(cell, unit or 1) for cell in sheet.columns[role]]
    for row, (cell, time) in enumerate(zip(sheet.columns[role], times, strict=True)):
        if not is_unknown(cell) and (time is None or time < 0):
            raise sheet.row_error(row, f"{role} {cell!r} is not a time in the file. {way_out}")
    return times


def _channels(sheet: Sheet) -> list[int | None]:
    channels: list[int | None] = []
    for row, cell in enumerate(sheet.column("channel")):
        if is_unknown(cell) or name_key(cell) in ("mono", "both", "all"):
            channels.append(None)
        elif number := int(str(channel_number(cell) or 0)):
            channels.append(number)
        else:
            raise sheet.row_error(
                row,
                f"channel {cell!r} is not left, right or a number from 1 up. Mend it, or set "
                "data.columns.channel=false.",
            )
    return channels
