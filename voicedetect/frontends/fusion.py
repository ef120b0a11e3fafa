"""Several front ends as one vector per recording."""

from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn

from voicedetect.audio import FULL_BAND_HZ
from voicedetect.errors import require
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.parts import Spec, describe


class Summary(FrontEnd):
    """The mean and standard deviation over frames of each block of another front end."""

    output = Output.VECTOR

    def __init__(self, source: dict[str, Any], bandwidth_hz: int = FULL_BAND_HZ) -> None:
        super().__init__(bandwidth_hz)
        self.inner: FrontEnd = Spec.from_plain(source).build(FrontEnd, bandwidth_hz=bandwidth_hz)
        require(self.inner.output is not Output.SAMPLES, "Raw samples cannot be fused.")
        self.channels = sum(self.blocks())

    def blocks(self) -> list[int]:
        statistics = 1 if self.inner.output is Output.VECTOR else 2
        return [statistics * size for size in self.inner.blocks()]

    def settled_arguments(self) -> dict[str, Any]:
        return {"source": describe(self.inner).plain()}

    def channel_names(self) -> list[str]:
        return [name + statistic for name, statistic in self._summed(self.inner.channel_names())]

    def band_hz(self) -> list[float]:
        return [hz for hz, _ in self._summed(self.inner.band_hz())]

    def channel_groups(self) -> list[str]:
        return [group for group, _ in self._summed(self.inner.channel_groups())]

    def _summed(self, by_channel: list[Any]) -> list[tuple[Any, str]]:
        """In the order of our own channels, each with the ending of its name."""
        endings = [""] if self.inner.output is Output.VECTOR else ["_mean", "_sd"]
        blocks = (by_channel[a:b] for a, b in pairwise([0, *accumulate(self.inner.blocks())]))
        return [(value, ending) for block in blocks for ending in endings for value in block]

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

    def __init__(
        self, parts: dict[str, dict[str, Any] | None], bandwidth_hz: int = FULL_BAND_HZ
    ) -> None:
        super().__init__(bandwidth_hz)
        for name, spec in parts.items():
            require(
                not spec or (isinstance(spec, dict) and "part" in spec),
                f"feature.parts.{name} needs a _target_, or must be null.",
            )
        self.named = {name: Summary(spec, bandwidth_hz) for name, spec in parts.items() if spec}
        require(self.named, "feature.parts must hold at least one front end.")
        self.summaries = nn.ModuleList(self.named.values())
        self.channels = sum(self.blocks())

    def settled_arguments(self) -> dict[str, Any]:
        return {"parts": {name: describe(s.inner).plain() for name, s in self.named.items()}}

    def channel_names(self) -> list[str]:
        return [f"{part}_{name}" for part, s in self.named.items() for name in s.channel_names()]

    def band_hz(self) -> list[float]:
        return [hz for piece in self.pieces() for hz in piece.band_hz()]

    def channel_groups(self) -> list[str]:
        return [group for piece in self.pieces() for group in piece.channel_groups()]

    def pieces(self) -> list[FrontEnd]:
        return list(self.summaries)  # type: ignore[arg-type]

    def blocks(self) -> list[int]:
        return [size for piece in self.pieces() for size in piece.blocks()]

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        outputs = [piece.transform(waveforms) for piece in self.pieces()]
        return [torch.cat(parts) for parts in zip(*outputs, strict=True)]
