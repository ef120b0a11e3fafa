"""What a detector knows that its checkpoint must not tell: IDs, contours and local paths.

They are kept in a second file beside it, which stays behind when the checkpoint is shared.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from voicedetect.components.settings import is_local_path
from voicedetect.errors import UserError, require
from voicedetect.storage.digests import digest_of
from voicedetect.storage.files import atomic_file

_PLACEHOLDER = re.compile(r"\(local path (\d+)\)")


def private_file(checkpoint: Path) -> Path:
    """The path of the file with a checkpoint's speaker digests and local paths."""
    return checkpoint.with_name(f"{checkpoint.stem}.private.json")


def write(checkpoint: Path, owner: object, content: dict[str, Any]) -> None:
    """`owner` ties the file to one detector, as every checkpoint may be named model.ckpt."""
    file = private_file(checkpoint)
    require(not is_damaged(checkpoint), f"{file} exists, and is not ours. Choose another name.")
    with atomic_file(file) as scratch:
        scratch.touch(mode=0o600)
        scratch.write_text(json.dumps({**content, "seal": digest_of(owner, content)}))


def read(checkpoint: Path, owner: object) -> dict[str, Any]:
    """Empty if the file is missing, damaged or another detector's."""
    try:
        content = dict(json.loads(private_file(checkpoint).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    return content if content.pop("seal", None) == digest_of(owner, content) else {}


def is_damaged(checkpoint: Path) -> bool:
    """A missing file is not, as its owner may have taken it away."""
    try:
        return "seal" not in json.loads(private_file(checkpoint).read_bytes())
    except FileNotFoundError:
        return False
    except (ValueError, TypeError):
        return True


def hide_paths(settings: Any, paths: list[str]) -> Any:
    """With a placeholder for each local path, which is added to `paths`."""
    if isinstance(settings, dict):
        return {key: hide_paths(value, paths) for key, value in settings.items()}
    if isinstance(settings, list):
        return [hide_paths(value, paths) for value in settings]
    if not is_local_path(settings):
        return settings
    if settings not in paths:
        paths.append(settings)
    return f"(local path {paths.index(settings) + 1})"


def restore_paths(settings: Any, paths: Sequence[str], key: str = "") -> Any:
    """Undoes `hide_paths`: puts each of the `paths` back in its placeholder's place."""
    if isinstance(settings, dict):
        return {name: restore_paths(value, paths, name) for name, value in settings.items()}
    if isinstance(settings, list):
        return [restore_paths(value, paths, key) for value in settings]
    if not (isinstance(settings, str) and (found := _PLACEHOLDER.fullmatch(settings))):
        return settings
    if not 0 < int(found[1]) <= len(paths):
        raise UserError(
            f"its {key} was a local folder or file, which a checkpoint does not name. Put its "
            ".private.json beside it, or name each such path in order: `predict --local PATH`, "
            "`evaluate local=PATH`, or `local=[PATH]` in Python."
        )
    return paths[int(found[1]) - 1]
