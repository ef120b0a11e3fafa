"""Reads a file with FFmpeg, and detects damage that FFmpeg would pass over silently."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import IO, Any, cast

import av
import numpy as np

from voicedetect.audio.signals import Signal, as_float, check_length, unreadable
from voicedetect.errors import UnusableAudio

MAX_LOST = 0.05  # the share of a recording that may be damaged
# Playlist formats are absent: they would make FFmpeg open other files and addresses.
_FORMATS = (
    "wav,w64,flac,mp3,mov,aac,ogg,aiff,nsp,caf,matroska,"
    "nistsphere,amr,asf,au,wv,ape,tta,dss,voc,ircam,ac3,eac3,avi,mpegts,s16le"
)
_PYAV = int(av.__version__.partition(".")[0])
# Before version 19, PyAV refuses a file with Latin-1 tags unless it is told not to.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _PYAV < 19 else {}
_ESTIMATE_THEIR_LENGTH = {"aac", "amr", "ac3", "eac3", "dss", "voc", "mpegts", "avi", "w64", "caf"}
_CHUNKED = {"wav", "w64", "aiff", "caf"}
_SEEK_EXACTLY = {"flac", "mp3", "mov", "aac", "ogg", "matroska", "asf", "wv", "amr"}
_FRAMES_PER_BLOCK = 64
_RUN_UP = 1.0  # seconds decoded before a stretch, as codecs depend on earlier packets
_LARGEST_MP3_FRAME = 2881  # bytes
_LARGEST_AMR_PAUSE = 7  # bytes


@dataclass
class _Tally:
    """What one pass through the packets met. Lengths are in samples."""

    reach: int = 0  # the end of the last frame, by its timestamp
    decoded: int = 0
    lost: float = 0
    size: int = 0  # bytes of the decoded packets
    end: int = 0  # the position after the last packet


class MediaSignal(Signal):
    """One audio track of a stream. `track` counts from 1, and there are `tracks` of them."""

    def __init__(self, stream: IO[bytes], track: int = 1) -> None:
        self._number = track
        self._size = stream.seek(0, os.SEEK_END)
        self._stream: Any = _ByteRange(stream, 0, self._size)
        if not self._size:
            raise UnusableAudio("empty", "empty file")
        self._is_rifx = _bytes_at(stream, 0, 4) == b"RIFX"
        self._read_header()

    def _read_header(self) -> None:
        with _open(self._stream) as container:
            track = _track(container, self._number)
            context = track.codec_context
            self.rate, self._channels = context.sample_rate, context.layout.nb_channels
            self.codec = context.codec.canonical_name
            self.lossy = bool(context.codec.lossy and not context.codec.lossless)
            self._format = container.format.name.partition(",")[0]
            self.tracks = len(_tracks(container))
            self._start = max(0, next(container.demux(track)).pos or 0)
            self._stated = self._stated_seconds(container, track)
        if self._is_rifx and self.codec.startswith("pcm_") and self.codec.endswith("le"):
            self.codec = self.codec.removesuffix("le") + "be"  # FFmpeg swaps only the header

    def _stated_seconds(self, container: Any, track: Any) -> float:
        """0 if the file does not state its length."""
        if self._format in _ESTIMATE_THEIR_LENGTH:
            return 0
        if track.duration is None:
            return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
        seconds = float(track.duration * track.time_base)
        if self._format == "mp3" or (self._format in _CHUNKED and self.lossy):
            # A length that fits the file's size was estimated from it, or is as good as met.
            needed = seconds * (track.codec_context.bit_rate or 0) / 8
            return seconds if needed > 1.01 * self._size else 0
        return seconds

    def blocks(self, first: int, last: int | None) -> Iterator[np.ndarray]:
        """Yields the stretch in blocks, and then checks that none of the file was lost."""
        is_whole = not first and last is None
        if is_whole:
            check_length(self._stated)
        if self._format == "nsp" and (
            parts := _nsp_channels(self._stream, self._start, self._size)
        ):
            yield from self._side_by_side(parts, first, last)
            return
        if self._format in ("wav", "w64", "caf") and last is None:
            _check_stated_size(self._stream, self._format, self._start, self._size)
        remarks = []
        if self._format == "mp3" and last is None and (junk := self._drop_mp3_junk()):
            remarks.append(f"ignored {junk:,} bytes after the audio")
        tally = _Tally()
        with _open(self._stream) as container:
            yield from _grouped(self._arrays(container, first, last, tally))
        if (last is None or tally.reach < last) and (tally.decoded or not first):
            self._check_end(tally)
        if is_whole and (missing := self._missing(tally)) > self._tolerance() * self.rate:
            tally.lost = max(tally.lost, missing)
        if tally.lost:
            share = tally.lost / (tally.lost + tally.decoded)
            if share > MAX_LOST:
                raise unreadable(f"{share:.0%} of it is damaged, and the limit is {MAX_LOST:.0%}")
            remarks.append(f"{max(share, 0.001):.1%} of the audio was damaged and skipped")
        self.remarks = tuple(remarks)
        if self.lossy and tally.decoded:
            self.kbps = round(tally.size * 8 * self.rate / tally.decoded / 1000, 1)

    def _tolerance(self) -> float:
        """Seconds that a stated length may be off, through a codec's delay and padding."""
        return max(0.1, 3072 / self.rate) if self.lossy or self._format == "asf" else 0.04

    def _missing(self, tally: _Tally) -> float:
        """Samples that FFmpeg passed over without an error, where the format lets one tell."""
        if self._format in ("ogg", "flac"):
            return self._stated * self.rate - tally.decoded
        if self._format == "aac" and tally.size:
            tail = _bytes_at(self._stream, self._size - 160, 160)
            if tail.strip(b"\0") and b"TAG" not in tail:
                return (self._size - tally.end) * tally.decoded / tally.size
        return 0

    def _check_end(self, tally: _Tally) -> None:
        if tally.reach < (self._stated - self._tolerance()) * self.rate - tally.lost:
            raise unreadable(_CUT_SHORT)
        if self._format in _CHUNKED and tally.end and tally.decoded:
            speed = tally.size * self.rate / tally.decoded
            _check_nothing_follows(self._stream, tally.end, self._size, speed)

    def _drop_mp3_junk(self) -> int:
        """With bytes after its last frame, FFmpeg distrusts a file's header and keeps padding."""
        with _open(self._stream) as container:
            final = None
            for packet in container.demux(_track(container, self._number)):
                final = (packet.pos, bytes(packet)[:3]) if packet.size else final
        if not final or not final[0] or final[1].startswith((b"\xff", b"TAG")):
            return 0
        junk = self._size - final[0]
        self._stream, self._size = _ByteRange(self._stream, 0, final[0]), final[0]
        self._read_header()
        return junk

    def _side_by_side(
        self, parts: list["_ByteRange"], first: int, last: int | None
    ) -> Iterator[np.ndarray]:
        def read(part: _ByteRange) -> Iterator[np.ndarray]:
            layout = "stereo" if self._channels == 2 else "mono"
            with _open(part, "s16le", sample_rate=str(self.rate), ch_layout=layout) as container:
                yield from _grouped(self._arrays(container, first, last, _Tally()))

        for blocks in zip_longest(*map(read, parts)):
            if any(block is None or block.shape != blocks[0].shape for block in blocks):
                raise unreadable("its channels differ in length")
            yield np.vstack(blocks)

    def _arrays(
        self, container: Any, first: int, last: int | None, tally: _Tally
    ) -> Iterator[np.ndarray]:
        """Each frame's share of the stretch."""
        track = _track(container, self._number)
        origin, tick = track.start_time or 0, track.time_base * self.rate
        at: int | None = 0
        can_seek = self.codec.startswith("pcm_") or self._format in _SEEK_EXACTLY
        if can_seek and (skipped := first - _RUN_UP * self.rate) > 0:
            # Time counts from the first frame that comes out, and some decoders hold a few back.
            pts, _ = next(self._frames(container, track, _Tally(), settling=True), (None, None))
            origin, at = origin if pts is None else pts, None
            try:
                container.seek(origin + int(skipped / tick), stream=track)
            except av.FFmpegError:  # past the end
                return
        for pts, values in self._frames(container, track, tally, settling=at is None):
            stamped = None if pts is None else round((pts - origin) * tick)
            at = stamped if at is None else at
            if at is None or (at > first and not tally.decoded):
                raise unreadable("cannot find that stretch; save the file as WAV")
            begin, at = at, at + values.shape[1]
            tally.decoded += values.shape[1]
            tally.reach = max(at, (stamped or 0) + values.shape[1])
            if at > first:
                yield values[:, max(0, first - begin) : None if last is None else last - begin]
            if last is not None and at >= last:
                return

    def _frames(
        self, container: Any, track: Any, tally: _Tally, settling: bool
    ) -> Iterator[tuple[int | None, np.ndarray]]:
        decoder: Any = track.codec_context
        if self.codec != decoder.codec.canonical_name:
            decoder = cast(Any, av.CodecContext.create(self.codec, "r"))
            decoder.sample_rate, decoder.layout = self.rate, track.codec_context.layout
        elif self.codec == "opus":
            # In a sustained vowel, FFmpeg's own decoder can burst out 90 dB too loud.
            decoder = cast(Any, av.CodecContext.create("libopus", "r"))
            decoder.extradata = track.codec_context.extradata
            decoder.layout = track.codec_context.layout
            decoder.options = {"request_sample_fmt": "flt"}
        is_mpeg = self.codec in ("mp2", "mp3")
        usual = 0.0  # samples per byte
        for packet in container.demux(track):
            length = float((packet.duration or 0) * track.time_base * self.rate)
            tally.end = (packet.pos or 0) + packet.size if packet.size else tally.end
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                if self.codec.startswith("amr") and packet.size <= _LARGEST_AMR_PAUSE:
                    # Phones send next to nothing in a pause, which FFmpeg cannot decode.
                    yield packet.pts, np.zeros((self._channels, self.rate // 50), np.float32)
                elif not settling:
                    tally.lost += max(length, packet.size * usual, 1)
                continue
            if is_mpeg and packet.size > _LARGEST_MP3_FRAME:
                tally.lost += packet.size * usual - length  # a hole, which comes with a frame
            else:
                tally.size += packet.size
            for frame in frames:
                settling = False
                yield frame.pts, self._values(frame)
            usual = tally.decoded / max(1, tally.size)

    def _values(self, frame: av.AudioFrame) -> np.ndarray:
        # Not through PyAV's resampler, whose buffers stay until a full garbage collection.
        channels = frame.layout.nb_channels
        if (frame.sample_rate, channels) != (self.rate, self._channels):
            raise unreadable("the rate or the channels change within the file")
        if frame.format.is_planar and channels > 7:  # more planes than PyAV can count
            raise unreadable(f"{channels} channels; save it as WAV")
        values = frame.to_ndarray()
        return values if frame.format.is_planar else values.reshape(-1, channels).T


def _open(stream: Any, kind: str | None = None, **options: str) -> Any:
    stream.seek(0)
    options["format_whitelist"] = _FORMATS
    return av.open(stream, "r", format=kind, container_options=options, **_ANY_TAGS)


def _tracks(container: Any) -> list[Any]:
    """Those that can be decoded: phones add a spatial track that only they can read."""
    return [track for track in container.streams.audio if track.codec_context is not None]


def _track(container: Any, number: int) -> Any:
    if not (tracks := _tracks(container)):
        raise unreadable("no audio in this file")
    if not 1 <= number <= len(tracks):
        raise UnusableAudio(
            "bad_selection", f"no audio track {number} (it has {len(tracks)}, from 1)"
        )
    return tracks[number - 1]


def _grouped(arrays: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    pending: list[np.ndarray] = []
    for values in arrays:
        pending.append(values)
        if len(pending) == _FRAMES_PER_BLOCK:
            yield as_float(np.hstack(pending))
            pending.clear()
    if pending:
        yield as_float(np.hstack(pending))


# FFmpeg does not compare the size that a PCM file states with its real size, so we do.
_CUT_SHORT = "the file is cut short"
_UNKNOWN_SIZE = 0x7F000000  # programs that write to a pipe state about 2 or 4 GB
_SLACK = 1024  # bytes: some programs miscount their header
# How many bytes before the samples the chunk's name and size stand, and the size's width.
_SIZE_FIELDS = {"wav": (8, 4, 4), "w64": (24, 8, 8), "caf": (16, 12, 8)}
_TAG = re.compile(rb"ID3|TAG|APETAGEX|\s*<")
_CHUNK_NAME = re.compile(rb"[\w (@)-]{4}")


class _ByteRange(io.RawIOBase):
    """A range of a stream's bytes, as a stream on which no seek fails, however wild."""

    def __init__(self, stream: IO[bytes], start: int, size: int) -> None:
        self._stream, self._start, self._size, self._at = stream, start, size, 0

    def seekable(self) -> bool:
        return True

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = min(max(0, offset + (0, self._at, self._size)[whence]), 2**62)
        return self._at

    def readinto(self, buffer: Any) -> int:
        wanted = max(0, min(len(buffer), self._size - self._at))
        content = _bytes_at(self._stream, self._start + self._at, wanted) if wanted else b""
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)


def _bytes_at(stream: IO[bytes], position: int, count: int) -> bytes:
    stream.seek(max(0, position))
    return stream.read(count)


def _check_stated_size(stream: IO[bytes], kind: str, start: int, size: int) -> None:
    """For a WAV, W64 or CAF file of `size` bytes whose samples begin at `start`."""
    name_at, size_at, width = _SIZE_FIELDS[kind]
    is_big = kind == "caf" or _bytes_at(stream, 0, 4) == b"RIFX"
    stated = int.from_bytes(
        _bytes_at(stream, start - size_at, width), "big" if is_big else "little"
    )
    is_there = _bytes_at(stream, start - name_at, 4) == b"data"
    if is_there and size - start + _SLACK < stated < _UNKNOWN_SIZE:
        raise unreadable(_CUT_SHORT)


def _check_nothing_follows(stream: IO[bytes], end: int, size: int, bytes_per_second: float) -> None:
    """A recorder that is interrupted leaves samples beyond the end that its header states."""
    if size - end < max(_SLACK, 0.1 * bytes_per_second):
        return
    stream.seek(end)
    while (block := stream.read(1 << 16)) and not block.strip(b"\0"):
        end += len(block)
    end += len(block) - len(block.lstrip(b"\0"))
    head = _bytes_at(stream, end, 24)
    # A chunk's size, as WAV, AIFF, CAF and W64 write it.
    sizes = [int.from_bytes(field, "little") for field in (head[4:8], head[16:24])]
    sizes += [int.from_bytes(field, "big") for field in (head[4:8], head[4:12])]
    is_chunk = _CHUNK_NAME.match(head) and min(sizes) <= size - end
    if size - end >= _SLACK and not (is_chunk or _TAG.match(head)):
        raise unreadable(
            f"about {(size - end) / bytes_per_second:.1f} s follow the end that its "
            "header states, as when a recorder is interrupted; import it into an audio editor as "
            "raw data, and save it again"
        )


def _nsp_channels(stream: IO[bytes], start: int, size: int) -> list[_ByteRange]:
    """NSP may keep its channels one after the other, which FFmpeg reads as one, names and all."""
    windows = []
    while re.match(rb"SDA[_B]|SD_[B2-8]", field := _bytes_at(stream, start - 8, 8)):
        stated = int.from_bytes(field[4:], "little")
        if start + stated > size + _SLACK:
            raise unreadable(_CUT_SHORT)
        windows.append(_ByteRange(stream, start, min(stated or size, size - start)))
        start += (stated or size) + 8
    if windows and size - start > 0:
        _check_nothing_follows(stream, start - 8, size, 2 * 50_000)
    return windows
