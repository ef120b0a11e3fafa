"""What can happen to a recording before it is prepared. Each has a `key` for caches."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from voicedetect.audio.augment import Augmentation
from voicedetect.audio.lossy import mp3_round_trip
from voicedetect.storage.digests import digest_of


@dataclass(frozen=True)
class Compressed:
    kbps: int
    recurs = True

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
        return digest_of(asdict(self))

    @property
    def recurs(self) -> bool:
        """Every fit asks for the first epoch's copies. Later ones are too many to keep."""
        return self.copy < self.augmentation.copies

    def __call__(self, samples: np.ndarray, digest: str) -> np.ndarray:
        random = np.random.default_rng([self.seed, self.copy, int(digest, 16)])
        return self.augmentation(samples, random)


Effect = Compressed | Augmented
