"""CSV in which users' text stays text when a spreadsheet opens it."""

from pathlib import Path

import pandas as pd

from voicedetect.storage.csv_cells import as_text, from_text
from voicedetect.storage.owned import write_owned


def csv_bytes(table: pd.DataFrame) -> bytes:
    guarded = table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return guarded.to_csv(index=False).encode(errors="backslashreplace")


def write_csv(table: pd.DataFrame, path: Path, mark: bytes | None = None) -> None:
    write_owned(path, csv_bytes(table), mark)


def read_csv(path: Path, numbers: list[str]) -> pd.DataFrame:
    """Undoes `write_csv`. Columns other than `numbers` are text, even "007" and "NA"."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False).map(from_text)
    for column in set(numbers) & set(table):
        table[column] = table[column].replace("", "nan").astype(float)
    return table
