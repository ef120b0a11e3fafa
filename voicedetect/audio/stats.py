"""All that is measured on a recording in order to judge it, in training and in use."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from voicedetect.audio import RATE, faults
from voicedetect.audio.conditions import Channel, measure_channel
from voicedetect.audio.endpoints import with_short_pauses
from voicedetect.audio.sound_classifier import listen

_PIECE, _MOST_PIECES = 10 * RATE, 60


@dataclass(frozen=True)
class SignalStats:
    channel: Channel
    voice: float  # the probability that it is one
    speech: float  # the probability that it is speech, and no held vowel
    seconds: float  # once trimmed, and without long pauses
    codec: str
    kbps: float  # of a lossy codec; otherwise 0
    clipping: float  # the share of loud frames with a flat peak
    dropouts: float  # per second

    @classmethod
    def measure(cls, voice: np.ndarray, codec: str = "", kbps: float = 0.0) -> Self:
        """Of a trimmed recording."""
        whole, voice = len(voice), _sample_of(voice)
        heard = with_short_pauses(voice)
        # The listener knows sounds with their pauses, but not with whole pieces of silence.
        is_mostly_pause = len(voice) - len(heard) > 5 * RATE
        kind = listen(heard if is_mostly_pause else voice)
        seconds = len(heard) / RATE * (whole / len(voice))
        damage = faults.clipping(voice), faults.dropouts(voice)
        return cls(measure_channel(heard), *kind, seconds, codec, kbps, *damage)

    def is_clipped(
        self, plateau: float = faults.MOST_PLATEAU, clipping: float = faults.MOST_CLIPPING
    ) -> bool:
        """Whether it passes either limit. A pure tone has a high plateau without any clipping."""
        has_plateau = self.channel.plateau > plateau and not self.channel.is_tonal
        return has_plateau or self.clipping > clipping

    @property
    def kind(self) -> str:
        return "speech" if self.speech > 0.5 else "vowel"

    @property
    def has_dropouts(self) -> bool:
        return self.dropouts > faults.MOST_DROPOUTS

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> Self:
        return cls(**{**plain, "channel": Channel(**plain["channel"])})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _sample_of(voice: np.ndarray) -> np.ndarray:
    """Ten minutes at most, spread over the recording."""
    if len(voice) <= _MOST_PIECES * _PIECE:
        return voice
    starts = np.linspace(0, len(voice) - _PIECE, _MOST_PIECES).astype(int)
    return np.concatenate([voice[start : start + _PIECE] for start in starts])
