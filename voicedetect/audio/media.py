"""Reads a file with FFmpeg, and notices when that gives less, or other, than was recorded."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import IO, Any, cast

import av
import numpy as np

from voicedetect.audio import sizes
from voicedetect.audio.blocks import Signal, as_float, check_length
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
        self._stream: Any = sizes.Window(stream, 0, self._size)
        if not self._size:
            raise UnusableAudio("empty", "empty file")
        self._is_rifx = sizes.bytes_at(stream, 0, 4) == b"RIFX"
        self._look()

    def _look(self) -> None:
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
        is_whole = not first and last is None
        if is_whole:
            check_length(self._stated)
        if self._format == "nsp" and (
            parts := sizes.nsp_channels(self._stream, self._start, self._size)
        ):
            yield from self._side_by_side(parts, first, last)
            return
        if self._format in ("wav", "w64", "caf") and last is None:
            sizes.check_whole(self._stream, self._format, self._start, self._size)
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
                raise UnusableAudio(
                    "unreadable",
                    f"unreadable ({share:.0%} of it is damaged, and the limit is {MAX_LOST:.0%})",
                )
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
            tail = sizes.bytes_at(self._stream, self._size - 160, 160)
            if tail.strip(b"\0") and b"TAG" not in tail:
                return (self._size - tally.end) * tally.decoded / tally.size
        return 0

    def _check_end(self, tally: _Tally) -> None:
        if tally.reach < (self._stated - self._tolerance()) * self.rate - tally.lost:
            raise UnusableAudio("unreadable", sizes.CUT_SHORT)
        if self._format in _CHUNKED and tally.end and tally.decoded:
            speed = tally.size * self.rate / tally.decoded
            sizes.check_nothing_follows(self._stream, tally.end, self._size, speed)

    def _drop_mp3_junk(self) -> int:
        """With bytes after its last frame, FFmpeg distrusts a file's header and keeps padding."""
        with _open(self._stream) as container:
            final = None
            for packet in container.demux(_track(container, self._number)):
                final = (packet.pos, bytes(packet)[:3]) if packet.size else final
        if not final or not final[0] or final[1].startswith((b"\xff", b"TAG")):
            return 0
        junk = self._size - final[0]
        self._stream, self._size = sizes.Window(self._stream, 0, final[0]), final[0]
        self._look()
        return junk

    def _side_by_side(
        self, parts: list[sizes.Window], first: int, last: int | None
    ) -> Iterator[np.ndarray]:
        def read(part: sizes.Window) -> Iterator[np.ndarray]:
            layout = "stereo" if self._channels == 2 else "mono"
            with _open(part, "s16le", sample_rate=str(self.rate), ch_layout=layout) as container:
                yield from _grouped(self._arrays(container, first, last, _Tally()))

        for blocks in zip_longest(*map(read, parts)):
            if any(block is None or block.shape != blocks[0].shape for block in blocks):
                raise UnusableAudio("unreadable", "unreadable (its channels differ in length)")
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
                raise UnusableAudio(
                    "unreadable", "unreadable (cannot find that stretch; save the file as WAV)"
                )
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
            # In a held vowel, FFmpeg's own decoder can burst out 90 dB too loud.
            decoder = cast(Any, av.CodecContext.create("libopus", "r"))
            decoder.extradata, decoder.layout = (
                track.codec_context.extradata,
                track.codec_context.layout,
            )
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
            raise UnusableAudio(
                "unreadable", "unreadable (the rate or the channels change within the file)"
            )
        if frame.format.is_planar and channels > 7:  # more planes than PyAV can count
            raise UnusableAudio("unreadable", f"unreadable ({channels} channels; save it as WAV)")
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
        raise UnusableAudio("unreadable", "unreadable (no audio in this file)")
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
