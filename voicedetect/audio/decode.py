"""A file, a zip member or an array becomes mono float32 samples at the working rate."""

import hashlib
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import IO

import av
import numpy as np
import soxr

from voicedetect.audio import RATE
from voicedetect.audio.channels import CHOOSE_TRACK, LoudestSeconds, choose_channels, choose_track
from voicedetect.audio.files import WHOLE, Selection, file_stamp, open_source, split_fragment
from voicedetect.audio.media import MediaSignal
from voicedetect.audio.signals import (
    WFDB_SUFFIXES,
    ArraySignal,
    Signal,
    WfdbSignal,
    check_length,
    unreadable,
)
from voicedetect.errors import UnusableAudio

MIN_RATE, MAX_RATE = 4_000, 384_000
_OVERHANG = 0.1  # seconds by which a stretch may pass the end, as times are rounded
_HASHING = threading.Lock()
_DAMAGE = (av.FFmpegError, ValueError, OverflowError, EOFError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Audio:
    """A decoded recording: mono float32 samples, and how they were stored."""

    samples: np.ndarray
    source_rate: int
    digest: str  # of the samples before resampling, so lossless copies share it
    clipped: float  # share of samples at full scale
    codec: str = ""  # FFmpeg's name for it, "wfdb", or "" for an array
    lossy: bool = False
    kbps: float = 0.0  # as measured, if lossy
    remark: str = ""  # what the user should know about how it was read


def decode(path: Path | IO[bytes], keep_rate: bool = False) -> Audio:
    """Decodes a seekable stream or a file, whose path may end as `a.wav#t=0.2,1&channel=2` does.

    With `keep_rate`, the samples stay at `source_rate`.
    """
    with _as_refusals():
        if not isinstance(path, Path):
            return _from_stream(path, WHOLE, keep_rate)
        file, selection = split_fragment(path)
        if file.suffix.lower() in WFDB_SUFFIXES:
            return _audio(WfdbSignal(file), selection, keep_rate)
        with open_source(file) as stream:
            return _from_stream(stream, selection, keep_rate)


def from_array(samples: np.ndarray, rate: int) -> Audio:
    """Converts (samples,), (channels, samples) or (samples, channels). Integers are PCM."""
    return _audio(ArraySignal(samples, rate), WHOLE)


def content_digest(path: Path) -> str:
    """Returns a digest of a file's bytes and its selection, without decoding it."""
    with _as_refusals():
        file, selection = split_fragment(path)
        parts = tuple(WfdbSignal(file).files if file.suffix.lower() in WFDB_SUFFIXES else [file])
        if selection == WHOLE:
            return _digest(parts)
        with _HASHING:  # or each thread would hash the file before the first has finished
            whole = _remembered_digest(parts, tuple(map(file_stamp, parts)))
    return hashlib.sha256((whole + selection.fragment()).encode()).hexdigest()[:32]


def _digest(parts: tuple[Path, ...]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        with open_source(part) as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()[:32]


@lru_cache(maxsize=4096)
def _remembered_digest(parts: tuple[Path, ...], stamps: object) -> str:
    return _digest(parts)


def _from_stream(stream: IO[bytes], selection: Selection, keep_rate: bool) -> Audio:
    """Decodes the selected audio track, or else the one that holds the voice."""
    signal = MediaSignal(stream, 1 if selection.track is None else selection.track)
    if selection.track is not None or signal.tracks == 1:
        return _audio(signal, selection, keep_rate)
    tracks, count = [], signal.tracks
    for number in range(1, count + 1):
        try:
            with _as_refusals():
                tracks.append(_audio(MediaSignal(stream, number), selection))
        except UnusableAudio as problem:
            # The voice may be in this track, so no other is used in its place.
            raise UnusableAudio(
                problem.code,
                f"{problem} in audio track {number} of {count} (to choose a track, {CHOOSE_TRACK})",
            ) from problem
    at = choose_track([track.samples for track in tracks])
    audio = _audio(MediaSignal(stream, at + 1), selection, keep_rate) if keep_rate else tracks[at]
    remarks = [f"used audio track {at + 1} of {count}", audio.remark]
    return replace(audio, remark="; ".join(filter(None, remarks)))


def _audio(signal: Signal, selection: Selection, keep_rate: bool = False) -> Audio:
    if not MIN_RATE <= signal.rate <= MAX_RATE:
        reason = f"sampled at {signal.rate} Hz, outside {MIN_RATE} to {MAX_RATE} Hz"
        raise UnusableAudio("sample_rate", reason)
    if selection.end is not None and selection.end <= selection.start:
        raise UnusableAudio("bad_selection", "an empty stretch (its end is not after its start)")
    chosen = None if selection.channel is None else [selection.channel - 1]
    # Most channels can be averaged, so that is done while they are still to be judged.
    audio, excerpt = _assemble(signal, selection, chosen, keep_rate)
    remark = ""
    if excerpt:
        chosen, remark = choose_channels(excerpt.samples(), signal.rate)
        if remark:
            del audio
            audio, _ = _assemble(signal, selection, chosen, keep_rate)
    remark = "; ".join(filter(None, [*signal.remarks, remark]))
    return replace(audio, codec=signal.codec, lossy=signal.lossy, kbps=signal.kbps, remark=remark)


def _assemble(
    signal: Signal, selection: Selection, chosen: list[int] | None, keep_rate: bool
) -> tuple[Audio, LoudestSeconds | None]:
    """Downmixes and resamples in blocks. With no `chosen` channels, it also keeps an excerpt."""
    rate = signal.rate
    first = round(selection.start * rate)
    last = None if selection.end is None else round(selection.end * rate)
    resampler = soxr.ResampleStream(rate, RATE, 1) if rate != RATE and not keep_rate else None
    digest = hashlib.sha256(str(rate).encode())
    # A bytearray grows in place, where joining pieces would need the recording twice.
    kept, count, clipped, excerpt = bytearray(), 0, 0.0, None
    for block in signal.blocks(first, last):
        count += block.shape[1]
        check_length(count / rate)
        if chosen:
            if not 0 <= chosen[0] < len(block):
                raise UnusableAudio(
                    "bad_selection", f"no channel {chosen[0] + 1} (it has {len(block)}, from 1)"
                )
            block = block[chosen]
        if not np.isfinite(block).all():
            raise UnusableAudio("non_finite", "non-finite samples")
        if not chosen and len(block) > 1:
            excerpt = excerpt or LoudestSeconds(rate)
            excerpt.add(block)
        clipped += np.count_nonzero(np.abs(block) >= 0.999) / len(block)
        mono = block.mean(axis=0, dtype=np.float32)
        digest.update(mono.tobytes())
        kept += (resampler.resample_chunk(mono) if resampler else mono).tobytes()
    if selection.is_stretch and (not count or first + count < (last or 0) - _OVERHANG * rate):
        where = f"at {(first + count) / rate:.2f} s" if count else "before it begins"
        raise UnusableAudio(
            "bad_selection", f"a stretch past the end (the file ends {where}; times are in seconds)"
        )
    if not count:
        raise UnusableAudio("empty", "empty (no samples)")
    if resampler:
        kept += resampler.resample_chunk(np.zeros(0, np.float32), last=True).tobytes()
    samples = np.frombuffer(kept, np.float32)
    return Audio(samples, rate, digest.hexdigest()[:32], clipped / count), excerpt


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UnusableAudio("missing", "missing") from error
    except _DAMAGE as error:
        raise unreadable("damaged, or not a supported audio format") from error
    except OSError as error:
        raise unreadable(str(error.strerror)) from error
