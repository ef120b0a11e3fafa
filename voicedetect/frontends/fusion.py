"""Several front ends as one vector per recording."""

import torch
from torch import Tensor, nn

from voicedetect.audio import FULL_BAND_HZ
from voicedetect.components import Spec, build, describe
from voicedetect.errors import require
from voicedetect.frontends.base import FrontEnd, Output


class Summary(FrontEnd):
    """The mean and standard deviation over frames of each block of another front end."""

    output = Output.VECTOR

    def __init__(self, source: Spec, bandwidth_hz: int = FULL_BAND_HZ) -> None:
        super().__init__()
        self.inner: FrontEnd = build(source, FrontEnd, bandwidth_hz=bandwidth_hz)
        require(self.inner.output is not Output.SAMPLES, "Raw samples cannot be fused.")
        self.source, self.bandwidth_hz = describe(self.inner), bandwidth_hz
        self.channels = sum(self.blocks())

    def blocks(self) -> list[int]:
        statistics = 1 if self.inner.output is Output.VECTOR else 2
        return [statistics * size for size in self.inner.blocks()]

    def library_version(self) -> str:
        return f"{self.inner.version} {self.inner.library_version()}"

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        if self.inner.output is Output.VECTOR:
            return self.inner.transform(waveforms)
        sizes = self.inner.blocks()
        return [
            torch.cat([block.flatten() for block in torch.stack(pair).split(sizes, dim=1)])[:, None]
            for pair in self.inner.moments(waveforms)
        ]


class Fusion(FrontEnd):
    """The summaries of `parts`, end to end. A part set to null is left out."""

    output = Output.VECTOR

    def __init__(self, parts: dict[str, Spec | None], bandwidth_hz: int = FULL_BAND_HZ) -> None:
        super().__init__()
        named = {name: Summary(spec, bandwidth_hz) for name, spec in parts.items() if spec}
        require(named, "feature.parts must hold at least one front end.")
        self.summaries = nn.ModuleList(named.values())
        self.parts = {name: summary.source for name, summary in named.items()}
        self.bandwidth_hz = bandwidth_hz
        self.channels = sum(self.blocks())

    def pieces(self) -> list[FrontEnd]:
        return list(self.summaries)  # type: ignore[arg-type]

    def blocks(self) -> list[int]:
        return [size for piece in self.pieces() for size in piece.blocks()]

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        outputs = [piece.transform(waveforms) for piece in self.pieces()]
        return [torch.cat(parts) for parts in zip(*outputs, strict=True)]
