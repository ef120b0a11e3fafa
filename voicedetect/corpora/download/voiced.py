"""VOICED from PhysioNet."""

import hashlib
import re
from pathlib import Path

from voicedetect.corpora.download.transfer import fetch_file
from voicedetect.corpora.download.unpacking import unpack
from voicedetect.errors import require, some_of
from voicedetect.storage.files import retire

URL = "https://physionet.org/content/voiced/get-zip/1.0.0/"
CREDIT = (
    "VOICED 1.0.0, by U. Cesari and others, from PhysioNet.\n"
    "Licence: ODC-By 1.0. Cite the authors and PhysioNet, as physionet.org/content/voiced asks."
)
_CHECKSUMS = "SHA256SUMS.txt"
_RECORD_FILE = re.compile(r"voice\d+(\.dat|\.hea|-info\.txt)")


def download(folder: Path, url: str, diagnoses: list[str]) -> None:
    require(not diagnoses, "VOICED comes as one small archive. Remove --diagnoses.")
    if not _faults(folder):
        return

    def destination(member: str) -> Path | None:
        wanted = _RECORD_FILE.fullmatch(member) or member == _CHECKSUMS
        is_licence = member == "LICENSE.txt" and not (folder / member).exists()
        return folder / member if wanted or is_licence else None

    archive = folder / ".downloads" / "voiced.partial"
    fetch_file(url, archive)
    for file in (folder / name for name in _faults(folder)):
        if file.exists():
            retire(file)  # it may hold someone's corrections
    unpack(archive, destination)
    faults = _faults(folder)
    for name in faults:
        (folder / name).unlink(missing_ok=True)
    require(not faults, f"Missing, or not as published: {some_of(faults)}. Run the command again.")


def _faults(folder: Path) -> list[str]:
    """The files that do not match the release's own list of checksums."""
    if not (folder / _CHECKSUMS).is_file():
        return [_CHECKSUMS]
    listed = re.findall(r"(\w{64})\s+(\S+)", (folder / _CHECKSUMS).read_text(encoding="latin-1"))
    return [
        name
        for checksum, name in listed
        if _RECORD_FILE.fullmatch(name)
        and not (
            (folder / name).is_file()
            and hashlib.sha256((folder / name).read_bytes()).hexdigest() == checksum
        )
    ]
