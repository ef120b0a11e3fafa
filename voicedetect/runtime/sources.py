"""What `predict` and `extract` are given: files, folders, manifests, bytes, streams and arrays."""

import io
import logging
import os
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from voicedetect.audio.decode import Audio, decode, from_array
from voicedetect.audio.prepare import check_usable
from voicedetect.corpora.listing import Listed, listed
from voicedetect.errors import UnusableAudio, require

Sources = Any  # see `Detector.predict`
_BYTES = (bytes, bytearray, memoryview)

log = logging.getLogger(__name__)


def list_sources(sources: Sources) -> Iterator[Listed]:
    """Yields each recording, with folders and manifests opened."""
    numbered = enumerate(_each(sources))
    for are_paths, group in groupby(numbered, lambda pair: _is_table_or_path(pair[1])):
        if are_paths:
            given = [source for _, source in group]
            yield from listed([s if hasattr(s, "columns") else Path(s).expanduser() for s in given])
        else:
            yield from (_in_memory(at, source) for at, source in group)


def read(source: Any, sample_rate: int | None, bandwidth_hz: int) -> tuple[Audio, np.ndarray]:
    """Decodes a `Listed.source`, unless it is unusable.

    Returns the whole audio, which is later prepared and scored, and its voice without the silence
    around it, which only the checks use.
    """
    if isinstance(source, np.ndarray):
        require(sample_rate, "Arrays need their rate, as in sample_rate=44100.")
        audio = from_array(source, int(sample_rate or 0))
    elif isinstance(source, Path) and source.is_dir():
        raise UnusableAudio("missing", "no audio files in this folder")
    else:
        audio = decode(source)
    if audio.remark:
        log.warning("%s: %s.", source if isinstance(source, Path) else "A recording", audio.remark)
    if audio.source_rate < (needed := 2 * bandwidth_hz):
        raise UnusableAudio(
            "sample_rate",
            f"sampled too low ({audio.source_rate} Hz; a bandwidth of {bandwidth_hz} Hz needs "
            f"{needed} Hz)",
        )
    return audio, check_usable(audio.samples)


def _is_table_or_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")


def _in_memory(at: int, source: Any) -> Listed:
    if isinstance(source, Listed):
        return source
    if isinstance(source, _BYTES):
        return Listed(f"bytes {at}", io.BytesIO(source))
    if hasattr(source, "read"):
        require(not isinstance(source, io.TextIOBase), 'Open audio in binary mode, with "rb".')
        name = getattr(source, "name", None)
        if not (content := source.read()) and isinstance(source, io.IOBase) and source.seekable():
            require(not source.tell(), f"Stream {at} is at its end. Rewind it with seek(0).")
        return Listed(name if isinstance(name, str) else f"stream {at}", io.BytesIO(content))
    is_tensor = hasattr(source, "detach")
    return Listed(f"array {at}", source.numpy(force=True) if is_tensor else np.asarray(source))


def _each(sources: Any) -> Iterable[Any]:
    # A Series, or an array of text, holds paths.
    is_text = getattr(getattr(sources, "dtype", None), "kind", "") in ("O", "U", "T")
    is_array = hasattr(sources, "shape") and not (is_text or hasattr(sources, "iloc"))
    is_file = isinstance(sources, (Listed, *_BYTES)) or hasattr(sources, "read")
    if is_array or is_file or _is_table_or_path(sources):
        return [sources]
    require(isinstance(sources, Iterable), f"Give paths, bytes or arrays, not {sources!r}.")
    rest = iter(sources)
    first = list(islice(rest, 1))
    # Plain numbers, or pairs of them, are the samples of one recording.
    if first and _is_sample(first[0]):
        return [np.asarray([*first, *rest])]
    return chain(first, rest)


def _is_sample(item: object) -> bool:
    if isinstance(item, list | tuple):
        return 0 < len(item) <= 2 and all(isinstance(value, Real) for value in item)
    return isinstance(item, Real) or getattr(item, "ndim", None) == 0 and not isinstance(item, str)
