"""What every source of samples provides."""

from collections.abc import Iterator

import numpy as np

from voicedetect.errors import UnusableAudio

MAX_SECONDS = 2 * 3600
MIN_RATE, MAX_RATE = 4_000, 384_000


class Signal:
    """Samples that can be read more than once. `kbps` and `remarks` are known after a reading."""

    rate: int
    codec = ""
    lossy = False
    kbps = 0.0
    remarks: tuple[str, ...] = ()

    def blocks(self, first: int, last: int | None) -> Iterator[np.ndarray]:
        """Float32 (channels, samples) blocks from sample `first` up to `last`, or the end."""
        raise NotImplementedError


def check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise UnusableAudio("too_long", f"longer than the limit of {MAX_SECONDS // 3600} hours")


def check_rate(rate: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise UnusableAudio(
            "sample_rate", f"sampled at {rate} Hz, outside {MIN_RATE} to {MAX_RATE} Hz"
        )


def as_float(samples: np.ndarray) -> np.ndarray:
    """Integers are PCM, which is unsigned at 8 bits."""
    floats = samples.astype(np.float32, copy=False)
    if samples.dtype.kind == "f":
        return floats
    return floats / 2 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
