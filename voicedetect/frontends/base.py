"""The base class of front ends, which turn waveforms into features."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.backends import cuda, cudnn, mkldnn

from voicedetect.audio import FULL_BAND_HZ
from voicedetect.components import Component
from voicedetect.frontends.batching import (
    checked_lengths,
    in_batches,
    masked,
    masked_mean,
    padded,
    to_device,
    unpadded,
)


class Output(Enum):
    """The kind of features that a front end gives."""

    SAMPLES = "raw samples"
    FRAMES = "a series of frames"
    VECTOR = "one vector per recording"


class FrontEnd(Component, nn.Module):
    """Turn 16 kHz waveforms into features that depend neither on padding nor on the batch.

    A subclass sets `channels` and `frame_rate`, and implements either `transform_batch` or
    `transform`. If it overrides `transform`, every call goes through that.

    Args:
        bandwidth_hz: The highest frequency to use. A subclass that takes it gets the detector's.

    Example:
        >>> features, frames = MFCC()(torch.randn(2, 16000), torch.tensor([16000, 8000]))
        >>> features.shape, frames
        (torch.Size([2, 13, 201]), tensor([201, 101]))
    """

    output: ClassVar[Output] = Output.FRAMES
    version: ClassVar[int] = 1  # raise when the output changes, to retire cached features
    audible: ClassVar[bool] = False  # if the voice can be rebuilt from it, it is kept off disk
    channels: int
    frame_rate: float = 0.0  # frames per second
    learning_rate: float | None = None  # for its parameters; by default the classifier's
    # The most padded samples in a batch of `each`. On a CPU each recording goes alone, because
    # the size of a matrix product changes its last bits, and L-BFGS amplifies them.
    cpu_budget, gpu_budget = 0, 1 << 23
    thread_safe = True  # whether `transform_batch` may run on several cores at once

    def __init__(self, bandwidth_hz: int = FULL_BAND_HZ) -> None:
        super().__init__()
        self.bandwidth_hz = bandwidth_hz

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Compute the features of waveforms (B, T), of which `lengths` (B,) samples count.

        Returns float32 features (B, C, F), zero in their padding, and the counts of frames (B,).
        The counts are on the device of `lengths`, or else the CPU. Lengths on a GPU cost a wait.
        """
        sizes = torch.tensor(checked_lengths(waveforms, lengths))
        with full_float32(waveforms.device):
            features, frames = self._transform_padded(masked(waveforms.float(), sizes), sizes)
        device = lengths.device if isinstance(lengths, Tensor) else sizes.device
        return masked(features, frames), to_device(frames, device)

    def each(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        """Compute float32 features (C, F) for each unpadded waveform (T,), in bounded batches."""
        with full_float32(waveforms[0].device):
            return self.transform([waveform.float() for waveform in waveforms])

    def transform_batch(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Map zero-padded waveforms (B, T) and lengths (B,) to features (B, C, F) and frames (B,).

        The lengths and frames are on the CPU. The features' padding may hold anything.
        """
        raise NotImplementedError("A front end must implement transform_batch or transform.")

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        """Map unpadded waveforms (T,) to features (C, F). By default, with `transform_batch`."""
        if (pieces := self.pieces()) != [self]:  # each forms the batches that suit it
            outputs = [piece.transform(waveforms) for piece in pieces]
            return [torch.cat(parts) for parts in zip(*outputs, strict=True)]
        needs_gradients = torch.is_grad_enabled() and (
            self.learns or any(waveform.requires_grad for waveform in waveforms)
        )
        return in_batches(
            lambda batch, lengths: unpadded(*self.transform_batch(batch, lengths)),
            waveforms,
            self.cpu_budget if waveforms[0].is_cpu else self.gpu_budget,
            parallel=self.thread_safe and not needs_gradients,
        )

    def moments(self, waveforms: Tensor, lengths: Tensor) -> Tensor:
        """Give each channel's mean and SD over frames, as (B, 2, C), for a zero-padded batch."""
        features, frames = self._transform_padded(waveforms, lengths)
        mean = masked_mean(features, frames)
        variance = masked_mean(masked(features - mean, frames).square(), frames)
        return torch.cat([mean, variance.clamp(min=1e-30).sqrt()], 2).mT

    @property
    def is_batched(self) -> bool:
        """Whether it works through `transform_batch`, rather than an overridden `transform`."""
        return getattr(self.transform, "__func__", None) is FrontEnd.transform

    def _transform_padded(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if self.is_batched:
            return self.transform_batch(waveforms, lengths)
        return padded(self.transform(unpadded(waveforms, lengths)))

    def channel_names(self) -> list[str]:
        """A distinct name for each channel."""
        return [f"{type(self).__name__.lower()}_{row}" for row in range(self.channels)]

    @property
    def learns(self) -> bool:
        """Whether it is trained and saved with the classifier. If so, it is never cached."""
        return any(parameter.requires_grad for parameter in self.parameters())

    def pieces(self) -> list["FrontEnd"]:
        """Front ends whose outputs, stacked, are this one's. Each is cached by itself."""
        return [self]

    def blocks(self) -> list[int]:
        """Sizes of the runs of channels that belong together, such as an encoder's layers."""
        return [self.channels]

    def channel_groups(self) -> list[str]:
        """For each channel, what a clinician is told that it is part of."""
        return [name.replace("_", " ") for name in self.channel_names()]

    def row_hz(self) -> list[float] | None:
        """The frequencies of the leading channels that form a spectrum, if any do."""
        return None

    def band_hz(self) -> list[float]:
        """The centre of each channel that covers one narrow band. Infinite for the others."""
        return [math.inf] * self.channels

    def library_version(self) -> str:
        """The version of an outside program that decides the output."""
        return ""


@contextmanager
def full_float32(device: torch.device) -> Iterator[None]:
    """Turn off autocast and TF32, so that every device gives a detector the same features."""
    owners: list[tuple[Any, str]] = [(cuda, "matmul"), (mkldnn, "matmul"), (mkldnn, "conv")]
    owners += [(cudnn, "conv"), (cudnn, "rnn")]
    kernels = [getattr(backend, kind) for backend, kind in owners]
    lowered = [(k, k.fp32_precision) for k in kernels if k.fp32_precision in ("tf32", "bf16")]
    try:
        for kernel, _ in lowered:
            kernel.fp32_precision = "ieee"
        with torch.autocast("cuda" if device.type == "cuda" else "cpu", enabled=False):
            yield
    finally:
        for kernel, precision in lowered:
            kernel.fp32_precision = precision


def modulus(values: Tensor) -> Tensor:
    """Take the absolute value of complex numbers, in the quickest way for their device."""
    if values.requires_grad:
        return values.abs()
    if values.is_cpu:
        return torch.from_numpy(np.abs(values.numpy()))  # vectorised, and ten times torch's speed
    return torch.hypot(values.real, values.imag)  # `abs` would compile a kernel, and copy twice


def band_name(hz: float) -> str:
    """Name the broad band that holds a frequency, such as "300 to 600 Hz"."""
    edges = (0, 150, 300, 600, 1200, 2500, 5000, FULL_BAND_HZ)
    at = min(bisect(edges, hz), len(edges) - 1)
    return f"{edges[at - 1]} to {edges[at]} Hz"
