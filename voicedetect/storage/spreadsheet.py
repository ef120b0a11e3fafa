"""CSV in which users' text stays text when a spreadsheet opens it."""

from pathlib import Path

import pandas as pd

from voicedetect.storage.atomic import atomic_file
from voicedetect.storage.csv_cells import as_text, from_text


def write_csv(table: pd.DataFrame, path: Path) -> None:
    guarded = table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    with atomic_file(path) as scratch:
        guarded.to_csv(scratch, index=False, errors="backslashreplace")


def read_csv(path: Path, numbers: list[str]) -> pd.DataFrame:
    """Undoes `write_csv`. Columns other than `numbers` are text, even "007" and "NA"."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False).map(from_text)
    for column in set(numbers) & set(table):
        table[column] = table[column].replace("", "nan").astype(float)
    return table
