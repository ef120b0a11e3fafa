"""Steep filters, made of a round trip through a lower sample rate."""

from collections.abc import Iterator

import numpy as np
import soxr

from voicedetect.audio import FULL_BAND_HZ, RATE

_BLOCK = 1 << 20


def low_pass(samples: np.ndarray, cutoff_hz: float, in_place: bool = False) -> np.ndarray:
    """What is left after being sampled at twice the cutoff."""
    if cutoff_hz >= FULL_BAND_HZ:
        return samples
    passed = samples if in_place else samples.copy()
    for span, slow in _round_trip(passed, 2 * cutoff_hz, "HQ", margin=0):
        passed[span] = slow
    return passed


def low_cut(samples: np.ndarray, cutoff_hz: float, in_place: bool = False) -> np.ndarray:
    """Takes 8 dB off the cutoff and 35 dB off a sixth below it, and nothing a sixth above."""
    if not cutoff_hz:
        return samples
    passed = samples if in_place else samples.copy()
    for span, slow in _round_trip(passed, 2.5 * cutoff_hz, "LQ", margin=RATE // 4):
        passed[span] -= slow
    return passed


def _round_trip(
    samples: np.ndarray, rate: float, quality: str, margin: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """Block by block, each span only once it has been read. `margin` is mirrored at both ends."""
    down, up = (
        soxr.ResampleStream(*rates, 1, samples.dtype, quality)
        for rates in ((RATE, rate), (rate, RATE))
    )
    before = np.pad(samples[: margin + 1], (margin, 0), "reflect")[:margin]
    after = np.pad(samples[-margin - 1 :], (0, margin), "reflect")[min(len(samples), margin + 1) :]
    blocks = [before, *(samples[at : at + _BLOCK] for at in range(0, len(samples), _BLOCK)), after]
    at = -margin
    for block in blocks:
        last = block is after
        slow = up.resample_chunk(down.resample_chunk(block, last), last)
        slow = np.pad(slow, (0, max(0, len(samples) - at - len(slow)))) if last else slow
        start, stop = np.clip([at, at + len(slow)], 0, len(samples))
        yield slice(start, stop), slow[start - at : stop - at]
        at += len(slow)
