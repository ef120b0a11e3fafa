"""The contract of a front end."""

import hashlib
import math
from bisect import bisect
from collections.abc import Sequence
from enum import Enum
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from voicedetect.audio import FULL_BAND_HZ
from voicedetect.frontends.precision import full_float32
from voicedetect.parts import Part
from voicedetect.parts.code import code_digest


class Output(Enum):
    SAMPLES = "raw samples"
    FRAMES = "a series of frames"
    VECTOR = "one vector per recording"


class FrontEnd(Part, nn.Module):
    """`(waveforms, lengths) -> (features, frames)`, shaped (B, samples), (B,) -> (B, C, F), (B,).

    A recording's features depend neither on its padding nor on the rest of its batch.
    A subclass that takes `bandwidth_hz` is told the detector's.
    """

    output: ClassVar[Output] = Output.FRAMES
    version: ClassVar[int] = 1  # raise when the output changes, to retire cached features
    audible: ClassVar[bool] = False  # if the voice can be rebuilt from it, it is kept off disk
    channels: int
    frame_rate: float = 0.0  # frames per second
    learning_rate: float | None = None  # for its own parameters; by default the classifier's

    def __init__(self, bandwidth_hz: int = FULL_BAND_HZ) -> None:
        super().__init__()
        self.bandwidth_hz = bandwidth_hz

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features = self.each(unpadded(waveforms, lengths))
        frames = torch.tensor([item.shape[1] for item in features], device=waveforms.device)
        return pad_sequence([item.T for item in features], batch_first=True).mT, frames

    def each(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        """Unpadded waveforms to (C, F) features, in float32 even under mixed precision."""
        with full_float32(waveforms[0].device):
            return self.transform([waveform.float() for waveform in waveforms])

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def channel_names(self) -> list[str]:
        return [f"{type(self).__name__.lower()}_{row}" for row in range(self.channels)]

    @property
    def learns(self) -> bool:
        """If so, it is trained with the classifier and saved with it, and is never cached."""
        return any(parameter.requires_grad for parameter in self.parameters())

    def moments(self, waveforms: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Each channel's mean and standard deviation over frames."""
        return [(f.mean(1), f.std(1, correction=0)) for f in self.transform(waveforms)]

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
        """For each channel that hears one narrow band alone, its centre. Infinite for others."""
        return [math.inf] * self.channels

    def library_version(self) -> str:
        """The version of an outside program that decides the output."""
        return ""


def provenance(frontend: FrontEnd) -> list[object]:
    """All but its settings that decides a front end's output: code, and weights that stay fixed."""
    weights = hashlib.sha256()
    for tensor in [] if frontend.learns else frontend.state_dict().values():
        weights.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy())
    nested = [module for module in frontend.modules() if isinstance(module, FrontEnd)]
    code = [[f.version, f.library_version(), code_digest(type(f))] for f in nested]
    return [code, weights.hexdigest()]


def unpadded(waveforms: Tensor, lengths: Tensor | None) -> list[Tensor]:
    count, width = waveforms.shape
    sizes = [width] * count if lengths is None else torch.as_tensor(lengths).tolist()
    if len(sizes) != count or not all(0 < size <= width for size in sizes):
        raise ValueError(f"lengths must be {count} numbers from 1 to {width}")
    return [row[:size] for row, size in zip(waveforms, sizes, strict=True)]


def band_name(hz: float) -> str:
    edges = (0, 150, 300, 600, 1200, 2500, 5000, FULL_BAND_HZ)
    at = min(bisect(edges, hz), len(edges) - 1)
    return f"{edges[at - 1]} to {edges[at]} Hz"
