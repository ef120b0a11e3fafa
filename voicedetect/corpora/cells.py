"""The meaning of a sheet's cells: labels, sexes, numbers and dates in their usual spellings."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta

from voicedetect.corpora.headers import AGE_UNITS, unit_of
from voicedetect.corpora.labels import HEALTHY, PATHOLOGICAL
from voicedetect.corpora.sheets import Sheet, plain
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
    return plain(cell) in _UNKNOWN


def is_no_answer(cell: str) -> bool:
    return is_unknown(cell) or bool(_NO_ANSWER.match(plain(cell)))


def declared_words(given: object) -> list[str]:
    values: Iterable[object] = given if isinstance(given, list | tuple) else [given]
    return [word_of(str(value)) for value in values if value is not None]


def vocabulary(spellings: Mapping[str, str], **declared: object) -> dict[str, str]:
    """Spelling -> meaning. What the user `declared` for a meaning wins."""
    own: dict[str, str] = {}
    for meaning, given in declared.items():
        for word in declared_words(given):
            other = own.setdefault(word, meaning)
            require(other == meaning, f"data.{other} and data.{meaning} both name {word!r}.")
    return {word: meaning for meaning, known in spellings.items() for word in known.split()} | own


def word_of(cell: str) -> str:
    """Without case, accents and separators. Signs stay, as in PD+ or <1, and 1.0 is 1."""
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
    """The meaning of each cell, or "" where the cell says that it is unknown."""
    cells = sheet.columns.get(column, [""] * len(sheet))
    meanings = {cell: words.get(word_of(cell), "") for cell in dict.fromkeys(cells)}
    strange = [cell for cell, meaning in meanings.items() if not meaning and not unknown(cell)]
    if strange:
        listed = some_of([repr(cell) for cell in strange])
        raise sheet.complain(cells.index(strange[0]), f"unknown {column} {listed}. {hint}")
    return [meanings[cell] for cell in cells]


def check_initials(
    sheet: Sheet, column: str, words: Mapping[str, str], declared: Mapping[str, object]
) -> None:
    """Once H is declared male, M may be mujer. `declared` has the settings of two meanings."""
    cells = {word_of(cell): cell for cell in set(sheet.columns.get(column, []))}
    own = {meaning: declared_words(given) for meaning, given in declared.items()}
    met = {words.get(word) for word in cells}
    for word in sorted(cells.keys() - {word for known in own.values() for word in known}):
        if len(word) == 1 and (meaning := words.get(word)) in own:
            (opposite,) = own.keys() - {meaning}
            rivals = [rival for rival in own[meaning] if rival in cells]
            is_doubtful = any(len(rival) == 1 and rival.isalpha() for rival in rivals)
            is_spanish = word == "m" and plain(sheet.headers[column]) in ("sexo", "genero")
            if is_doubtful or ((rivals or is_spanish) and opposite not in met):
                cell = cells[word]
                raise sheet.complain(
                    sheet.columns[column].index(cell),
                    f"{column} {cell!r} cannot be assumed to mean {meaning} here. Name it, with "
                    f"data.{opposite}={cell} or by adding it to data.{meaning}.",
                )


def sexes(sheet: Sheet, **declared: object) -> list[str]:
    words = vocabulary(SEX_SPELLINGS, **declared)
    check_initials(sheet, "sex", words, declared)
    cells = sheet.columns.get("sex", [])
    # A phrase is somebody's own answer. Where most cells are phrases, they are the coding.
    is_rare = 2 * sum(_is_phrase(cell) and word_of(cell) not in words for cell in cells) < len(
        cells
    )
    return categories(
        sheet,
        "sex",
        words,
        "Mend it, or name it, as in data.female=2 data.male=1.",
        lambda cell: is_no_answer(cell) or (is_rare and _is_phrase(cell)),
    )


def ages(sheet: Sheet) -> list[float]:
    """In years. A range, such as "90 and above", is unknown."""
    cells, header = sheet.columns.get("age", [""] * len(sheet)), sheet.headers.get("age", "")
    unit = unit_of(header, AGE_UNITS)
    require(unit, f"{sheet.source}: the unit of {header!r} is unclear. Call it Age (months), say.")
    values = [quantity(cell, AGE_UNITS, unit or 1) for cell in cells]
    for row, (cell, value) in enumerate(zip(cells, values, strict=True)):
        is_vague = is_no_answer(cell) or _is_phrase(cell) or any(map(str.isdigit, cell))
        if not (is_vague if math.isnan(value) else 0 <= value <= 120):
            raise sheet.complain(row, f"age {cell!r} is not 0 to 120 years. Mend or empty it.")
    return values


def quantity(cell: str, units: Mapping[float, str], usual: float) -> float:
    """A number times its own unit, or else the usual one. NaN for anything else."""
    if not (found := _QUANTITY.fullmatch(unicodedata.normalize("NFKC", cell))):
        return math.nan
    named = (size for size, spellings in units.items() if plain(found[2]) in spellings.split())
    unit = next(named, math.nan) if found[2] else usual
    return number_in(found[1]) if unit == 1 else round(number_in(found[1]) * unit, 6)


def _is_phrase(cell: str) -> bool:
    return len(cell.split()) > 1


def whole_numbers(sheet: Sheet, column: str) -> list[int]:
    values = [number_in(cell) for cell in sheet.columns[column]]
    for row, value in enumerate(values):
        if not (value.is_integer() and 0 <= value < 2**53):
            cell = sheet.columns[column][row]
            raise sheet.complain(row, f"{column} {cell!r} is not a whole number from 0 up.")
    return [int(value) for value in values]


def without_time(cell: str) -> str:
    """Returns a date's cell without its time of day."""
    serial = _SERIAL_DATE.fullmatch(cell)
    return serial[1] if serial else _TIME_OF_DAY.sub("", cell)


def dates(sheet: Sheet, column: str, date_format: str | None = None) -> list[str]:
    """ISO dates. One format must fit the whole column, and in only one way."""
    cells = [without_time(cell) for cell in sheet.columns.get(column, [""] * len(sheet))]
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
        raise sheet.complain(cells.index(cell), f"cannot read the date {cell!r}. {way_out}")
    for other in readings:
        if len(other) == len(best) and other != best:
            cell = next(cell for cell in best if best[cell] != other[cell])
            doubt = f"the date {cell!r} could be {best[cell]} or {other[cell]}."
            raise sheet.complain(cells.index(cell), f"{doubt} {way_out}")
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
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan
