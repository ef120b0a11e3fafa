"""SVD from Zenodo, one archive per diagnosis."""

import json
import logging
import unicodedata
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from voicedetect.corpora.download.transfer import fetch_bytes, fetch_file
from voicedetect.corpora.download.unpacking import unpack
from voicedetect.corpora.sheets import plain
from voicedetect.corpora.svd import SPEECH_FILE, TABLE_FILE
from voicedetect.errors import UserError, require
from voicedetect.storage.files import atomic_file

log = logging.getLogger(__name__)

URL = "https://zenodo.org/api/records/16874898"
TABLE_URL = "https://stimmdb.coli.uni-saarland.de/data/voice_data.csv"
CREDIT = (
    "Saarbrücken Voice Database, by M. Pützer and W. J. Barry, Saarland University.\n"
    "Licence: CC BY 4.0. Cite the authors and Zenodo record 16874898."
)


@dataclass(frozen=True)
class Archive:
    name: str
    size: int
    checksum: str
    url: str


def list_archives(url: str) -> list[Archive]:
    """Without data.zip, which repeats the others and would need 18 GB of room at once."""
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
    """The healthy voices, and the named diagnoses or else all."""
    archives = list_archives(url)
    known = {plain(archive.name) for archive in archives}
    for diagnosis in diagnoses:
        require(
            plain(diagnosis) in known, f"SVD has no diagnosis {diagnosis!r}. --list shows them."
        )
    wanted = {"healthy", *map(plain, diagnoses)} if diagnoses else known
    chosen = [archive for archive in archives if plain(archive.name) in wanted]
    log.info("%d archives, %.2f GB.", len(chosen), sum(archive.size for archive in chosen) / 1e9)

    for number, archive in enumerate(chosen, start=1):
        name = plain(archive.name)
        receipt = folder / ".downloads" / f"{name}.json"
        done = _read_receipt(receipt)
        if not (
            done
            and done["checksum"] == archive.checksum
            and all((folder / file).is_file() for file in done["files"])
        ):
            fetch_file(archive.url, receipt.with_suffix(".partial"), archive.checksum)
            files = unpack(receipt.with_suffix(".partial"), partial(_destination, folder, name))
            kept = [file.relative_to(folder).as_posix() for file in files]
            with atomic_file(receipt) as scratch:
                scratch.write_text(json.dumps({"checksum": archive.checksum, "files": kept}))
        log.info("[%d/%d] %s", number, len(chosen), archive.name)

    table = folder / "voice_data.csv"
    described = all((folder / "tables" / plain(archive.name)).is_dir() for archive in chosen)
    if not (described or table.exists()):
        # A mirror is trusted to hold the table too, so that nothing else is contacted.
        source = TABLE_URL if url == URL else urljoin(url, table.name)
        with atomic_file(table) as scratch:
            scratch.write_bytes(fetch_bytes(source))


def _read_receipt(file: Path) -> dict[str, Any] | None:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _destination(folder: Path, archive: str, member: str) -> Path | None:
    if speech := SPEECH_FILE.fullmatch(member):
        return folder / speech[1] / ("sentences" if speech[2] == "phrase" else "vowels") / member
    return folder / "tables" / archive / member if TABLE_FILE.fullmatch(member) else None
