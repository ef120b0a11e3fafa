"""Recordings as a data loader sees them, and the batches of waveforms that it makes."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from voicedetect.audio.effects import Effect
from voicedetect.frontends.transfers import sent


class Clip(NamedTuple):
    """A recording, and what happens to it before it is prepared."""

    path: str
    digest: str
    seconds: float
    speaker: int
    truth: float
    weight: float  # in a fit
    age: float  # NaN unless the weights level it
    effect: Effect | None

    @property
    def key(self) -> tuple[str, str]:
        return self.digest, self.effect.key if self.effect else ""


@dataclass
class Batch:
    rows: list[int]  # positions among the loader's clips
    clips: list[Clip]
    waveforms: list[Tensor | None]  # at 16 kHz; None where the cache makes it needless to read one
    truth: Tensor
    # Which one example of each clip is meant, as (index, of how many). Otherwise all are.
    segments: list[tuple[int, int]] | None = None

    def to(self, device: torch.device) -> Self:
        waveforms = [w if w is None else sent(w, device) for w in self.waveforms]
        return replace(self, waveforms=waveforms, truth=sent(self.truth, device))
