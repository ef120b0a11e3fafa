"""What `predict` is given: files, folders, a manifest and arrays."""

import logging
import os
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from voicedetect.audio.decode import Audio, decode, from_array
from voicedetect.corpora.listing import Listed, listed
from voicedetect.errors import UnusableAudio, require

Source = str | os.PathLike[str] | np.ndarray | Tensor | Listed
log = logging.getLogger(__name__)


def named(sources: Source | Iterable[Source]) -> Iterator[Listed]:
    """Yields each recording, with folders and manifests opened."""
    numbered = enumerate(map(_as_path, _each(sources)))
    for are_paths, group in groupby(numbered, lambda pair: isinstance(pair[1], Path)):
        if are_paths:
            yield from listed([path for _, path in group])
        else:
            yield from (_as_listed(at, source) for at, source in group)


def _as_listed(at: int, source: Any) -> Listed:
    if isinstance(source, Listed):
        return source
    samples = source.numpy(force=True) if isinstance(source, Tensor) else np.asarray(source)
    return Listed(f"array {at}", samples)


def _as_path(source: Any) -> Any:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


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
