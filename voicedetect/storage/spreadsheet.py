"""CSV files in which a spreadsheet program cannot run a user's text as a formula."""

import io
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from voicedetect.storage.files import write_owned

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def as_text(cell: str) -> str:
    """Puts an apostrophe before a cell that would look like a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def csv_bytes(table: "pd.DataFrame") -> bytes:
    """Returns a table as the content of a CSV file."""
    guarded = table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return guarded.to_csv(index=False).encode(errors="backslashreplace")


def write_csv(table: "pd.DataFrame", path: Path, mark: bytes | None = None) -> None:
    """Writes a table as CSV, with the safeguards of `write_owned`."""
    write_owned(path, csv_bytes(table), mark)


def read_csv(path: Path, numbers: list[str]) -> "pd.DataFrame":
    """Undoes `write_csv`. Columns other than `numbers` are text, even "007" and "NA"."""
    import pandas as pd  # slow to import, and `predict` needs only `as_text`

    content = path.read_bytes()
    cells = pd.read_csv(io.BytesIO(content), dtype=object, na_filter=False)
    columns, may_be_guarded = {}, b"'" in content
    for name, column in zip(cells, cells.to_numpy().T.tolist(), strict=True):
        texts = list(map(from_text, column)) if may_be_guarded else column
        if name in numbers:
            columns[name] = np.array([float(text or "nan") for text in texts], dtype=float)
        else:
            columns[name] = pd.Series(texts, dtype=str).array
    return pd.DataFrame(columns, copy=False)
