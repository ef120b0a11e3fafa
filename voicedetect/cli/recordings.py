"""What `predict` and `measure` share: the recordings that they are given, and their CSV."""

import argparse
import csv
import errno
import io
import json
import math
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from voicedetect.audio.files import split_fragment
from voicedetect.cli.patterns import expand
from voicedetect.corpora.listing import Listed, listed
from voicedetect.errors import require
from voicedetect.storage.spreadsheet import as_text


def add_recordings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="FILE_FOLDER_OR_MANIFEST",
        help="a.wav#t=0.2,1 is a stretch of a file in seconds, and a.wav#channel=2 one channel. "
        "After a manifest may come data.tab=, data.date_format= and data.columns.NAME=",
    )


def read_recordings(arguments: Sequence[str]) -> list[Listed]:
    """Lists the recordings in files, folders, patterns and manifests, with any `data.` keys."""
    paths, settings = [], dict[str, Any]()
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not (key.startswith("data.") and equals) or os.path.exists(argument):
            file, _ = split_fragment(path := Path(argument).expanduser())
            fragment = path.name.removeprefix(file.name)
            paths += [Path(f"{match}{fragment}") for match in expand(file)]
        elif key.startswith("data.columns."):
            column = key.removeprefix("data.columns.")
            settings.setdefault("columns", {})[column] = value.lower() != "false" and value
        else:
            require(key in ("data.tab", "data.date_format"), f"There is no {key} for this command.")
            settings[key.removeprefix("data.")] = value
    require(paths, "Name a recording, a folder or a manifest.")
    return list(listed(paths, settings))


def carried(recordings: Sequence[Listed]) -> list[str]:
    """The manifest's columns that are printed beside the results, such as speaker and date."""
    return list(dict.fromkeys(column for recording in recordings for column in recording.about))


class Printer:
    """Writes CSV or a JSON list to standard output, a row at a time, in UTF-8 if redirected.

    A closed pipe raises `BrokenPipeError`. With `keep_going`, further rows are dropped instead.
    """

    def __init__(
        self, columns: Sequence[str], decimals: int, keep_going: bool = False, as_json: bool = False
    ) -> None:
        self._columns, self._decimals, self._keep_going = columns, decimals, keep_going
        self._as_json, self._rows = as_json, 0
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        self._write("[" if as_json else _csv_line(columns))

    def print(self, row: Mapping[str, Any]) -> None:
        if self._as_json:
            values = {column: _json_value(row.get(column)) for column in self._columns}
            self._write(f"{',' if self._rows else ''}\n{json.dumps(values)}")
        else:
            self._write(_csv_line([self._cell(row.get(column)) for column in self._columns]))
        self._rows += 1

    def close(self) -> None:
        self._write("\n]\n" if self._as_json else "")

    def _write(self, text: str) -> None:
        try:
            sys.stdout.write(text)
            sys.stdout.flush()
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second
                raise
            if not self._keep_going:
                raise BrokenPipeError from error
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _cell(self, value: Any) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.{self._decimals}f}"
        return as_text(value or "")


def _csv_line(cells: Sequence[str]) -> str:
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(cells)
    return line.getvalue()


def _json_value(value: Any) -> Any:
    """JSON has no infinity, so the open end of an interval is null."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
