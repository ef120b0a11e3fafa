"""A user's own recordings: a table, or folders named after the two classes."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pandas as pd

from voicedetect.audio.files import audio_files
from voicedetect.corpora import cells
from voicedetect.corpora.base import Corpus, Reader, existing_path, recordings
from voicedetect.corpora.paths import Locator
from voicedetect.corpora.sheets import Sheet, read_sheets
from voicedetect.corpora.speaker_ids import canonical_id
from voicedetect.errors import UserError, require, some_of
from voicedetect.storage.cache import Cache

COLUMNS = {
    "path": ["path", "file path", "file", "file name", "audio path", "audio file", "audio"],
    "speaker": ["speaker", "speaker id", "subject", "subject id", "patient id", "participant id"],
    "label": ["label", "class"],
    "sex": ["sex", "gender", "geschlecht", "sexo"],
    "age": ["age", "age years", "age in years", "age at recording", "alter", "edad"],
    "diagnosis": ["diagnosis"],
    "date": ["date", "recording date"],
    "fold": ["fold"],
}
_DECLARE = "If every recording is of a different person, set data.one_recording_per_speaker=true."


@dataclass
class Manifest(Reader):
    path: str | pd.DataFrame | None = None
    task: str | None = None  # only names the task, for an experiment's table
    one_recording_per_speaker: bool = False
    healthy: Any = None
    pathological: Any = None
    female: Any = None
    male: Any = None
    date_format: str | None = None

    def read(self, cache: Cache) -> Corpus:
        require(
            isinstance(self.one_recording_per_speaker, bool),
            "data.one_recording_per_speaker must be true or false.",
        )
        return Corpus("manifest", None, self.task or "", recordings(self._rows()))

    def _rows(self) -> list[dict[str, Any]]:
        if isinstance(self.path, pd.DataFrame):
            table = self.path.reset_index() if any(self.path.index.names) else self.path
            content = io.BytesIO(table.to_csv(index=False).encode())
            return self._from_table(Path("The DataFrame"), content, Path.cwd())
        path = existing_path(self.path, "a manifest, or a folder with healthy/ and pathological/")
        if path.is_dir():
            return self._from_folders(path)
        with path.open("rb") as stream:
            return self._from_table(path, stream, path.parent)

    def _labels(self) -> dict[str, str]:
        return cells.vocabulary(
            cells.LABEL_SPELLINGS, healthy=self.healthy, pathological=self.pathological
        )

    def _from_folders(self, root: Path) -> list[dict[str, Any]]:
        words = self._labels()
        files = [file.relative_to(root) for file in audio_files(root)]
        require(files, f"{root} holds no audio files.")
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
        return [
            {"path": root / f, "speaker": f.as_posix(), "label": words[cells.word_of(f.parts[0])]}
            for f in files
        ]

    def _from_table(self, path: Path, stream: IO[bytes], folder: Path) -> list[dict[str, Any]]:
        sheet, *others = read_sheets(path, stream, COLUMNS, ["path", "label"])
        tabs = [other.tab for other in (sheet, *others)]
        require(not others, f"{path} has a manifest in several tabs: {some_of(tabs)}. Keep one.")
        require(len(sheet), f"{path} has a header but no rows.")
        require(
            "speaker" in sheet.columns or self.one_recording_per_speaker,
            f"{path} has no speaker column, and a speaker on both sides of a split inflates every "
            f"result. Add the column. {_DECLARE}",
        )
        columns = self._columns(sheet)
        columns["path"] = list(map(Locator(folder), columns["path"]))
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _columns(self, sheet: Sheet) -> dict[str, list[Any]]:
        """Reads every column before it complains, so that one run shows all that are faulty."""
        label_hint = "Mend it, or name its class, as in data.healthy=0 data.pathological=1,polyp."
        sex_hint = "Mend it, or name it, as in data.female=2 data.male=1."
        sexes = cells.vocabulary(cells.SEX_SPELLINGS, female=self.female, male=self.male)
        readers: dict[str, Callable[[], list[Any]]] = {
            "path": lambda: sheet.columns["path"],
            "speaker": lambda: _speakers(sheet),
            "label": lambda: cells.categories(sheet, "label", self._labels(), label_hint),
            "sex": lambda: cells.categories(sheet, "sex", sexes, sex_hint),
            "age": lambda: cells.ages(sheet),
            "diagnosis": lambda: sheet.columns.get("diagnosis", [""] * len(sheet)),
            "date": lambda: cells.dates(sheet, "date", self.date_format),
        }
        if any(sheet.columns.get("fold", [])):
            readers["fold"] = lambda: cells.whole_numbers(sheet, "fold")
        columns, faults = {}, []
        for name, read in readers.items():
            try:
                columns[name] = read()
                if name in ("path", "speaker", "label") and "" in columns[name]:
                    raise sheet.complain(columns[name].index(""), f"no {name}. Each row needs one.")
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
