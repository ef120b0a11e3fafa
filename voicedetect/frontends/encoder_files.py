"""Where an encoder's weights lie, and the revision that pins them."""

import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from voicedetect.errors import UserError, import_extra, require

# Otherwise any commit on the hub would retire a user's cached features and finished folds.
PINNED = {
    "facebook/wav2vec2-base-960h": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}
# Whole or in shards, but not variants such as model.fp32-00001-of-00002.safetensors.
_WEIGHTS = (
    ("model.safetensors", "model-*.safetensors"),
    ("pytorch_model.bin", "pytorch_model-*.bin"),
)
# transformers 5 saves a processor's feature extractor in processor_config.json.
_EXTRACTOR = ("preprocessor_config.json", "processor_config.json")
_TIMEOUT_S = 20


def locate(encoder: str, revision: str | None) -> tuple[str, Path, str]:
    """Find an encoder. Returns its name or full path, its folder, and its commit or digest."""
    if (local := Path(encoder).expanduser()).is_dir():
        return str(local.resolve()), *_digested(local, revision)
    folder = _snapshot(encoder, revision or PINNED.get(encoder))
    return encoder, folder, folder.name


@lru_cache
def _snapshot(name: str, revision: str | None) -> Path:
    """The hub is asked only for what the cache lacks."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", str(int(not sys.stderr.isatty())))
    hub = import_extra("huggingface_hub", "ssl")
    for weights in _WEIGHTS:
        with suppress(OSError, ValueError):  # not cached, or no valid name
            if folder := _whole(hub, name, revision, weights, local_files_only=True):
                return folder
    try:
        hub.model_info(name, revision=revision, timeout=_TIMEOUT_S)  # a download would wait on
        for weights in _WEIGHTS:
            if folder := _whole(hub, name, revision, weights):
                return folder
    except Exception as error:  # the hub's errors share no base class
        raise UserError(
            f"The encoder {name} is not a folder and could not be fetched from the model hub "
            f"({type(error).__name__}). Check the name and the connection, or name a folder."
        ) from error
    raise UserError(
        f"The encoder {name} needs PyTorch weights, config.json and {' or '.join(_EXTRACTOR)}."
    )


def _whole(
    hub: Any, name: str, revision: str | None, weights: Sequence[str], **how: bool
) -> Path | None:
    patterns = ["*config.json", "*.index.json", *weights]
    folder = Path(hub.snapshot_download(name, revision=revision, allow_patterns=patterns, **how))
    needed = (["config.json"], _EXTRACTOR, weights)
    is_whole = all(any(any(folder.glob(file)) for file in choices) for choices in needed)
    return folder if is_whole else None


def _digested(folder: Path, revision: str | None) -> tuple[Path, str]:
    weights = sorted([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])
    require(
        weights and (folder / "config.json").is_file(),
        f"{folder} holds no encoder: it needs config.json and the weights.",
    )
    digest = hashlib.sha256()
    for file in [*sorted(folder.glob("*config.json")), *weights]:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    found = digest.hexdigest()[:40]
    require(revision in (None, found), f"The encoder in {folder} is not revision {revision}.")
    return folder.resolve(), found
