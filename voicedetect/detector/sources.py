"""What `predict` is given: files, folders and arrays."""

import logging
import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from voicedetect.audio.decode import Audio, decode, from_array
from voicedetect.audio.files import scan
from voicedetect.errors import UnusableAudio, require

Source = str | os.PathLike[str] | np.ndarray | Tensor
log = logging.getLogger(__name__)


def named(sources: Source | Iterable[Source]) -> Iterator[tuple[str, Path | np.ndarray]]:
    """Each recording, with folders opened, and what to call it."""
    for at, source in enumerate(_each(sources)):
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            files = _recordings_in(path) if path.is_dir() else []
            yield from ((str(file), file) for file in files or [path])
        elif isinstance(source, Tensor):
            yield f"array {at}", source.numpy(force=True)
        else:
            yield f"array {at}", np.asarray(source)


def _each(sources: Any) -> Iterable[Source]:
    if isinstance(sources, str | os.PathLike | np.ndarray | Tensor):
        return [sources]
    rest = iter(sources)
    first = list(islice(rest, 1))
    # Plain numbers, or pairs of them, are the samples of one recording.
    if first and _is_sample(first[0]):
        return [np.asarray([*first, *rest])]
    return chain(first, rest)


def _is_sample(item: object) -> bool:
    if isinstance(item, list | tuple):
        return 0 < len(item) <= 2 and all(isinstance(value, Real) for value in item)
    return isinstance(item, Real) or (isinstance(item, Tensor) and not item.ndim)


def _recordings_in(folder: Path) -> list[Path]:
    found = scan(folder)
    for note in found.notes():
        log.warning("%s: %s", folder, note)
    return found.audio


def read(source: Path | np.ndarray, sample_rate: int | None, bandwidth_hz: int) -> Audio:
    if isinstance(source, Path):
        if source.is_dir():
            raise UnusableAudio("no audio files in this folder")
        audio = decode(source)
    else:
        require(sample_rate, "Arrays need their rate, as in sample_rate=44100.")
        audio = from_array(source, int(sample_rate or 0))
    if audio.remark:
        log.warning("%s: %s.", source if isinstance(source, Path) else "An array", audio.remark)
    if audio.source_rate < (needed := 2 * bandwidth_hz):
        raise UnusableAudio(
            f"sampled too low ({audio.source_rate} Hz; a bandwidth of {bandwidth_hz} Hz needs "
            f"{needed} Hz)"
        )
    return audio
