"""What `predict` is given: files, folders and arrays."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

from voicedetect.audio.decode import Audio, decode, from_array
from voicedetect.audio.files import audio_files
from voicedetect.errors import UnusableAudio, require

Source = str | os.PathLike[str] | np.ndarray | Tensor


def named(sources: Source | Iterable[Source]) -> Iterator[tuple[str, Path | np.ndarray]]:
    """Each recording, with folders opened, and what to call it."""
    single = isinstance(sources, str | os.PathLike | np.ndarray | Tensor)
    for at, source in enumerate([sources] if single else sources):  # type: ignore[arg-type]
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            files = audio_files(path) if path.is_dir() else []
            yield from ((str(file), file) for file in files or [path])
        elif isinstance(source, Tensor):
            yield f"array {at}", source.numpy(force=True)
        else:
            yield f"array {at}", np.asarray(source)


def read(source: Path | np.ndarray, sample_rate: int | None, bandwidth_hz: int) -> Audio:
    if isinstance(source, Path):
        if source.is_dir():
            raise UnusableAudio("no audio files in this folder")
        audio = decode(source)
    else:
        require(sample_rate, "Arrays need their rate, as in sample_rate=44100.")
        audio = from_array(source, int(sample_rate or 0))
    if audio.source_rate < (needed := 2 * bandwidth_hz):
        raise UnusableAudio(
            f"sampled too low ({audio.source_rate} Hz; a bandwidth of {bandwidth_hz} Hz needs "
            f"{needed} Hz)"
        )
    return audio
