"""The meaning of a sheet's cells: labels, sexes, numbers and dates in their usual spellings."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime

from voicedetect.corpora.labels import HEALTHY, PATHOLOGICAL
from voicedetect.corpora.sheets import Sheet, plain
from voicedetect.errors import some_of

# No numbers here: 0 and 1 are used both ways round.
LABEL_SPELLINGS = {
    HEALTHY: "healthy normal control controls normophonic nonpathological negative h n hc "
    "gesund sano sain",
    PATHOLOGICAL: "pathological pathologic pathology pathol patho patient patients disordered "
    "dysphonic dysphonia abnormal unhealthy sick diseased positive p "
    "pathologisch krank patologico pathologique",
}
SEX_SPELLINGS = {
    "female": "female f w woman women weiblich frau femme",
    "male": "male m man men mannlich mann",
    "other": "other diverse divers d x nonbinary",
}
_UNKNOWN = {"", "na", "nan", "none", "null", "unknown", "missing"}
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_OF_DAY = re.compile(r"[T ]\d{1,2}:\d{2}.*$")


def is_unknown(cell: str) -> bool:
    return plain(cell) in _UNKNOWN


def vocabulary(spellings: Mapping[str, str], **declared: object) -> dict[str, str]:
    """Spelling -> meaning. What the user `declared` for a meaning wins."""
    words = {word: meaning for meaning, known in spellings.items() for word in known.split()}
    for meaning, given in declared.items():
        values: Iterable[object] = given if isinstance(given, list | tuple) else [given]
        words.update({word_of(str(value)): meaning for value in values if value is not None})
    return words


def word_of(cell: str) -> str:
    """Like `plain`, but a code keeps its sign and point, and 1.0 is 1."""
    number = _number(cell)
    return f"{number:g}" if math.isfinite(number) else plain(cell) or cell


def categories(sheet: Sheet, column: str, words: Mapping[str, str], hint: str) -> list[str]:
    """The meaning of each cell, or "" where the cell says that it is unknown."""
    cells = sheet.columns.get(column, [""] * len(sheet))
    meanings = {cell: words.get(word_of(cell), "") for cell in dict.fromkeys(cells)}
    strange = [cell for cell, meaning in meanings.items() if not meaning and not is_unknown(cell)]
    if strange:
        listed = some_of([repr(cell) for cell in strange])
        raise sheet.complain(cells.index(strange[0]), f"unknown {column} {listed}. {hint}")
    return [meanings[cell] for cell in cells]


def ages(sheet: Sheet) -> list[float]:
    cells = sheet.columns.get("age", [""] * len(sheet))
    values = [math.nan if is_unknown(cell) else _number(cell) for cell in cells]
    for row, (cell, value) in enumerate(zip(cells, values, strict=True)):
        if not is_unknown(cell) and not 0 <= value <= 120:
            raise sheet.complain(row, f"age {cell!r} is not 0 to 120 years. Mend or empty it.")
    return values


def whole_numbers(sheet: Sheet, column: str) -> list[int]:
    values = [_number(cell) for cell in sheet.columns[column]]
    for row, value in enumerate(values):
        if not (value.is_integer() and 0 <= value < 2**53):
            cell = sheet.columns[column][row]
            raise sheet.complain(row, f"{column} {cell!r} is not a whole number from 0 up.")
    return [int(value) for value in values]


def dates(sheet: Sheet, column: str, date_format: str | None = None) -> list[str]:
    """ISO dates. One format must fit the whole column, and in only one way."""
    cells = [_TIME_OF_DAY.sub("", cell) for cell in sheet.columns.get(column, [""] * len(sheet))]
    distinct = [cell for cell in dict.fromkeys(cells) if not is_unknown(cell)]
    readings = [_read_dates(distinct, f) for f in ([date_format] if date_format else _DATE_FORMATS)]
    best = max(readings, key=len)
    way_out = "Write dates as 2024-12-31, or set data.date_format, such as %d/%m/%Y."
    if len(best) < len(distinct):
        cell = distinct[len(best)]
        raise sheet.complain(cells.index(cell), f"cannot read the date {cell!r}. {way_out}")
    for other in readings:
        if len(other) == len(best) and other != best:
            cell = next(cell for cell in best if best[cell] != other[cell])
            doubt = f"the date {cell!r} could be {best[cell]} or {other[cell]}."
            raise sheet.complain(cells.index(cell), f"{doubt} {way_out}")
    return [best.get(cell, "") for cell in cells]


def _read_dates(cells: list[str], date_format: str) -> dict[str, str]:
    """Stops at the first cell that does not fit."""
    read = {}
    for cell in cells:
        try:
            read[cell] = datetime.strptime(cell, date_format).date().isoformat()
        except (ValueError, re.error):
            break
    return read


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan
