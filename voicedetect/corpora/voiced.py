"""VOICED: its reader, and its download from PhysioNet."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voicedetect.audio.files import files_under
from voicedetect.corpora import cells
from voicedetect.corpora.base import Corpus, Reader, check_task, existing_path, recordings
from voicedetect.corpora.download import fetch_file, has_checksum, unpack
from voicedetect.corpora.names import HEALTHY, PATHOLOGICAL
from voicedetect.errors import require, some_of
from voicedetect.storage.cache import Cache
from voicedetect.storage.files import retire

_SIGNAL_FILE = re.compile(r"voice\d+\.dat")
_FIELD = re.compile(r"^(ID|Age|Gender|Diagnosis):?[ \t]*(.*?)[ \t]*$", re.MULTILINE)
_SCORE = re.compile(r"\((VHI|RSI)\) Score:\s*(\d+)")
_COMMENT = re.compile(r"<(age|sex|diagnoses)>:\s*([^<\n]*)")
_AS_FIELD = {"age": "Age", "sex": "Gender", "diagnoses": "Diagnosis"}


@dataclass
class Voiced(Reader):
    """Reads VOICED from `path`, the unzipped folder. Its only `task` is "a", sampled at 8 kHz.

    Example:
        >>> Voiced("data/voiced")
    """

    path: str | None = None
    task: str = "a"

    def read(self, cache: Cache) -> Corpus:
        """Lists the records with their diagnoses, and their VHI and RSI scores."""
        check_task(self.task, "VOICED", has=("a",))
        root = existing_path(self.path, "the unzipped VOICED folder")
        signals = {f.stem: f for f in files_under(root) if _SIGNAL_FILE.fullmatch(f.name)}
        require(signals, f"{root} holds no VOICED records, such as voice001.dat. Unzip it first.")
        rows = [_row(signal) for signal in signals.values()]
        return Corpus("voiced", "voiced", self.task, recordings(rows))


def _read_info(file: Path) -> str:
    require(file.is_file(), f"{file} is missing, and it holds the diagnosis. Download it again.")
    return file.read_text(encoding="latin-1")


def _row(signal: Path) -> dict[str, Any]:
    # The comments in the WFDB headers have typos, so these files come first.
    info = signal.with_name(f"{signal.stem}-info.txt")
    text = _read_info(info)
    fields = dict(_FIELD.findall(text) + _SCORE.findall(text))
    if fields.get("ID", signal.stem) != signal.stem:  # a copy of another record's file
        info = signal.with_suffix(".hea")
        comments = _COMMENT.findall(_read_info(info))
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


URL = "https://physionet.org/content/voiced/get-zip/1.0.0/"
CREDIT = (
    "VOICED 1.0.0, by U. Cesari and others, from PhysioNet.\n"
    "Licence: ODC-By 1.0. Cite the authors and PhysioNet, as physionet.org/content/voiced asks."
)
_CHECKSUMS = "SHA256SUMS.txt"
_RECORD_FILE = re.compile(r"voice\d+(\.dat|\.hea|-info\.txt)")


def download(folder: Path, url: str, diagnoses: list[str]) -> None:
    """Downloads VOICED, unless the folder already has all its files intact."""
    require(not diagnoses, "VOICED comes as one small archive. Remove --diagnoses.")
    if not _damaged_files(folder):
        return

    def destination(member: str) -> Path | None:
        wanted = _RECORD_FILE.fullmatch(member) or member == _CHECKSUMS
        is_licence = member == "LICENSE.txt" and not (folder / member).exists()
        return folder / member if wanted or is_licence else None

    archive = folder / ".downloads" / "voiced.partial"
    fetch_file(url, archive)
    for file in (folder / name for name in _damaged_files(folder)):
        if file.exists():
            retire(file)  # it may hold someone's corrections
    unpack(archive, destination)
    damaged = _damaged_files(folder)
    for name in damaged:
        (folder / name).unlink(missing_ok=True)
    require(
        not damaged, f"Missing, or not as published: {some_of(damaged)}. Run the command again."
    )


def _damaged_files(folder: Path) -> list[str]:
    """The files that do not match the release's own list of checksums."""
    if not (folder / _CHECKSUMS).is_file():
        return [_CHECKSUMS]
    listed = re.findall(r"(\w{64})\s+(\S+)", (folder / _CHECKSUMS).read_text(encoding="latin-1"))
    records = [(checksum, name) for checksum, name in listed if _RECORD_FILE.fullmatch(name)]
    return [
        name for checksum, name in records if not has_checksum(folder / name, f"sha256:{checksum}")
    ]
