"""Tables as people save them: any common separator or encoding, Excel, titles and blank rows."""

import csv
import datetime
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import IO, Any

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from voicedetect.audio.files import open_source
from voicedetect.corpora.names import name_key
from voicedetect.errors import UserError, require

MAX_ROWS = 100_000
MAX_BYTES = 32 * 2**20
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
HEADER_WITHIN = 50

Columns = Mapping[str, Sequence[str]]  # a column's role -> its spellings, best first
Row = tuple[int, list[str]]  # with its line number


@dataclass(frozen=True)
class Tab:
    """One table of a file, before its columns have been identified."""

    source: str  # the file, and the tab if it has tabs
    name: str
    header: list[str]
    rows: list[Row]  # those below the header


@dataclass(frozen=True)
class Sheet:
    """A table of text cells whose columns have been identified."""

    source: str
    tab: str
    lines: list[int]
    columns: dict[str, list[str]]  # by role, which is our name for a column, such as "speaker"
    headers: dict[str, str]  # role -> the file's header
    unused: dict[str, list[str]]  # by the file's header

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, role: str) -> list[str]:
        """Returns a column's cells, which are all empty if the sheet lacks it."""
        return self.columns.get(role) or [""] * len(self)

    def rows_by_speaker(self) -> dict[str, list[int]]:
        """Returns the rows of each speaker. Rows without a speaker are left out."""
        rows: dict[str, list[int]] = {}
        for row, speaker in enumerate(self.column("speaker")):
            if speaker:
                rows.setdefault(speaker, []).append(row)
        return rows

    def row_error(self, row: int, problem: str) -> UserError:
        """Returns an error that names the file and the row's line."""
        return UserError(f"{self.source}, row {self.lines[row]}: {problem}")

    def set_aside(self, role: str) -> None:
        """Moves a column, if it is there, to the unused ones."""
        if role in self.columns:
            self.unused[self.headers.pop(role)] = self.columns.pop(role)

    def keep(self, rows: list[int]) -> None:
        """Removes all rows except these."""
        self.lines[:] = [self.lines[row] for row in rows]
        for cells in (*self.columns.values(), *self.unused.values()):
            cells[:] = [cells[row] for row in rows]


def as_rows(**columns: Iterable[Any]) -> list[dict[str, Any]]:
    """Turns columns of equal length into a dictionary for each row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def read_sheets(name: Path, columns: Columns, required: Sequence[str]) -> list[Sheet]:
    """Reads every tab whose header has the `required` columns, with cells as trimmed text."""

    def present(header: list[str]) -> list[str]:
        return [role for role in required if _position(header, columns[role]) >= 0]

    with open_source(name) as stream:
        tabs = read_tabs(name, stream, lambda header: len(present(header)))
    nearest = max((present(tab.header) for tab in tabs), key=len, default=[])
    absent = " and ".join(columns[role][0] for role in required if role not in nearest)
    require(not absent, f"{name} has no header row with a column named {absent}. Add or rename it.")
    sheets = []
    for tab in (tab for tab in tabs if present(tab.header) == nearest):
        at = {role: _position(tab.header, names) for role, names in columns.items()}
        at = {role: position for role, position in at.items() if position >= 0}
        for position in at.values():
            twins = [
                cell for cell in tab.header if name_key(cell) == name_key(tab.header[position])
            ]
            require(len(twins) == 1, f"{tab.source} has two columns named {twins[0]}. Rename one.")
        sheets.append(collect(tab, at))
    return sheets


def read_tabs(name: PurePath, stream: IO[bytes], score: Callable[[list[str]], int]) -> list[Tab]:
    """Reads every tab that is not empty. Its header is the first row with the best `score`."""
    content = stream.read(MAX_BYTES + 1)
    require(len(content) <= MAX_BYTES, f"{name} is over the limit of {MAX_BYTES >> 20} MB.")
    is_workbook = name.suffix.lower() in WORKBOOKS
    found = []
    try:
        for tab, rows in _tabs(content) if is_workbook else _separations(name, content):
            numbered = enumerate(rows, start=1)
            top, rest = _top(numbered)
            if filled := [at for at, (_, row) in enumerate(top) if any(map(str.strip, row))]:
                at = max(filled, key=lambda at: score(top[at][1]))
                found.append((tab, top[at][1], chain(top[at + 1 :], rest)))
        if found and not is_workbook:
            found = [max(found, key=lambda reading: (score(reading[1]), len(reading[1])))]
        return [
            Tab(f"{name} ({tab})" if tab else str(name), tab, header, list(below))
            for tab, header, below in found
        ]
    except (CalamineError, csv.Error) as error:
        raise UserError(f"{name} is not a readable table ({error}). Save it again.") from error


def collect(tab: Tab, positions: Mapping[str, int]) -> Sheet:
    """Makes a sheet of a tab's rows that are not blank. `positions` has each role's column."""
    header, lines, kept = tab.header, list[int](), []
    for line, row in tab.rows:
        if not any(cell.strip() for cell in row) or row == header:
            continue
        require(len(lines) < MAX_ROWS, f"{tab.source} is over the limit of {MAX_ROWS:,} rows.")
        require(
            not any(cell.strip() for cell in row[len(header) :]),
            f"{tab.source}, row {line}: more cells than the header has. "
            "Put quotes around values that hold the separator.",
        )
        lines.append(line)
        kept.append(row)

    def column(at: int) -> list[str]:
        return [unicodedata.normalize("NFC", "".join(row[at : at + 1]).strip()) for row in kept]

    others = [at for at, name in enumerate(header) if name.strip() and at not in positions.values()]
    return Sheet(
        tab.source,
        tab.name,
        lines,
        {role: column(at) for role, at in positions.items()},
        {role: header[at].strip() for role, at in positions.items()},
        {header[at].strip(): column(at) for at in others},
    )


def bare(header: str) -> str:
    """Returns a header without its closing remark, so that "Age (y)" becomes "Age"."""
    return re.sub(r"[(\[].*[)\]]\s*$", "", header)


def _position(header: list[str], spellings: Sequence[str]) -> int:
    cells = [name_key(bare(cell)) for cell in header]
    return next((cells.index(name_key(name)) for name in spellings if name_key(name) in cells), -1)


def _top(rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """The rows that may be the header, and the rest. A fault waits until the rest is read."""
    top: list[Row] = []
    try:
        top.extend(islice(rows, HEADER_WITHIN))
    except csv.Error as error:  # which a wrong separator may cause
        return top, _failing(error)
    return top, rows


def _failing(error: Exception) -> Iterator[Row]:
    yield from ()
    raise error


def _separations(name: PurePath, content: bytes) -> Iterator[tuple[str, Iterable[list[str]]]]:
    """The file under each separator. The right one is the one that reveals the header."""
    # Valid UTF-8 is no accident, though a lone sign such as ≥ makes it look like Windows-1252.
    is_utf_8 = b"\0" not in content and content.decode(errors="ignore").encode() == content
    encodings = ["utf_8"] if is_utf_8 else ["utf_8", "utf_16", "cp1252"]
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
