"""A file, a zip member or an array becomes mono float32 samples at the working rate."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
import soxr

from voicedetect.audio import RATE
from voicedetect.errors import UnusableAudio

MAX_SECONDS = 2 * 3600
MIN_RATE, MAX_RATE = 4_000, 384_000
# Playlist formats are absent: they would make FFmpeg open other files and addresses.
_FORMATS = {"format_whitelist": "wav,w64,flac,mp3,mov,aac,ogg,aiff,nsp,caf,matroska"}
_PYAV = int(av.__version__.partition(".")[0])
# Before version 19, PyAV refuses a file with Latin-1 tags unless it is told not to.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _PYAV < 19 else {}
_TOO_LONG = f"longer than the limit of {MAX_SECONDS // 3600} hours"
_CUT_SHORT = "unreadable (the file is cut short)"
_FRAMES_PER_BLOCK = 64
_WFDB_SUFFIX = ".dat"


@dataclass(frozen=True)
class Audio:
    samples: np.ndarray
    source_rate: int
    digest: str  # of the samples before resampling, so lossless copies share it
    clipped: float  # share of samples at full scale


def decode(path: Path) -> Audio:
    with _reasons():
        if path.suffix.lower() == _WFDB_SUFFIX:
            return _decode_wfdb(path)
        with open_source(path) as stream:
            _check_whole(stream)
            return decode_stream(stream)


def decode_stream(stream: IO[bytes]) -> Audio:
    with av.open(stream, "r", container_options=_FORMATS, **_ANY_TAGS) as container:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise UnusableAudio("unreadable (no audio in this file)")
        track = container.streams.audio[0]
        declared = float((track.duration or 0) * (track.time_base or 0))
        if declared > MAX_SECONDS:
            raise UnusableAudio(_TOO_LONG)
        rate = track.codec_context.sample_rate
        audio = _assemble(_blocks(container.decode(track), rate), rate)
        # Other formats only estimate their length.
        if container.format.name == "flac" and len(audio.samples) < (declared - 0.01) * RATE:
            raise UnusableAudio(_CUT_SHORT)
        return audio


def from_array(samples: np.ndarray, rate: int) -> Audio:
    """Takes (samples,), (channels, samples) or (samples, channels). Integers are PCM."""
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi":
        raise UnusableAudio("not an array of float or signed integer samples with one or two axes")
    if not samples.size:
        raise UnusableAudio("empty (no samples)")
    channels = np.atleast_2d(_as_float(samples))
    if min(channels.shape) > 2:
        raise UnusableAudio("more than two channels (give several recordings as a list)")
    return _assemble([channels.T if len(channels) > channels.shape[1] else channels], rate)


def content_digest(path: Path) -> str:
    """A digest of the stored bytes, far cheaper than decoding them."""
    digest = hashlib.sha256()
    with _reasons():
        header = [path.with_suffix(".hea")] if path.suffix.lower() == _WFDB_SUFFIX else []
        for part in [path, *header]:
            with open_source(part) as stream:
                while block := stream.read(1 << 20):
                    digest.update(block)
    return digest.hexdigest()[:32]


def _check_whole(stream: IO[bytes]) -> None:
    """FFmpeg plays what there is of a WAV or AIFF file that was only partly copied."""
    start = stream.read(12)
    if not start:
        raise UnusableAudio("empty file")
    if start[8:] in (b"WAVE", b"AIFF", b"AIFC"):
        declared = int.from_bytes(start[4:8], "little" if start[:4] == b"RIFF" else "big")
        # Programs that write to a pipe declare about 2 or 4 GB, and some miscount their header.
        if stream.seek(0, os.SEEK_END) + 1024 < declared < 0x7F000000:
            raise UnusableAudio(_CUT_SHORT)
    stream.seek(0)


def _blocks(frames: Iterable[av.AudioFrame], rate: int) -> Iterator[np.ndarray]:
    # Not through PyAV's resampler, whose buffers stay until a full garbage collection.
    pending: list[np.ndarray] = []
    for frame in frames:
        channels = frame.layout.nb_channels
        if frame.sample_rate != rate or (pending and len(pending[0]) != channels):
            raise UnusableAudio("unreadable (the rate or the channels change within the file)")
        if frame.format.is_planar and channels > 7:  # more planes than PyAV can count
            raise UnusableAudio(f"unreadable ({channels} channels; save it as WAV)")
        values = frame.to_ndarray()
        pending.append(values if frame.format.is_planar else values.reshape(-1, channels).T)
        if len(pending) == _FRAMES_PER_BLOCK:
            yield _as_float(np.hstack(pending))
            pending.clear()
    if pending:
        yield _as_float(np.hstack(pending))


def _as_float(samples: np.ndarray) -> np.ndarray:
    """Integers are PCM, which is unsigned at 8 bits."""
    floats = samples.astype(np.float32, copy=False)
    if samples.dtype.kind == "f":
        return floats
    return floats / 2 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")


def _assemble(blocks: Iterable[np.ndarray], rate: int) -> Audio:
    """Downmixes and resamples (channels, samples) blocks without holding the source."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise UnusableAudio(f"sampled at {rate} Hz, outside {MIN_RATE} to {MAX_RATE} Hz")
    resampler = soxr.ResampleStream(rate, RATE, 1) if rate != RATE else None
    digest = hashlib.sha256(str(rate).encode())
    pieces, count, clipped = [], 0, 0.0
    for block in blocks:
        count += block.shape[1]
        if count > MAX_SECONDS * rate:
            raise UnusableAudio(_TOO_LONG)
        if not np.isfinite(block).all():
            raise UnusableAudio("non-finite samples")
        clipped += np.count_nonzero(np.abs(block) >= 0.999) / len(block)
        mono = block.mean(axis=0, dtype=np.float32)
        digest.update(mono.tobytes())
        pieces.append(resampler.resample_chunk(mono) if resampler else mono)
    if not count:
        raise UnusableAudio("empty (no samples)")
    if resampler:
        pieces.append(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
    return Audio(np.concatenate(pieces), rate, digest.hexdigest()[:32], clipped / count)


def _decode_wfdb(path: Path) -> Audio:
    import wfdb  # slow to import, and only VOICED needs it

    try:
        record = wfdb.rdrecord(str(path.absolute().with_suffix("")))
    except (IndexError, KeyError, TypeError) as error:
        raise UnusableAudio("unreadable (damaged WFDB header)") from error
    return from_array(record.p_signal, int(record.fs))


def open_source(path: Path) -> IO[bytes]:
    """Opens a file, or a member written as `archive.zip/folder/name`."""
    for parent in path.parents:
        if parent.suffix.lower() == ".zip" and parent.is_file():
            archive = _archive(parent, parent.stat().st_mtime_ns)
            try:
                return archive.open(path.relative_to(parent).as_posix())
            except KeyError as error:
                raise FileNotFoundError(path) from error
    return path.open("rb")


@lru_cache(maxsize=128)
def _archive(path: Path, modified: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


@contextmanager
def _reasons() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UnusableAudio("missing") from error
    except (av.FFmpegError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UnusableAudio("unreadable (damaged, or not a supported audio format)") from error
    except OSError as error:
        raise UnusableAudio(f"unreadable ({error.strerror})") from error
