"""A user's own recordings: a table, or folders named after the two classes."""

import io
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pandas as pd

from voicedetect.audio.files import NOT_AUDIO, WHOLE, scan, split_fragment
from voicedetect.corpora import cells
from voicedetect.corpora.base import (
    ASKED,
    Corpus,
    Reader,
    TaskMissing,
    existing_path,
    listed_tasks,
    recordings,
)
from voicedetect.corpora.headers import (
    AGE_UNITS,
    COLUMNS,
    Headers,
    ignored_note,
    quoted,
    resembling,
    setting,
    unit_of,
)
from voicedetect.corpora.manifest_checks import check_one_person_per_id, check_visits_are_named
from voicedetect.corpora.manifest_paths import locate
from voicedetect.corpora.manifest_sheet import (
    check_one_label,
    column_notes,
    fill_from_speaker_rows,
    find_sheet,
)
from voicedetect.corpora.names import HEALTHY, PATHOLOGICAL, canonical_id, find_task, task_key
from voicedetect.corpora.raters import settle_rater_column
from voicedetect.corpora.sheets import Sheet, as_rows
from voicedetect.errors import UserError, require, some_of
from voicedetect.storage.cache import Cache

CARRIED = ("speaker", "date", "visit", "task", "site")  # copied from a manifest into results
MOST_TASKS = 8
_UNLESS = {
    "label": ", unless data.skip_unlabelled=true. A label does not pass to another visit",
    "task": ", unless data.columns.task=false",
}
_DECLARE = "If every recording is of a different person, set data.one_recording_per_speaker=true."


@dataclass
class Manifest(Reader):
    """Reads your own recordings from a table, or from healthy/ and pathological/ folders.

    Args:
        path: A CSV file, a workbook, a DataFrame or a folder.
        task: The tasks to keep; all by default. Without a task column, it only names the task.
        one_recording_per_speaker: Confirms that no speaker column is needed.
        healthy, pathological, female, male: Your own spellings of each, as a value or a list.
        date_format: Such as "%d/%m/%Y", for dates that could be read in two ways.
        columns: Maps a role, such as "speaker", to its header, or to False to ignore it.
        tab: The workbook's tab to read.
        skip_unlabelled: Allows rows without a label, which are then left out.

    Example:
        >>> Manifest("study.xlsx", healthy=0, pathological=1, columns={"speaker": "Code"})
    """

    path: str | pd.DataFrame | None = None
    task: str | list[str] | None = None
    one_recording_per_speaker: bool = False
    healthy: Any = None
    pathological: Any = None
    female: Any = None
    male: Any = None
    date_format: str | None = None
    columns: dict[str, Any] | None = None
    tab: str | None = None
    skip_unlabelled: bool = False

    def read(self, cache: Cache) -> Corpus:
        """Lists the recordings with their labels."""
        return self.read_for(cache, None)

    def read_for(self, cache: Cache, column: str | None) -> Corpus:
        """Lists the recordings of the chosen tasks, with a target's `column` as `ASKED`."""
        return select_tasks(self._read(column), self.task)

    def listing(self) -> tuple[list[dict[str, str]], list[str]]:
        """Returns the recordings in the table's order, with its `CARRIED` columns, and notes."""
        kept = ("path", "start", "end", "duration", "channel", *CARRIED)
        headers = Headers((self.columns or {}) | {c: False for c in COLUMNS if c not in kept})
        headers.needed = ("path",)
        content = self._dataframe_as_csv()
        path = Path("The DataFrame") if content else existing_path(str(self.path), "a manifest")
        with content or path.open("rb") as stream:
            sheet, notes = find_sheet(path, stream, headers, self.tab)
        sheet.keep([row for row, cell in enumerate(sheet.columns["path"]) if cell])
        check_visits_are_named(sheet, headers)
        rows, more = self._rows(sheet, path.parent, required=("speaker",))
        dates = [row["date"] for row in rows]
        check_one_person_per_id(sheet, *_sexes_and_ages(sheet, Headers(self.columns)), dates)
        carried = [{k: row[k] for k in ("path", *CARRIED) if k in sheet.columns} for row in rows]
        return carried, column_notes(sheet, headers) + ignored_note([*sheet.unused]) + notes + more

    def _dataframe_as_csv(self) -> IO[bytes] | None:
        if not isinstance(self.path, pd.DataFrame):
            return None
        table = self.path.reset_index() if any(self.path.index.names) else self.path
        return io.BytesIO(table.to_csv(index=False).encode())

    def _read(self, column: str | None) -> Corpus:
        require(
            isinstance(self.one_recording_per_speaker, bool),
            "data.one_recording_per_speaker must be true or false.",
        )
        if content := self._dataframe_as_csv():
            return self._from_table(Path("The DataFrame"), content, Path.cwd(), column)
        path = existing_path(self.path, "a manifest, or a folder with healthy/ and pathological/")
        if path.is_dir():
            require(column in (None, "label"), f"Folders have no {column}. Use a table.")
            corpus = self._from_folders(path)
            return replace(corpus, table=corpus.table.assign(**{ASKED: corpus.table["label"]}))
        with path.open("rb") as stream:
            return self._from_table(path, stream, path.parent, column)

    def _labels(self) -> dict[str, str]:
        return cells.vocabulary(
            cells.LABEL_SPELLINGS, healthy=self.healthy, pathological=self.pathological
        )

    def _from_folders(self, root: Path) -> Corpus:
        words, found = self._labels(), scan(root)
        files = [file.relative_to(root) for file in found.audio]
        require(files, " ".join([f"{root} holds no audio files.", *found.notes()]))
        strays = sorted({f.parts[0] for f in files if cells.word_of(f.parts[0]) not in words})
        require(
            not strays,
            f"{root} has audio outside healthy/ and pathological/: {some_of(strays)}. Move it, "
            "name its class as in data.pathological=[FOLDER], or set data.path to a manifest.",
        )
        require(
            self.one_recording_per_speaker,
            f"The folders in {root} do not say who speaks, and a speaker on both sides of a split "
            f"inflates every result. Use a manifest with a speaker column. {_DECLARE}",
        )
        rows = [
            {"path": root / f, "speaker": f.as_posix(), "label": words[cells.word_of(f.parts[0])]}
            for f in files
        ]
        others = [file.relative_to(root) for file in found.passed_over.get(NOT_AUDIO, [])]
        in_a_class = sum(cells.word_of(file.parts[0]) in words for file in others)
        left_out = +Counter({NOT_AUDIO: in_a_class})
        return Corpus("manifest", None, "", recordings(rows), left_out, notes=found.notes())

    def _from_table(
        self, path: Path, stream: IO[bytes], folder: Path, column: str | None
    ) -> Corpus:
        headers = Headers(self.columns, column)
        sheet, notes = find_sheet(path, stream, headers, self.tab)
        similar = resembling("speaker", list(sheet.unused))
        require(
            "speaker" in sheet.columns or self.one_recording_per_speaker,
            f"{path} has no speaker column, and a speaker on both sides of a split inflates every "
            f"result. Add the column, or name it, as in "
            f"{setting('speaker', (similar or ['HEADER'])[0])}. {_DECLARE}",
        )
        if not column:
            check_one_label(sheet, headers, self._labels())
        notes += fill_from_speaker_rows(sheet, headers.needed[1])
        settle_rater_column(sheet, headers)
        check_visits_are_named(sheet, headers)
        labelled = [] if column or self.skip_unlabelled else ["label"]
        rows, more = self._rows(sheet, folder, ("path", "speaker", *labelled, "task"))
        check_one_person_per_id(sheet, *([row[c] for row in rows] for c in ("sex", "age", "date")))
        notes = column_notes(sheet, headers) + notes + more
        return Corpus("manifest", None, "", recordings(rows), notes=notes, ignored=[*sheet.unused])

    def _rows(
        self, sheet: Sheet, folder: Path, required: tuple[str, ...]
    ) -> tuple[list[dict[str, Any]], list[str]]:
        """Returns the rows and notes. The `required` columns may have no empty cell."""
        columns = self._columns(sheet, required)
        notes = _cell_notes(sheet, columns)
        files, moved = locate(sheet, folder)
        columns["path"] = [
            _with_fragment(sheet, row, file, selection.fragment())
            for row, (file, selection) in enumerate(zip(files, columns.pop("part"), strict=True))
        ]
        return as_rows(**columns), notes + moved

    def _label_column(self, sheet: Sheet) -> list[str]:
        hint = "Mend it, or name its class, as in data.healthy=0 data.pathological=1,polyp."
        words, declared = self._labels(), {HEALTHY: self.healthy, PATHOLOGICAL: self.pathological}
        if ASKED in sheet.columns:  # then the label is not the target, and may be anything
            return cells.categories(sheet, "label", words, hint, lambda cell: True)
        hint += " For more classes or numbers, set target=classes or target=rating."
        cells.check_initials(sheet, "label", words, declared)
        return cells.categories(sheet, "label", words, hint)

    def _columns(self, sheet: Sheet, required: tuple[str, ...]) -> dict[str, list[Any]]:
        """Reads every column before it complains, so that one run shows all that are faulty."""
        readers: dict[str, Callable[[], list[Any]]] = {
            "path": lambda: sheet.columns["path"],
            "speaker": lambda: _speakers(sheet),
            "label": lambda: self._label_column(sheet),
            "sex": lambda: cells.sexes(sheet, female=self.female, male=self.male),
            "age": lambda: cells.ages(sheet),
            "diagnosis": lambda: sheet.column("diagnosis"),
            "date": lambda: cells.dates(sheet, "date", self.date_format),
            "site": lambda: _names(sheet, "site", cells.word_of),
            "task": lambda: _names(sheet, "task", task_key),
            "part": lambda: cells.selections(sheet),
        }
        optional: dict[str, Callable[[], list[Any]]] = {
            "visit": lambda: _names(sheet, "visit", cells.word_of),
            "rater": lambda: [cell.casefold() for cell in sheet.columns["rater"]],
            ASKED: lambda: sheet.columns[ASKED],
            "fold": lambda: cells.whole_numbers(sheet, "fold"),
        }
        readers |= {role: read for role, read in optional.items() if role in sheet.columns}
        if "split" in sheet.columns:
            speakers = sheet.columns.get("speaker", sheet.columns["path"])
            readers["fold"] = lambda: cells.split_folds(sheet, speakers)
        columns, faults = {}, []
        for name, read in readers.items():
            try:
                columns[name] = read()
                if name in required and name in sheet.columns and "" in columns[name]:
                    way_out = f"Each row needs one{_UNLESS.get(name, '')}."
                    raise sheet.row_error(columns[name].index(""), f"no {name}. {way_out}")
            except UserError as fault:
                faults.append(str(fault))
        require(not faults, "\n".join(faults))
        return columns


def _speakers(sheet: Sheet) -> list[str]:
    first_spelling: dict[str, str] = {}
    for row, speaker in enumerate(sheet.columns.get("speaker", [])):
        other = first_spelling.setdefault(canonical_id(speaker), speaker)
        if other != speaker:
            raise sheet.row_error(
                row,
                f"speaker {speaker!r} may be the same person as {other!r}. "
                "Spell them alike if so, and clearly differently if not.",
            )
    return sheet.columns.get("speaker", sheet.columns["path"])


def _sexes_and_ages(sheet: Sheet, headers: Headers) -> tuple[list[str], list[float]]:
    """Reads sexes and ages from ignored columns, in any coding, only to check the IDs."""
    names, found = list(sheet.unused), {}
    for role in ("sex", "age"):
        name = next((names[at] for at in headers.candidates(role, names)), "")
        found[role] = name, sheet.unused.get(name, [""] * len(sheet))
    words = cells.vocabulary(cells.SEX_SPELLINGS)
    sexes = ["" if cells.is_no_answer(cell) else cells.word_of(cell) for cell in found["sex"][1]]
    unit = unit_of(found["age"][0], AGE_UNITS) or math.nan
    ages = [cells.quantity(cell, AGE_UNITS, unit) for cell in found["age"][1]]
    ages = [age if 0 <= age <= 120 else math.nan for age in ages]
    return [words.get(sex, sex) for sex in sexes], ages


def _names(sheet: Sheet, role: str, key: Callable[[str], str]) -> list[str]:
    """Returns a column in which names with the same `key` all take their first spelling."""
    first: dict[str, str] = {}
    return [
        "" if cells.is_unknown(cell) else first.setdefault(key(cell), cell)
        for cell in sheet.column(role)
    ]


def _with_fragment(sheet: Sheet, row: int, file: Path, fragment: str) -> str:
    if fragment and split_fragment(file)[1] != WHOLE:
        raise sheet.row_error(row, "both the path and the columns choose a part. Keep one of them.")
    return f"{file}{fragment}"


def _cell_notes(sheet: Sheet, columns: dict[str, list[Any]]) -> list[str]:
    notes = []
    if unit_of(sheet.headers.get("age", ""), AGE_UNITS) != 1:
        notes.append(f"Converted {sheet.headers['age']!r} to years.")
    for role in (role for role in ("sex", "age", "date", "site") if role in sheet.columns):
        pairs = zip(sheet.columns[role], columns[role], strict=True)
        if unknown := [cell for cell, value in pairs if cell and (value == "" or pd.isna(value))]:
            spellings = quoted(list(dict.fromkeys(unknown)))
            notes.append(f"The {role} counts as unknown in {len(unknown)} row(s): {spellings}.")
    return notes


def select_tasks(corpus: Corpus, wanted: Any) -> Corpus:
    """Keeps the `wanted` tasks: a name, a list, or None for all."""
    table, is_list = corpus.table, isinstance(wanted, list)
    names = listed_tasks(wanted) if is_list else [] if wanted is None else [str(wanted)]
    has = sorted(set(table["task"]) - {""})
    if not has:
        require(len(names) < 2, "A list of tasks needs a task column in the manifest. Add one.")
        return replace(corpus, task="".join(names), table=table.assign(task="".join(names)))
    if absent := [name for name in names if not find_task(name, has)]:
        raise TaskMissing(
            f"The manifest has no task {some_of(absent)}. Set data.task to one of "
            f"{some_of(has)}, or data.columns.task=false."
        )
    chosen = sorted({str(find_task(name, has)) for name in names} or has)
    require(
        len(chosen) <= MOST_TASKS,
        f"The manifest has {len(chosen)} tasks, and each gets a model. Choose up to {MOST_TASKS} "
        "with data.task=[...], or set data.columns.task=false for one model of them all.",
    )
    kept = table[table["task"].isin(chosen)].reset_index(drop=True)
    left_out = corpus.left_out + Counter({"of another task": len(table) - len(kept)})
    return replace(corpus, task=" + ".join(chosen), table=kept, left_out=left_out)
