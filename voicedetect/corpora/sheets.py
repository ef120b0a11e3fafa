"""Tables as people save them: any common separator or encoding, Excel, titles and blank rows."""

import csv
import datetime
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import IO

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from voicedetect.errors import UserError, require

MAX_ROWS = 100_000
MAX_BYTES = 32 * 2**20
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_HEADER_WITHIN = 50

Columns = Mapping[str, Sequence[str]]  # our name for a column -> its spellings, best first


@dataclass(frozen=True)
class Sheet:
    source: str  # the file, and the tab if it has tabs
    tab: str
    lines: list[int]
    columns: dict[str, list[str]]

    def __len__(self) -> int:
        return len(self.lines)

    def complain(self, row: int, problem: str) -> UserError:
        return UserError(f"{self.source}, row {self.lines[row]}: {problem}")


def read_sheets(
    name: PurePath, stream: IO[bytes], columns: Columns, required: Sequence[str]
) -> list[Sheet]:
    """Every tab whose header has the `required` columns, with all cells as trimmed text."""
    content = stream.read(MAX_BYTES + 1)
    require(len(content) <= MAX_BYTES, f"{name} is over the limit of {MAX_BYTES >> 20} MB.")
    is_workbook = name.suffix.lower() in WORKBOOKS
    sheets, nearest = [], set[str]()
    try:
        for tab, rows in _tabs(content) if is_workbook else _separations(name, content):
            numbered = enumerate(rows, start=1)
            for _, header in islice(numbered, _HEADER_WITHIN):
                found = {ours for ours, names in columns.items() if _position(header, names) >= 0}
                nearest = max(nearest, found, key=len)
                if found >= set(required):
                    source = f"{name} ({tab})" if tab else str(name)
                    sheets.append(_collect(source, tab, header, numbered, columns))
                    break
            if sheets and not is_workbook:
                break
    except (CalamineError, csv.Error) as error:
        raise UserError(f"{name} is not a readable table ({error}). Save it again.") from error
    absent = [columns[ours][0] for ours in required if ours not in nearest]
    require(
        sheets,
        f"{name} has no header row with a column named {' and '.join(absent)}. Add or rename it.",
    )
    return sheets


def plain(text: str) -> str:
    """Text without case, accents, spaces or punctuation, for comparing spellings."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text.casefold()))


def _position(header: list[str], spellings: Sequence[str]) -> int:
    cells = [plain(re.sub(r"[(\[].*[)\]]\s*$", "", cell)) for cell in header]  # as in "Age (y)"
    return next((cells.index(plain(name)) for name in spellings if plain(name) in cells), -1)


def _collect(
    source: str,
    tab: str,
    header: list[str],
    rows: Iterable[tuple[int, list[str]]],
    columns: Columns,
) -> Sheet:
    at = {ours: _position(header, names) for ours, names in columns.items()}
    at = {ours: position for ours, position in at.items() if position >= 0}
    for position in at.values():
        twins = [cell for cell in header if plain(cell) == plain(header[position])]
        require(len(twins) == 1, f"{source} has two columns named {twins[0]}. Rename one.")
    sheet = Sheet(source, tab, [], {ours: [] for ours in at})
    for line, row in rows:
        if not any(cell.strip() for cell in row) or row == header:
            continue
        require(len(sheet) < MAX_ROWS, f"{source} is over the limit of {MAX_ROWS:,} rows.")
        require(
            not any(cell.strip() for cell in row[len(header) :]),
            f"{source}, row {line}: more cells than the header has. "
            "Put quotes around values that hold the separator.",
        )
        sheet.lines.append(line)
        for ours, position in at.items():
            cell = row[position] if position < len(row) else ""
            sheet.columns[ours].append(unicodedata.normalize("NFC", cell.strip()))
    return sheet


def _separations(name: PurePath, content: bytes) -> Iterator[tuple[str, Iterable[list[str]]]]:
    """The file under each separator. The right one is the one that reveals the header."""
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_bytes(content, threshold=1.0, cp_isolation=encodings).best()
    require(text is not None, f"{name} is not a text table. Save it as CSV (UTF-8) or xlsx.")
    for separator in ",;\t|":
        yield "", _rows(str(text), separator)


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    # An unclosed quote swallows the rows after it, and this empty last one too.
    row: list[str] = []
    lines = io.StringIO(text + "\n\n", newline="")
    for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
        yield row
    if row:
        raise csv.Error("a quotation mark is never closed")


def _tabs(content: bytes) -> Iterator[tuple[str, Iterable[list[str]]]]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    for tab in workbook.sheet_names:
        cells = workbook.get_sheet_by_name(tab, load_merged_cells=False).to_python(
            skip_empty_area=False, nrows=2 * MAX_ROWS
        )
        yield tab, ([_text(cell) for cell in row] for row in cells)


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat()[:10] if isinstance(cell, datetime.date) else str(cell)
