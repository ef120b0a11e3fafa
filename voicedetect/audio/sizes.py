"""Compares a PCM file's stated size with its real one, which FFmpeg does not.

FFmpeg finds where the samples begin. Only the size field before them and what follows them are
looked at here.
"""

import io
import os
import re
from typing import IO, Any

from voicedetect.errors import UnusableAudio

CUT_SHORT = "unreadable (the file is cut short)"
_UNKNOWN_SIZE = 0x7F000000  # programs that write to a pipe state about 2 or 4 GB
_SLACK = 1024  # bytes: some programs miscount their header
# How many bytes before the samples the chunk's name and size stand, and the size's width.
_SIZE_FIELDS = {"wav": (8, 4, 4), "w64": (24, 8, 8), "caf": (16, 12, 8)}
_TAG = re.compile(rb"ID3|TAG|APETAGEX|\s*<")
_CHUNK_NAME = re.compile(rb"[\w (@)-]{4}")


class Window(io.RawIOBase):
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
        content = bytes_at(self._stream, self._start + self._at, wanted) if wanted else b""
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)


def bytes_at(stream: IO[bytes], position: int, count: int) -> bytes:
    stream.seek(max(0, position))
    return stream.read(count)


def check_whole(stream: IO[bytes], kind: str, start: int, size: int) -> None:
    """For a WAV, W64 or CAF file of `size` bytes whose samples begin at `start`."""
    name_at, size_at, width = _SIZE_FIELDS[kind]
    is_big = kind == "caf" or bytes_at(stream, 0, 4) == b"RIFX"
    stated = int.from_bytes(bytes_at(stream, start - size_at, width), "big" if is_big else "little")
    is_there = bytes_at(stream, start - name_at, 4) == b"data"
    if is_there and size - start + _SLACK < stated < _UNKNOWN_SIZE:
        raise UnusableAudio("unreadable", CUT_SHORT)


def check_nothing_follows(stream: IO[bytes], end: int, size: int, bytes_per_second: float) -> None:
    """A recorder that is interrupted leaves samples beyond the end that its header states."""
    if size - end < max(_SLACK, 0.1 * bytes_per_second):
        return
    stream.seek(end)
    while (block := stream.read(1 << 16)) and not block.strip(b"\0"):
        end += len(block)
    end += len(block) - len(block.lstrip(b"\0"))
    head = bytes_at(stream, end, 24)
    # A chunk's size, as WAV, AIFF, CAF and W64 write it.
    sizes = [int.from_bytes(field, "little") for field in (head[4:8], head[16:24])]
    sizes += [int.from_bytes(field, "big") for field in (head[4:8], head[4:12])]
    is_chunk = _CHUNK_NAME.match(head) and min(sizes) <= size - end
    if size - end >= _SLACK and not (is_chunk or _TAG.match(head)):
        raise UnusableAudio(
            "unreadable",
            f"unreadable (about {(size - end) / bytes_per_second:.1f} s follow the end that its "
            "header states, as when a recorder is interrupted; import it into an audio editor as "
            "raw data, and save it again)",
        )


def nsp_channels(stream: IO[bytes], start: int, size: int) -> list[Window]:
    """NSP may keep its channels one after the other, which FFmpeg reads as one, names and all."""
    windows = []
    while re.match(rb"SDA[_B]|SD_[B2-8]", field := bytes_at(stream, start - 8, 8)):
        stated = int.from_bytes(field[4:], "little")
        if start + stated > size + _SLACK:
            raise UnusableAudio("unreadable", CUT_SHORT)
        windows.append(Window(stream, start, min(stated or size, size - start)))
        start += (stated or size) + 8
    if windows and size - start > 0:
        check_nothing_follows(stream, start - 8, size, 2 * 50_000)
    return windows
