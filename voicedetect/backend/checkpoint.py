"""The checkpoint file: plain values and tensors, under a format version."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from voicedetect.backend.migrations import MIGRATIONS
from voicedetect.errors import UserError, require
from voicedetect.storage.files import atomic_file

FORMAT = "voicedetect"
FORMAT_VERSION = 3


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """Writes plain values and tensors in the present format, atomically."""
    # Through a buffer: torch would record the file's name, and hide the cause of a failed write.
    buffer = io.BytesIO()
    torch.save({**content, "format": FORMAT, "format_version": FORMAT_VERSION}, buffer)
    with atomic_file(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def require_no_other_file(path: Path) -> None:
    """Raises a `UserError` if saving there would replace anything but a checkpoint."""
    if path.is_file() and path.stat().st_size:
        try:
            read_checkpoint(path)
        except UserError as error:
            raise UserError(f"{path} exists, and is no checkpoint. Choose another name.") from error


def is_whole(path: Path) -> bool:
    """Whether a checkpoint's checksums are right."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The content in the present format, whichever the file is in."""
    require(path.is_file(), f"The checkpoint {path} is not a file. Name a model.ckpt.")
    foreign = f"{path} is not a voicedetect checkpoint. Name a model.ckpt that training wrote."
    try:
        with zipfile.ZipFile(path) as archive:
            # torch does not check the archive's checksums.
            require(archive.testzip() is None, f"{path} is damaged. Copy it again.")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except zipfile.BadZipFile as error:
        raise UserError(
            f"{path} is cut short, or is not a checkpoint. Name a whole model.ckpt."
        ) from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError) as error:
        raise UserError(foreign) from error
    require(isinstance(content, dict) and content.get("format") == FORMAT, foreign)
    version = content.get("format_version")
    require(isinstance(version, int) and version > 0, foreign)
    require(
        version <= FORMAT_VERSION,
        f"{path} is in checkpoint format {version}, newer than this voicedetect's "
        f"{FORMAT_VERSION}. Upgrade voicedetect.",
    )
    try:
        for older in range(version, FORMAT_VERSION):
            content = MIGRATIONS[older](content)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is an incomplete or altered checkpoint ({error}).") from error
    return content
