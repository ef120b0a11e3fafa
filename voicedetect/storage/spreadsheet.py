"""CSV in which users' text stays text when a spreadsheet opens it."""

import io
from collections import defaultdict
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
    kinds: dict[str, type] = dict.fromkeys(numbers, float)
    table = pd.read_csv(
        io.BytesIO(content := path.read_bytes()),
        dtype=defaultdict(lambda: str, kinds),
        keep_default_na=False,
        na_values={column: [""] for column in numbers},
        float_precision="round_trip",
    )
    for column in table.columns.difference(numbers) if b"'" in content else []:
        table[column] = table[column].map(from_text)
    return table
