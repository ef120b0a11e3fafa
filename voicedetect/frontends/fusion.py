"""Several front ends as one vector per recording."""

from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn

from voicedetect.audio import FULL_BAND_HZ
from voicedetect.components import Spec, describe
from voicedetect.errors import require
from voicedetect.frontends.base import FrontEnd, Output


class Summary(FrontEnd):
    """The mean and standard deviation over frames of each block of another front end."""

    output = Output.VECTOR
    version = 2

    def __init__(self, source: dict[str, Any], bandwidth_hz: int = FULL_BAND_HZ) -> None:
        super().__init__(bandwidth_hz)
        self.inner: FrontEnd = Spec.from_dict(source).build(FrontEnd, bandwidth_hz=bandwidth_hz)
        require(self.inner.output is not Output.SAMPLES, "Raw samples cannot be fused.")
        self.channels = sum(self.blocks())
        if self.inner.is_batched:
            self.cpu_budget, self.gpu_budget = self.inner.cpu_budget, self.inner.gpu_budget
            self.thread_safe = self.inner.thread_safe
        else:  # it takes many recordings at once, and divides the work itself
            self.cpu_budget, self.gpu_budget, self.thread_safe = 1 << 23, 1 << 25, False

    def blocks(self) -> list[int]:
        statistics = 1 if self.inner.output is Output.VECTOR else 2
        return [statistics * size for size in self.inner.blocks()]

    def settled_arguments(self) -> dict[str, Any]:
        return {"source": describe(self.inner).to_dict()}

    def channel_names(self) -> list[str]:
        return [name + statistic for name, statistic in self._summed(self.inner.channel_names())]

    def band_hz(self) -> list[float]:
        return [hz for hz, _ in self._summed(self.inner.band_hz())]

    def channel_groups(self) -> list[str]:
        return [group for group, _ in self._summed(self.inner.channel_groups())]

    def _summed(self, by_channel: list[Any]) -> list[tuple[Any, str]]:
        """Give each of our channels its source's value, and the ending of its name."""
        endings = [""] if self.inner.output is Output.VECTOR else ["_mean", "_sd"]
        blocks = (by_channel[a:b] for a, b in pairwise([0, *accumulate(self.inner.blocks())]))
        return [(value, ending) for block in blocks for ending in endings for value in block]

    def transform_batch(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if self.inner.output is Output.VECTOR:
            return self.inner._transform_padded(waveforms, lengths)
        blocks = self.inner.moments(waveforms, lengths).split(self.inner.blocks(), dim=2)
        vectors = torch.cat([block.flatten(1) for block in blocks], 1)
        return vectors[..., None], torch.ones_like(lengths)


class Fusion(FrontEnd):
    """Join the means and SDs over time of several front ends into one vector.

    Args:
        parts: Each front end's class and settings, by name. One set to None is left out.

    Example:
        >>> fusion = Fusion({"mfcc": describe(MFCC()).to_dict(), "mel": describe(Mel()).to_dict()})
        >>> features, frames = fusion(torch.randn(2, 16000))  # (2, 186, 1), (2,)
    """

    output = Output.VECTOR
    thread_safe = False  # Praat may be among its parts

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
        return {"parts": {name: describe(s.inner).to_dict() for name, s in self.named.items()}}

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

    def transform_batch(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        vectors = [piece.transform_batch(waveforms, lengths)[0] for piece in self.pieces()]
        return torch.cat(vectors, 1), torch.ones_like(lengths)
