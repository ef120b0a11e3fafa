"""HUPA: one sustained /a/ per speaker, in its current release or the older Spanish one."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voicedetect.audio.files import files_under
from voicedetect.corpora import cells
from voicedetect.corpora.base import Corpus, Reader, check_task, existing_path, recordings
from voicedetect.corpora.names import GRBAS, HEALTHY, PATHOLOGICAL, name_key
from voicedetect.corpora.sheets import WORKBOOKS, Sheet, as_rows, read_sheets
from voicedetect.errors import require
from voicedetect.storage.cache import Cache

_CLASS_PREFIXES = {
    "healthy": HEALTHY,
    "normal": HEALTHY,
    "pathol": PATHOLOGICAL,
    "patol": PATHOLOGICAL,
}
_COLUMNS = {
    "original": ["Original file name", "Archivo", "Fichero", "Nombre"],
    "renamed": ["File name"],
    "age": ["Age", "Edad"],
    "sex": ["Sex"],
    "sexo": ["Sexo"],
    "diagnosis": ["Pathology", "Patología"],
    **{scale: [scale[0].upper()] for scale in GRBAS},
}
_SPANISH_SEXES = {"m": "female", "h": "male"}  # mujer, hombre


@dataclass
class HUPA(Reader):
    """Reads HUPA from `path`, the folder with its audio and workbook. Its only `task` is "a".

    Example:
        >>> HUPA("data/hupa")
    """

    path: str | None = None
    task: str = "a"

    def read(self, cache: Cache) -> Corpus:
        """Lists the recordings that have a row in the workbook."""
        check_task(self.task, "HUPA", has=("a",))
        root = existing_path(self.path, "the HUPA folder")
        files = list(files_under(root))
        # Nine names occur in both classes, so a name means nothing without its class.
        audio = {
            (label, _stem(file.name)): file
            for file in files
            if file.suffix.lower() == ".wav" and (label := _class_of(file.relative_to(root)))
        }
        require(
            audio,
            f"{root} holds no WAV files under healthy/ and pathological/, or Normal/ and Pathol/.",
        )
        books = [f for f in files if f.suffix.lower() in WORKBOOKS]
        books = [book for book in books if "hupa" in book.name.lower()] or books
        require(
            len(books) == 1,
            f"{root} must hold one spreadsheet, such as HUPA_db.xlsx. It has {len(books)}.",
        )
        sheets = read_sheets(books[0], _COLUMNS, ["original", "age"])
        rows = [row for sheet in sheets for row in _rows(sheet, audio)]
        require(rows, f"No file in {root} is named in a class's tab of {books[0].name}.")
        left_out = Counter[str]()
        left_out["in the table but without audio"] = sum(map(len, sheets)) - len(rows)
        left_out["no row in the table"] = len(audio)
        return Corpus("hupa", "hupa", self.task, recordings(rows), +left_out)


def _rows(sheet: Sheet, audio: dict[tuple[str, str], Path]) -> list[dict[str, Any]]:
    """Takes each row's files out of `audio`, and keeps the 50 kHz one if both are there."""
    label = _class_named(sheet.tab) or ""
    if "sexo" in sheet.columns:
        sexes = cells.categories(sheet, "sexo", _SPANISH_SEXES, "Use M (mujer) or H (hombre).")
    else:
        sexes = cells.categories(sheet, "sex", cells.vocabulary(cells.SEX_SPELLINGS), "Use F or M.")
    diagnoses = sheet.column("diagnosis") if label == PATHOLOGICAL else [""] * len(sheet)
    ratings = {scale: sheet.column(scale) for scale in GRBAS}
    details = as_rows(sex=sexes, age=cells.ages(sheet), diagnosis=diagnoses, **ratings)
    originals, rows = sheet.columns["original"], []
    for original, renamed, row in zip(originals, sheet.column("renamed"), details, strict=True):
        copies = [audio.pop((label, _stem(name)), None) for name in (renamed, original)]
        if path := next(filter(None, copies), None):
            speaker = f"{label}/{_stem(original)}"  # the same in both releases
            rows.append({"path": path, "speaker": speaker, "label": label, **row})
    return rows


def _stem(name: str) -> str:
    return name.casefold().removesuffix(".wav").removesuffix(".nsp")


def _class_of(relative: Path) -> str | None:
    return next(filter(None, map(_class_named, reversed(relative.parts[:-1]))), None)


def _class_named(name: str) -> str | None:
    return next(
        (c for start, c in _CLASS_PREFIXES.items() if name_key(name).startswith(start)), None
    )
