"""Stretches of a series of any length, with no padding to show that length."""

import math

import torch
from torch import Tensor

from voicedetect.audio import RATE

LONGEST_PART_S = 180


def parts_of(waveform: Tensor) -> tuple[Tensor, ...]:
    """A long recording is heard in equal parts, so that no front end's memory grows with it."""
    return waveform.tensor_split(math.ceil(len(waveform) / (LONGEST_PART_S * RATE)))


def covering_windows(series: Tensor, width: int) -> Tensor:
    """(..., length) to (windows, ..., width): the fewest evenly spaced ones that cover it."""
    series = repeated_to(series, width)
    spare = series.shape[-1] - width
    steps = math.ceil(spare / width)
    starts = [spare * step // max(steps, 1) for step in range(steps + 1)]
    return torch.stack([series[..., start : start + width] for start in starts])


def repeated_to(series: Tensor, width: int) -> Tensor:
    """The series itself if it is long enough."""
    if series.shape[-1] >= width:
        return series
    return series.tile(math.ceil(width / series.shape[-1]))[..., :width]
