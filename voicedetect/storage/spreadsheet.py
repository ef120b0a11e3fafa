"""CSV in which users' text stays text when a spreadsheet opens it."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from voicedetect.storage.csv_cells import as_text, from_text
from voicedetect.storage.files import write_owned


def csv_bytes(table: pd.DataFrame) -> bytes:
    guarded = table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return guarded.to_csv(index=False).encode(errors="backslashreplace")


def write_csv(table: pd.DataFrame, path: Path, mark: bytes | None = None) -> None:
    write_owned(path, csv_bytes(table), mark)


def read_csv(path: Path, numbers: list[str]) -> pd.DataFrame:
    """Undoes `write_csv`. Columns other than `numbers` are text, even "007" and "NA"."""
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
