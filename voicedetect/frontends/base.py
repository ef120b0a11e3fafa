"""The contract of a front end."""

from collections.abc import Sequence
from enum import Enum
from importlib import import_module
from types import ModuleType
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from voicedetect.errors import UserError


class Output(Enum):
    SAMPLES = "raw samples"
    FRAMES = "a series of frames"
    VECTOR = "one vector per recording"


class FrontEnd(nn.Module):
    """`(waveforms, lengths) -> (features, frames)`, shaped (B, samples), (B,) -> (B, C, F), (B,).

    A recording's features depend neither on its padding nor on the rest of its batch.
    Subclasses take `bandwidth_hz` and keep each argument under its own name.
    """

    output: ClassVar[Output] = Output.FRAMES
    version: ClassVar[int] = 1  # raise when the output changes, to retire cached features
    channels: int
    frame_rate: float = 0.0  # frames per second

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        count, width = waveforms.shape
        sizes = [width] * count if lengths is None else torch.as_tensor(lengths).tolist()
        if len(sizes) != count or not all(0 < size <= width for size in sizes):
            raise ValueError(f"lengths must be {count} numbers from 1 to {width}")
        features = self.each([row[:size] for row, size in zip(waveforms, sizes, strict=True)])
        frames = torch.tensor([item.shape[1] for item in features], device=waveforms.device)
        return pad_sequence([item.T for item in features], batch_first=True).mT, frames

    def each(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        """Unpadded waveforms to (C, F) features, in float32 even under mixed precision."""
        device = waveforms[0].device.type
        with torch.autocast("cuda" if device == "cuda" else "cpu", enabled=False):
            return self.transform([waveform.float() for waveform in waveforms])

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def moments(self, waveforms: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Each channel's mean and standard deviation over frames."""
        return [(f.mean(1), f.std(1, correction=0)) for f in self.transform(waveforms)]

    def pieces(self) -> list["FrontEnd"]:
        """Front ends whose outputs, stacked, are this one's. Each is cached by itself."""
        return [self]

    def blocks(self) -> list[int]:
        """Sizes of the runs of channels that belong together, such as an encoder's layers."""
        return [self.channels]

    def row_hz(self) -> list[float] | None:
        """The frequencies of the leading channels that form a spectrum, if any do."""
        return None

    def library_version(self) -> str:
        """The version of an outside program that decides the output."""
        return ""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This front end needs the {module} package. In the voicedetect folder, run "
            f"`uv sync --extra {extra}` or `pip install '.[{extra}]'`."
        ) from error
