"""The Perceptual Voice Qualities Database as published: one file per speaker, with all tasks."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voicedetect.audio.files import files_under
from voicedetect.corpora import cells
from voicedetect.corpora.base import Corpus, Reader, existing_path, recordings
from voicedetect.corpora.names import HEALTHY, PATHOLOGICAL, name_key
from voicedetect.corpora.sheets import Columns, Sheet, read_sheets
from voicedetect.errors import require
from voicedetect.storage.cache import Cache

_SPEAKER = re.compile(r"(BL|LA|NYU|PT|SJ|ST)\s*(\d+)", re.IGNORECASE)
_SECOND_COPIES = {"LA90026", "PT070", "PT006"}  # of LA9026, PT007 and PT078
_PEOPLE = {
    "speaker": ["Participant ID"],
    "sex": ["Gender"],
    "age": ["Age"],
    "diagnosis": ["Diagnosis"],
}
_RATINGS = {
    "speaker": ["File"],
    "scale": ["Characteristics"],
    "mean": ["Average all ratings all times", "Average Values", "Average"],
}


@dataclass
class PVQD(Reader):
    """Reads PVQD, with its CAPE-V and GRBAS ratings, from `path`, the unzipped folder.

    Example:
        >>> PVQD("data/pvqd")
    """

    path: str | None = None

    def read(self, cache: Cache) -> Corpus:
        """Lists the recordings with their mean ratings, without those published twice."""
        root = existing_path(self.path, "the unzipped PVQD folder")
        files = list(files_under(root))
        audio = [file for file in files if file.suffix.lower() == ".wav" and _speaker(file.name)]
        require(audio, f"{root} holds no PVQD recordings, such as BL01 ENSS.wav. Unzip it first.")
        people = _people(_sheets(root, files, "demographics", _PEOPLE))
        ratings = _ratings(_sheets(root, files, "bothscales|only", _RATINGS))
        rows, left_out = [], Counter[str]()
        for file in audio:
            if (speaker := _speaker(file.name)) in _SECOND_COPIES:
                left_out["published twice, under two IDs"] += 1
            elif speaker not in people:
                left_out["no row in the table"] += 1
            else:
                rows.append({"path": file, **people[speaker], **ratings[speaker]})
        return Corpus("pvqd", "pvqd", "all", recordings(rows), left_out)


def _speaker(text: str) -> str:
    """The rating sheets spell some SJ speakers ST."""
    found = _SPEAKER.match(text)
    return found[1].upper().replace("ST", "SJ") + found[2] if found else ""


def _sheets(root: Path, files: list[Path], pattern: str, columns: Columns) -> list[Sheet]:
    books = [
        f for f in files if f.suffix.lower() == ".xlsx" and re.search(pattern, name_key(f.stem))
    ]
    require(books, f"{root} needs Demographics.xlsx and Ratings_both_scales.xlsx. Add them.")
    # The workbook with both scales holds all that the others do.
    books = [book for book in books if "both" in name_key(book.stem)] or books
    sheets = [sheet for book in books for sheet in read_sheets(book, columns, list(columns))]
    for sheet in sheets:  # statistics stand under the last speaker
        sheet.keep([at for at, cell in enumerate(sheet.columns["speaker"]) if _speaker(cell)])
    return sheets


def _people(sheets: list[Sheet]) -> dict[str, dict[str, Any]]:
    """In place of a diagnosis, N and Y say whether the speaker has a voice complaint."""
    people = {}
    for sheet in sheets:
        speakers, diagnoses = map(_speaker, sheet.columns["speaker"]), sheet.columns["diagnosis"]
        details = zip(speakers, cells.sexes(sheet), cells.ages(sheet), diagnoses, strict=True)
        for speaker, sex, age, diagnosis in details:
            people[speaker] = {
                "speaker": speaker,
                "label": {"": "", "N": HEALTHY}.get(diagnosis.upper(), PATHOLOGICAL),
                "sex": sex,
                "age": age,
                "diagnosis": "" if diagnosis.upper() in ("N", "Y") else diagnosis,
                "site": speaker.rstrip("0123456789"),
            }
    return people


def _ratings(sheets: list[Sheet]) -> dict[str, dict[str, str]]:
    """CAPE-V's scales and GRBAS's grade go by their own names, and its others as grbas_NAME."""
    ratings: dict[str, dict[str, str]] = defaultdict(dict)
    for sheet in sheets:
        for speaker, scale, mean in zip(*map(sheet.columns.__getitem__, _RATINGS), strict=True):
            name = re.sub(r"^cape-?v |^grbas (?=grade)", "", scale.lower()).replace(" ", "_")
            ratings[_speaker(speaker)][name] = mean
    return ratings
