"""Recordings as a data loader sees them, and the batches of waveforms that it makes."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from voicedetect.audio.augment import Augmentation
from voicedetect.audio.mp3 import mp3_round_trip
from voicedetect.storage.digests import fingerprint


@dataclass(frozen=True)
class Compressed:
    kbps: int

    @property
    def key(self) -> str:
        return f"mp3_{self.kbps}"

    def __call__(self, samples: np.ndarray, digest: str) -> np.ndarray:
        return mp3_round_trip(samples, self.kbps)


@dataclass(frozen=True)
class Augmented:
    """One random copy, which is the same whenever it is drawn."""

    augmentation: Augmentation
    seed: int
    copy: int

    @cached_property
    def key(self) -> str:
        return fingerprint(asdict(self))

    def __call__(self, samples: np.ndarray, digest: str) -> np.ndarray:
        random = np.random.default_rng([self.seed, self.copy, int(digest, 16)])
        return self.augmentation(samples, random)


class Clip(NamedTuple):
    """A recording, and what happens to it before it is prepared."""

    path: str
    digest: str
    seconds: float
    speaker: int
    truth: float
    effect: Compressed | Augmented | None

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
        waveforms = [w if w is None else w.to(device) for w in self.waveforms]
        return replace(self, waveforms=waveforms, truth=self.truth.to(device))
