"""The Saarbrücken Voice Database: its reader, and its download from Zenodo."""

import json
import logging
import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from voicedetect.audio.files import files_under, is_hidden
from voicedetect.corpora import cells
from voicedetect.corpora.base import (
    Corpus,
    Reader,
    TaskMissing,
    check_task,
    existing_path,
    recordings,
)
from voicedetect.corpora.download import fetch_bytes, fetch_file, unpack
from voicedetect.corpora.names import HEALTHY, PATHOLOGICAL, name_key
from voicedetect.corpora.sheets import Sheet, as_rows, read_sheets
from voicedetect.errors import UserError, require
from voicedetect.storage.cache import Cache
from voicedetect.storage.files import atomic_file

log = logging.getLogger(__name__)

UTTERANCES = {"phrase": ["phrase"], "vowels": ["a_n", "i_n", "u_n"], "a": ["a_n"]}
_SPEECH_FILE = re.compile(r"(\d+)-(phrase|[aiu]_n)\.(nsp|wav|flac)", re.IGNORECASE)
_TABLE_FILE = re.compile(r"(voice_data|summary|overview)\.(csv|xlsx)", re.IGNORECASE)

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
    """Reads the Saarbrücken Voice Database, from folders or from its zip archives.

    Args:
        path: The folder, or one archive.
        task: "phrase", "vowels" (/a/, /i/ and /u/), "a", or a list of these.
        table: The table of visits, voice_data.csv, if it is not under `path`.
        date_format: Such as "%d/%m/%Y", for dates that could be read in two ways.

    Example:
        >>> SVD("data/svd", task="a")
    """

    path: str | None = None
    task: str = "phrase"
    table: str | None = None
    date_format: str | None = None

    def read(self, cache: Cache) -> Corpus:
        """Lists the task's recordings, without the visits that have known faults."""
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
        tables = [file for file in files if _TABLE_FILE.fullmatch(file.name)]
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
            sheet = read_sheets(table, _COLUMNS, ["visit", "label", "speaker"])[0]
            for at, row in enumerate(self._rows(sheet)):
                known = visits.setdefault(row["visit"], row)
                if (known["speaker"], known["label"]) != (row["speaker"], row["label"]):
                    raise sheet.row_error(
                        at,
                        f"visit {row['visit']} has another speaker or label elsewhere. "
                        "Mend the row, or set data.table to the table to trust.",
                    )
        return visits

    def _rows(self, sheet: Sheet) -> list[dict[str, Any]]:
        labels = cells.categories(sheet, "label", {"n": HEALTHY, "p": PATHOLOGICAL}, "Use n or p.")
        if "" in labels:
            raise sheet.row_error(labels.index(""), "AufnahmeTyp is empty. Use n or p.")
        visits, speakers = (cells.whole_numbers(sheet, name) for name in ("visit", "speaker"))
        sexes = cells.categories(sheet, "sex", cells.vocabulary(cells.SEX_SPELLINGS), "Use m or w.")
        days, births = (cells.dates(sheet, name, self.date_format) for name in ("date", "born"))
        diagnoses = [sorted(map(str.strip, cell.split(","))) for cell in sheet.column("diagnosis")]
        return as_rows(
            visit=visits,
            speaker=map(str, speakers),
            label=labels,
            sex=sexes,
            age=map(_age, births, days),
            date=days,
            diagnosis=map(", ".join, diagnoses),
        )


def _age(born: str, day: str) -> float:
    if not (born and day):
        return float("nan")
    years = date.fromisoformat(day).year - date.fromisoformat(born).year - (day[5:] < born[5:])
    return years % 100  # a two-digit birth year can land a century late


def _speech_by_visit(files: list[Path]) -> dict[int, dict[str, Path]]:
    """One file per visit and utterance, though a visit is in an archive for each diagnosis."""
    matches = [(match, file) for file in files if (match := _SPEECH_FILE.fullmatch(file.name))]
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


# The download, which has one archive for each diagnosis.
URL = "https://zenodo.org/api/records/16874898"
TABLE_URL = "https://stimmdb.coli.uni-saarland.de/data/voice_data.csv"
CREDIT = (
    "Saarbrücken Voice Database, by M. Pützer and W. J. Barry, Saarland University.\n"
    "Licence: CC BY 4.0. Cite the authors and Zenodo record 16874898."
)


@dataclass(frozen=True)
class Archive:
    """One zip file of the Zenodo record."""

    name: str
    size: int
    checksum: str
    url: str


def list_archives(url: str) -> list[Archive]:
    """Lists the record's archives, except data.zip, which repeats the others in 18 GB."""
    try:
        archives = [
            Archive(
                unicodedata.normalize("NFC", file["key"]).removesuffix(".zip"),
                file["size"],
                file["checksum"],
                file["links"]["self"],
            )
            for file in json.loads(fetch_bytes(url))["files"]
            if file["key"].endswith(".zip") and file["key"] != "data.zip"
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{url} is not a Zenodo record with a list of files.") from error
    require(archives, f"{url} lists no archives by diagnosis.")
    return sorted(archives, key=lambda archive: archive.name)


def download(folder: Path, url: str, diagnoses: list[str]) -> None:
    """Downloads the healthy voices and the named diagnoses, or all if none is named."""
    archives = list_archives(url)
    known = {name_key(archive.name) for archive in archives}
    for diagnosis in diagnoses:
        require(
            name_key(diagnosis) in known, f"SVD has no diagnosis {diagnosis!r}. --list shows them."
        )
    wanted = {"healthy", *map(name_key, diagnoses)} if diagnoses else known
    chosen = [archive for archive in archives if name_key(archive.name) in wanted]
    log.info("%d archives, %.2f GB.", len(chosen), sum(archive.size for archive in chosen) / 1e9)

    for number, archive in enumerate(chosen, start=1):
        name = name_key(archive.name)
        receipt = folder / ".downloads" / f"{name}.json"
        if not _is_unpacked(folder, receipt, archive.checksum):
            fetch_file(archive.url, receipt.with_suffix(".partial"), archive.checksum)
            files = unpack(receipt.with_suffix(".partial"), partial(_destination, folder, name))
            kept = [file.relative_to(folder).as_posix() for file in files]
            with atomic_file(receipt) as scratch:
                scratch.write_text(json.dumps({"checksum": archive.checksum, "files": kept}))
        log.info("[%d/%d] %s", number, len(chosen), archive.name)

    table = folder / "voice_data.csv"
    described = all((folder / "tables" / name_key(archive.name)).is_dir() for archive in chosen)
    if not (described or table.exists()):
        # A mirror is trusted to hold the table too, so that nothing else is contacted.
        source = TABLE_URL if url == URL else urljoin(url, table.name)
        with atomic_file(table) as scratch:
            scratch.write_bytes(fetch_bytes(source))


def _is_unpacked(folder: Path, receipt: Path, checksum: str) -> bool:
    try:
        done = json.loads(receipt.read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    is_current = bool(done) and done["checksum"] == checksum
    return is_current and all((folder / file).is_file() for file in done["files"])


def _destination(folder: Path, archive: str, member: str) -> Path | None:
    if speech := _SPEECH_FILE.fullmatch(member):
        return folder / speech[1] / ("sentences" if speech[2] == "phrase" else "vowels") / member
    return folder / "tables" / archive / member if _TABLE_FILE.fullmatch(member) else None
