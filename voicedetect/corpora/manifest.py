"""A user's own recordings: a table, or folders named after the two classes."""

import io
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pandas as pd

from voicedetect.audio.files import NOT_AUDIO, scan
from voicedetect.audio.location import WHOLE, split_fragment
from voicedetect.corpora import cells
from voicedetect.corpora.base import ASKED, Corpus, Reader, existing_path, recordings
from voicedetect.corpora.headers import (
    AGE_UNITS,
    COLUMNS,
    Headers,
    listed,
    resembling,
    setting,
    unit_of,
)
from voicedetect.corpora.labels import HEALTHY, PATHOLOGICAL
from voicedetect.corpora.manifest_sheet import check_one_label, column_notes, find_sheet
from voicedetect.corpora.paths import locate
from voicedetect.corpora.raters import settle_rater_column
from voicedetect.corpora.selections import selections, split_folds
from voicedetect.corpora.sheets import Sheet
from voicedetect.corpora.speaker_checks import check_one_person_per_id
from voicedetect.corpora.speaker_ids import canonical_id
from voicedetect.corpora.speaker_rows import spread_facts
from voicedetect.corpora.task_names import task_key
from voicedetect.corpora.tasks import select_tasks
from voicedetect.corpora.visit_columns import check_visits_are_named
from voicedetect.errors import UserError, require, some_of
from voicedetect.storage.cache import Cache

CARRIED = ("speaker", "date", "visit", "task", "site")  # from a manifest to what is said of it
_UNLESS = {
    "label": ", unless data.skip_unlabelled=true. A label does not pass to another visit",
    "task": ", unless data.columns.task=false",
}
_DECLARE = "If every recording is of a different person, set data.one_recording_per_speaker=true."


@dataclass
class Manifest(Reader):
    path: str | pd.DataFrame | None = None
    task: str | list[str] | None = None  # selects by the task column, or else names the task
    one_recording_per_speaker: bool = False
    healthy: Any = None
    pathological: Any = None
    female: Any = None
    male: Any = None
    date_format: str | None = None
    columns: dict[str, Any] | None = None  # our name -> its header, or False to ignore it
    tab: str | None = None
    skip_unlabelled: bool = False

    def read(self, cache: Cache) -> Corpus:
        return self.read_for(cache, None)

    def read_for(self, cache: Cache, column: str | None) -> Corpus:
        return select_tasks(self._read(column), self.task)

    def listing(self) -> tuple[list[dict[str, str]], list[str]]:
        """The recordings in the table's order, with those of `CARRIED` that it has; and notes."""
        kept = ("path", "start", "end", "duration", "channel", *CARRIED)
        headers = Headers((self.columns or {}) | {c: False for c in COLUMNS if c not in kept})
        headers.needed = ("path",)
        content = self._dataframe_as_csv()
        path = Path("The DataFrame") if content else existing_path(str(self.path), "a manifest")
        with content or path.open("rb") as stream:
            sheet, notes = find_sheet(path, stream, headers, self._tab())
        sheet.keep([row for row, cell in enumerate(sheet.columns["path"]) if cell])
        check_visits_are_named(sheet, headers)
        rows, more = self._rows(sheet, path.parent, required=("speaker",))
        dates = [row["date"] for row in rows]
        check_one_person_per_id(sheet, *_sexes_and_ages(sheet, Headers(self.columns)), dates)
        carried = [{k: row[k] for k in ("path", *CARRIED) if k in sheet.columns} for row in rows]
        return carried, column_notes(sheet, headers) + notes + more

    def _dataframe_as_csv(self) -> IO[bytes] | None:
        if not isinstance(self.path, pd.DataFrame):
            return None
        table = self.path.reset_index() if any(self.path.index.names) else self.path
        return io.BytesIO(table.to_csv(index=False).encode())

    def _tab(self) -> str | None:
        return None if self.tab is None else str(self.tab)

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

    def _corpus(self, rows: list[dict[str, Any]], notes: list[str], not_audio: int = 0) -> Corpus:
        left_out = +Counter({NOT_AUDIO: not_audio})
        return Corpus("manifest", None, "", recordings(rows), left_out, notes=notes)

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
        return self._corpus(rows, found.notes(), in_a_class)

    def _from_table(
        self, path: Path, stream: IO[bytes], folder: Path, column: str | None
    ) -> Corpus:
        headers = Headers(self.columns, column)
        sheet, notes = find_sheet(path, stream, headers, self._tab())
        similar = resembling("speaker", list(sheet.unused))
        require(
            "speaker" in sheet.columns or self.one_recording_per_speaker,
            f"{path} has no speaker column, and a speaker on both sides of a split inflates every "
            f"result. Add the column, or name it, as in "
            f"{setting('speaker', (similar or ['HEADER'])[0])}. {_DECLARE}",
        )
        if not column:
            check_one_label(sheet, headers, self._labels())
        notes += spread_facts(sheet, headers.needed[1])
        settle_rater_column(sheet, headers)
        check_visits_are_named(sheet, headers)
        labelled = ["label"] * (not column and not self.skip_unlabelled)
        rows, more = self._rows(sheet, folder, ("path", "speaker", *labelled, "task"))
        check_one_person_per_id(sheet, *([row[c] for row in rows] for c in ("sex", "age", "date")))
        return self._corpus(rows, column_notes(sheet, headers) + notes + more)

    def _rows(
        self, sheet: Sheet, folder: Path, required: tuple[str, ...]
    ) -> tuple[list[dict[str, Any]], list[str]]:
        """With notes. No cell may be empty in the `required` columns that the sheet has."""
        columns = self._columns(sheet, required)
        notes = _cell_notes(sheet, columns)
        files, moved = locate(sheet, folder)
        columns["path"] = [
            _with_fragment(sheet, row, file, selection.fragment())
            for row, (file, selection) in enumerate(zip(files, columns.pop("part"), strict=True))
        ]
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return rows, notes + moved

    def _label_column(self, sheet: Sheet) -> list[str]:
        hint = "Mend it, or name its class, as in data.healthy=0 data.pathological=1,polyp."
        words, declared = self._labels(), {HEALTHY: self.healthy, PATHOLOGICAL: self.pathological}
        if ASKED in sheet.columns:  # then the label is a side matter, and may be anything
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
            "diagnosis": lambda: sheet.columns.get("diagnosis", [""] * len(sheet)),
            "date": lambda: cells.dates(sheet, "date", self.date_format),
            "site": lambda: _names(sheet, "site", cells.word_of),
            "task": lambda: _names(sheet, "task", task_key),
            "part": lambda: selections(sheet),
        }
        if "visit" in sheet.columns:
            readers["visit"] = lambda: _names(sheet, "visit", cells.word_of)
        if "rater" in sheet.columns:
            readers["rater"] = lambda: [cell.casefold() for cell in sheet.columns["rater"]]
        if ASKED in sheet.columns:
            readers[ASKED] = lambda: sheet.columns[ASKED]
        if "fold" in sheet.columns:
            readers["fold"] = lambda: cells.whole_numbers(sheet, "fold")
        if "split" in sheet.columns:
            speakers = sheet.columns.get("speaker", sheet.columns["path"])
            readers["fold"] = lambda: split_folds(sheet, speakers)
        columns, faults = {}, []
        for name, read in readers.items():
            try:
                columns[name] = read()
                if name in required and name in sheet.columns and "" in columns[name]:
                    way_out = f"Each row needs one{_UNLESS.get(name, '')}."
                    raise sheet.complain(columns[name].index(""), f"no {name}. {way_out}")
            except UserError as fault:
                faults.append(str(fault))
        require(not faults, "\n".join(faults))
        return columns


def _speakers(sheet: Sheet) -> list[str]:
    first_spelling: dict[str, str] = {}
    for row, speaker in enumerate(sheet.columns.get("speaker", [])):
        other = first_spelling.setdefault(canonical_id(speaker), speaker)
        if other != speaker:
            raise sheet.complain(
                row,
                f"speaker {speaker!r} may be the same person as {other!r}. "
                "Spell them alike if so, and clearly differently if not.",
            )
    return sheet.columns.get("speaker", sheet.columns["path"])


def _sexes_and_ages(sheet: Sheet, headers: Headers) -> tuple[list[str], list[float]]:
    """Reads them from ignored columns, in any coding, as they serve only to check the IDs."""
    names, found = list(sheet.unused), {}
    for ours in ("sex", "age"):
        name = next((names[at] for at in headers.candidates(ours, names)), "")
        found[ours] = name, sheet.unused.get(name, [""] * len(sheet))
    words = cells.vocabulary(cells.SEX_SPELLINGS)
    sexes = ["" if cells.is_no_answer(cell) else cells.word_of(cell) for cell in found["sex"][1]]
    unit = unit_of(found["age"][0], AGE_UNITS) or math.nan
    ages = [cells.quantity(cell, AGE_UNITS, unit) for cell in found["age"][1]]
    ages = [age if 0 <= age <= 120 else math.nan for age in ages]
    return [words.get(sex, sex) for sex in sexes], ages


def _names(sheet: Sheet, ours: str, key: Callable[[str], str]) -> list[str]:
    """Each under its first spelling, whatever its case."""
    first: dict[str, str] = {}
    return [
        "" if cells.is_unknown(cell) else first.setdefault(key(cell), cell)
        for cell in sheet.columns.get(ours, [""] * len(sheet))
    ]


def _with_fragment(sheet: Sheet, row: int, file: Path, fragment: str) -> str:
    if fragment and split_fragment(file)[1] != WHOLE:
        raise sheet.complain(row, "both the path and the columns choose a part. Keep one of them.")
    return f"{file}{fragment}"


def _cell_notes(sheet: Sheet, columns: dict[str, list[Any]]) -> list[str]:
    notes = []
    if unit_of(sheet.headers.get("age", ""), AGE_UNITS) != 1:
        notes.append(f"Converted {sheet.headers['age']!r} to years.")
    for ours in (ours for ours in ("sex", "age", "date", "site") if ours in sheet.columns):
        pairs = zip(sheet.columns[ours], columns[ours], strict=True)
        if unknown := [cell for cell, value in pairs if cell and (value == "" or pd.isna(value))]:
            spellings = listed(list(dict.fromkeys(unknown)))
            notes.append(f"The {ours} counts as unknown in {len(unknown)} row(s): {spellings}.")
    return notes
