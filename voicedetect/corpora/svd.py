"""The Saarbrücken Voice Database, in folders or in the archives as downloaded."""

import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from voicedetect.audio.files import files_under, is_hidden
from voicedetect.audio.location import open_source
from voicedetect.corpora import cells
from voicedetect.corpora.base import (
    Corpus,
    Reader,
    TaskMissing,
    check_task,
    existing_path,
    recordings,
)
from voicedetect.corpora.labels import HEALTHY, PATHOLOGICAL
from voicedetect.corpora.sheets import Sheet, read_sheets
from voicedetect.errors import UserError, require
from voicedetect.storage.cache import Cache

UTTERANCES = {"phrase": ["phrase"], "vowels": ["a_n", "i_n", "u_n"], "a": ["a_n"]}
SPEECH_FILE = re.compile(r"(\d+)-(phrase|[aiu]_n)\.(nsp|wav|flac)", re.IGNORECASE)
TABLE_FILE = re.compile(r"(voice_data|summary|overview)\.(csv|xlsx)", re.IGNORECASE)

_COLUMNS = {
    "visit": ["AufnahmeID"],
    "label": ["AufnahmeTyp"],
    "date": ["AufnahmeDatum"],
    "speaker": ["SprecherID"],
    "born": ["Geburtsdatum"],
    "sex": ["Geschlecht"],
    "diagnosis": ["Pathologien"],
}
_FORMAT_RANK = {"nsp": 0, "wav": 1, "flac": 2}  # the original first
_SWAPPED_WITH_EGG = {139, 141, 980, 1697}
_CORRUPT = {713}
_VOWELS_CUT_WRONGLY = {1573}
_SINGERS = {"gesangsstimme", "sangerstimme"}


@dataclass
class SVD(Reader):
    path: str | None = None
    task: str = "phrase"
    table: str | None = None
    date_format: str | None = None

    def read(self, cache: Cache) -> Corpus:
        check_task(self.task, "SVD")
        root = existing_path(self.path, "the SVD folder")
        files = list(_with_archive_members(root))
        speech = _speech_by_visit(files)
        require(speech, f"{root} holds no SVD recordings, such as 1-phrase.nsp or 1-a_n.wav.")
        visits = self._visits(root, files)
        wanted = UTTERANCES[self.task]
        if not any(set(wanted) <= set(found) for found in speech.values()):
            has = [t for t, u in UTTERANCES.items() if any({*u} <= {*f} for f in speech.values())]
            raise TaskMissing(
                f"{root} has no visit with {' and '.join(wanted)}, which data.task={self.task} "
                f"needs. It has: {', '.join(has) or 'no whole task'}."
            )
        rows, left_out = [], Counter[str]()
        for visit, found in speech.items():
            paths = [found[utterance] for utterance in wanted if utterance in found]
            if reason := self._flaw(visit, visits.get(visit), len(paths) == len(wanted)):
                left_out[reason] += len(paths)
            else:
                rows += [{**visits[visit], "path": path} for path in paths]
        require(rows, f"No recording in {root} is left: {dict(+left_out)}. Check data.table.")
        return Corpus("svd", "svd", self.task, recordings(rows), +left_out)

    def _flaw(self, visit: int, row: dict[str, Any] | None, complete: bool) -> str | None:
        if visit in _SWAPPED_WITH_EGG:
            return "audio and EGG are swapped"
        if visit in _CORRUPT or (visit in _VOWELS_CUT_WRONGLY and self.task != "phrase"):
            return "known to be corrupt or cut wrongly"
        if row is None:
            return "no row in the table"
        diagnoses = {cells.word_of(name) for name in row["diagnosis"].split(",")}
        if row["label"] == PATHOLOGICAL and diagnoses <= _SINGERS:
            return "labelled only as a singer"
        return None if complete else "the visit lacks one of the vowels"

    def _visits(self, root: Path, files: list[Path]) -> dict[int, dict[str, Any]]:
        tables = [file for file in files if TABLE_FILE.fullmatch(file.name)]
        # A results folder beside the recordings has a summary.csv of its own.
        tables = [file for file in tables if not any(file.parent.glob("*/fold*/metrics.json"))]
        if self.table:
            tables = [Path(self.table).expanduser()]
            require(tables[0].is_file(), f"data.table={self.table} does not exist.")
        require(
            tables,
            f"{root} has no voice_data.csv, summary.csv or overview.csv, so its recordings have "
            "no speakers or labels. Put the table there, or set data.table to it.",
        )
        visits: dict[int, dict[str, Any]] = {}
        for table in tables:
            with open_source(table) as stream:
                sheet = read_sheets(table, stream, _COLUMNS, ["visit", "label", "speaker"])[0]
            for at, row in enumerate(self._rows(sheet)):
                known = visits.setdefault(row["visit"], row)
                if (known["speaker"], known["label"]) != (row["speaker"], row["label"]):
                    raise sheet.complain(
                        at,
                        f"visit {row['visit']} has another speaker or label elsewhere. "
                        "Mend the row, or set data.table to the table to trust.",
                    )
        return visits

    def _rows(self, sheet: Sheet) -> Iterator[dict[str, Any]]:
        labels = cells.categories(sheet, "label", {"n": HEALTHY, "p": PATHOLOGICAL}, "Use n or p.")
        if "" in labels:
            raise sheet.complain(labels.index(""), "AufnahmeTyp is empty. Use n or p.")
        for visit, speaker, label, sex, day, born, diagnosis in zip(
            cells.whole_numbers(sheet, "visit"),
            cells.whole_numbers(sheet, "speaker"),
            labels,
            cells.categories(sheet, "sex", cells.vocabulary(cells.SEX_SPELLINGS), "Use m or w."),
            cells.dates(sheet, "date", self.date_format),
            cells.dates(sheet, "born", self.date_format),
            sheet.columns.get("diagnosis", [""] * len(sheet)),
            strict=True,
        ):
            yield {
                "visit": visit,
                "speaker": str(speaker),
                "label": label,
                "sex": sex,
                "age": _age(born, day),
                "date": day,
                "diagnosis": ", ".join(sorted(name.strip() for name in diagnosis.split(","))),
            }


def _age(born: str, day: str) -> float:
    if not (born and day):
        return float("nan")
    years = date.fromisoformat(day).year - date.fromisoformat(born).year - (day[5:] < born[5:])
    return years % 100  # a two-digit birth year can land a century late


def _speech_by_visit(files: list[Path]) -> dict[int, dict[str, Path]]:
    """One file per visit and utterance, though a visit is in an archive for each diagnosis."""
    matches = [(match, file) for file in files if (match := SPEECH_FILE.fullmatch(file.name))]
    speech: dict[int, dict[str, Path]] = defaultdict(dict)
    for match, file in sorted(matches, key=lambda pair: _FORMAT_RANK[pair[0][3].lower()]):
        speech[int(match[1])].setdefault(match[2].lower(), file)
    return speech


def _with_archive_members(root: Path) -> Iterator[Path]:
    for file in files_under(root) if root.is_dir() else [root]:
        if file.suffix.lower() != ".zip":
            yield file
            continue
        try:
            with zipfile.ZipFile(file) as archive:
                names = archive.namelist()
        except zipfile.BadZipFile as error:
            raise UserError(f"{file} is damaged or incomplete. Download it again.") from error
        yield from (file / name for name in names if not any(map(is_hidden, name.split("/"))))
