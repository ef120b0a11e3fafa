"""What `predict` and `measure` share: the recordings that they are given, and their CSV."""

import argparse
import csv
import math
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from voicedetect.corpora.listing import Listed, listed
from voicedetect.errors import require
from voicedetect.storage.csv_cells import as_text


def add_recordings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="FILE_FOLDER_OR_MANIFEST",
        help="a.wav#t=0.2,1 is a stretch of a file in seconds, and a.wav#channel=2 one channel. "
        "After a manifest may come data.tab=, data.date_format= and data.columns.NAME=",
    )


def read_recordings(arguments: Sequence[str]) -> list[Listed]:
    paths, settings = [], dict[str, Any]()
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not (key.startswith("data.") and equals) or os.path.exists(argument):
            paths.append(Path(argument).expanduser())
        elif key.startswith("data.columns."):
            column = key.removeprefix("data.columns.")
            settings.setdefault("columns", {})[column] = value.lower() != "false" and value
        else:
            require(key in ("data.tab", "data.date_format"), f"There is no {key} for this command.")
            settings[key.removeprefix("data.")] = value
    require(paths, "Name a recording, a folder or a manifest.")
    return list(listed(paths, settings))


def carried(recordings: Sequence[Listed]) -> list[str]:
    return list(dict.fromkeys(column for recording in recordings for column in recording.about))


class Printer:
    """Writes CSV to standard output, a row at a time."""

    def __init__(self, columns: Sequence[str], decimals: int) -> None:
        self._columns, self._decimals = columns, decimals
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self._writer.writerow(columns)

    def print(self, row: Mapping[str, Any]) -> None:
        self._writer.writerow(self._cell(row.get(column)) for column in self._columns)
        sys.stdout.flush()

    def _cell(self, value: Any) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.{self._decimals}f}"
        return as_text(value or "")
