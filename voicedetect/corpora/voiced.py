"""VOICED from PhysioNet: one sustained /a/ per speaker, at 8 kHz, in WFDB format."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voicedetect.audio.files import files_under
from voicedetect.corpora import cells
from voicedetect.corpora.base import Corpus, Reader, check_task, existing_path, recordings
from voicedetect.corpora.labels import HEALTHY, PATHOLOGICAL
from voicedetect.errors import require
from voicedetect.storage.cache import Cache

_SIGNAL_FILE = re.compile(r"voice\d+\.dat")
_FIELD = re.compile(r"^(ID|Age|Gender|Diagnosis):?[ \t]*(.*?)[ \t]*$", re.MULTILINE)
_SCORE = re.compile(r"\((VHI|RSI)\) Score:\s*(\d+)")
_COMMENT = re.compile(r"<(age|sex|diagnoses)>:\s*([^<\n]*)")
_AS_FIELD = {"age": "Age", "sex": "Gender", "diagnoses": "Diagnosis"}


@dataclass
class Voiced(Reader):
    path: str | None = None
    task: str = "a"

    def read(self, cache: Cache) -> Corpus:
        check_task(self.task, "VOICED", has=("a",))
        root = existing_path(self.path, "the unzipped VOICED folder")
        signals = {f.stem: f for f in files_under(root) if _SIGNAL_FILE.fullmatch(f.name)}
        require(signals, f"{root} holds no VOICED records, such as voice001.dat. Unzip it first.")
        rows = [_row(signal) for signal in signals.values()]
        return Corpus("voiced", "voiced", self.task, recordings(rows), Counter())


def _row(signal: Path) -> dict[str, Any]:
    # The comments in the WFDB headers have typos, so these files come first.
    info = signal.with_name(f"{signal.stem}-info.txt")
    require(info.is_file(), f"{info} is missing, and it holds the diagnosis. Download it again.")
    text = info.read_text(encoding="latin-1")
    fields = dict(_FIELD.findall(text) + _SCORE.findall(text))
    if fields.get("ID", signal.stem) != signal.stem:  # a copy of another record's file
        info = signal.with_suffix(".hea")
        require(
            info.is_file(), f"{info} is missing, and it holds the diagnosis. Download it again."
        )
        comments = _COMMENT.findall(info.read_text(encoding="latin-1"))
        fields = {_AS_FIELD[name]: value.strip() for name, value in comments}
    require(fields.get("Diagnosis"), f"{info} has no Diagnosis line. Download it again.")
    diagnosis = fields["Diagnosis"].partition("(")[0].strip().lower()
    age = fields.get("Age", "")
    return {
        "path": signal,
        "speaker": signal.stem,
        "label": HEALTHY if diagnosis == "healthy" else PATHOLOGICAL,
        "sex": cells.vocabulary(cells.SEX_SPELLINGS).get(fields.get("Gender", "").lower(), ""),
        "age": float(age) if age.isdigit() else float("nan"),
        "diagnosis": "" if diagnosis == "healthy" else diagnosis,
        **{name.lower(): float(fields.get(name, "nan")) for name in ("VHI", "RSI")},
    }
