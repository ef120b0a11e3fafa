"""Takes the wanted members out of an archive, to places that we choose."""

import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from voicedetect.errors import UserError
from voicedetect.progress import progress
from voicedetect.storage.files import atomic_file


def unpack(archive: Path, destination: Callable[[str], Path | None]) -> list[Path]:
    """`destination` sees a member's bare name, so an archive cannot steer it elsewhere.

    The archive is deleted afterwards, and also if it is damaged, so that it is fetched again.
    """
    written = []
    try:
        with zipfile.ZipFile(archive) as members:
            for name in progress(members.namelist(), "unpacking", unit="files"):
                if target := destination(PurePosixPath(name).name):
                    # An open member keeps the archive open, and Windows would not delete it.
                    with (
                        members.open(name) as member,
                        atomic_file(target) as scratch,
                        scratch.open("wb") as file,
                    ):
                        shutil.copyfileobj(member, file)
                    written.append(target)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        archive.unlink()
        raise UserError(f"{archive.stem} arrived damaged. Run the command again.") from error
    archive.unlink()
    return written
