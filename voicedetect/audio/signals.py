"""Sources of samples for the decoder: their interface, an array, and a WFDB record."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from voicedetect.errors import UnusableAudio

MAX_SECONDS = 2 * 3600
WFDB_SUFFIXES = (".hea", ".dat")
_BLOCK = 1 << 20


class Signal:
    """Samples that can be read more than once. `kbps` and `remarks` are known after a reading."""

    rate: int
    codec = ""
    lossy = False
    kbps = 0.0
    remarks: tuple[str, ...] = ()

    def blocks(self, first: int, last: int | None) -> Iterator[np.ndarray]:
        """Yields float32 (channels, samples) blocks, from `first` up to `last` or the end."""
        raise NotImplementedError


def check_length(seconds: float) -> None:
    """Raises `UnusableAudio` if a recording is over the length limit."""
    if seconds > MAX_SECONDS:
        raise UnusableAudio("too_long", f"longer than the limit of {MAX_SECONDS // 3600} hours")


def unreadable(cause: str) -> UnusableAudio:
    """Returns the error for a file that cannot be decoded."""
    return UnusableAudio("unreadable", f"unreadable ({cause})")


def as_float(samples: np.ndarray) -> np.ndarray:
    """Scales integer PCM, which is unsigned at 8 bits, to float32 from -1 to 1."""
    floats = samples.astype(np.float32, copy=False)
    if samples.dtype.kind == "f":
        return floats
    return floats / 2 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")


class ArraySignal(Signal):
    """An array of samples with one or two channels, along either axis."""

    def __init__(self, samples: np.ndarray, rate: int) -> None:
        if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi":
            raise UnusableAudio(
                "unreadable", "not an array of float or signed integer samples with one or two axes"
            )
        if not samples.size:
            raise UnusableAudio("empty", "empty (no samples)")
        channels = np.atleast_2d(_scaled(samples))
        if min(channels.shape) > 2:
            raise UnusableAudio(
                "several_channels", "more than two channels (give several recordings as a list)"
            )
        self.rate = rate
        self._channels = channels.T if len(channels) > channels.shape[1] else channels

    def blocks(self, first: int, last: int | None) -> Iterator[np.ndarray]:
        """Yields the stretch as one block."""
        yield self._channels[:, first:last]


def _scaled(samples: np.ndarray) -> np.ndarray:
    """PCM values are often kept in a wider type, which then does not say what full scale is."""
    peak = max(-float(samples.min()), float(samples.max()))
    if samples.dtype.kind == "f":
        if not 128 < peak <= 2**31 or (samples % 1).any():
            return as_float(samples)
    elif samples.itemsize <= 2:
        return as_float(samples)
    elif not (samples % 256).any():
        peak = 2**31 if peak <= 2**31 else peak  # fewer bits, shifted to the top
    bits = next((bits for bits in (15, 23, 31) if peak <= 2**bits), 63)
    return samples.astype(np.float32) / np.float32(2**bits)


class WfdbSignal(Signal):
    """A record in PhysioNet's WFDB format, as VOICED has."""

    codec = "wfdb"

    def __init__(self, path: Path) -> None:
        import wfdb  # slow to import

        self._record = str(path.absolute().with_suffix(""))
        with _wfdb_refusals():
            header = wfdb.rdheader(self._record)
            self.rate, self._length = int(header.fs), header.sig_len
            names = dict.fromkeys(getattr(header, "file_name", None) or [])
        if not names:
            raise unreadable("a WFDB header that names no signal file")
        self.files = [*(path.parent / name for name in names), path.with_suffix(".hea")]

    def blocks(self, first: int, last: int | None) -> Iterator[np.ndarray]:
        """Yields the stretch in blocks, in physical units."""
        if not self._length:  # a header need not state it
            yield self._read(0, None)[:, first:last]
            return
        last = self._length if last is None else min(last, self._length)
        for start in range(first, last, _BLOCK):
            yield self._read(start, min(start + _BLOCK, last))

    def _read(self, first: int, last: int | None) -> np.ndarray:
        import wfdb

        with _wfdb_refusals():
            return as_float(wfdb.rdrecord(self._record, first, last).p_signal.T)


@contextmanager
def _wfdb_refusals() -> Iterator[None]:
    try:
        yield
    except (IndexError, KeyError, TypeError) as error:
        raise unreadable("damaged WFDB header") from error
