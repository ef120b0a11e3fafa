"""Random channel effects for training audio."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import fftconvolve, lfilter

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.audio.mp3 import bit_rates, mp3_round_trip
from voicedetect.audio.prepare import level_dbfs, low_pass, sound_span
from voicedetect.errors import require, require_between, require_count

Range = tuple[float, float] | None


@dataclass(frozen=True)
class Augmentation:
    """Each effect that has a range is applied with `probability`, in the order of a channel."""

    name: str = "custom"
    copies: int = 1
    probability: float = 0.5
    reverb_rt60_s: Range = None
    noise_snr_db: Range = None
    band_limit_hz: Range = None
    gain_db: Range = None
    mp3_kbps: Sequence[int] | None = None

    def __post_init__(self) -> None:
        require_count("augment.copies", self.copies)
        require_between("augment.probability", self.probability, 0, 1)
        limits = {
            "reverb_rt60_s": (0.01, 5),
            "noise_snr_db": (-10, 100),
            "band_limit_hz": (1000, FULL_BAND_HZ),
            "gain_db": (-40, 40),
        }
        for name, (low, high) in limits.items():
            if (span := getattr(self, name)) is not None:
                require(
                    isinstance(span, list | tuple) and len(span) == 2,
                    f"augment.{name} must be [lowest,highest] or null.",
                )
                require_between(f"augment.{name}", span[0], low, high)
                require_between(f"augment.{name}", span[1], span[0], high)
        bit_rates(self.mp3_kbps)

    def __call__(self, samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
        def chosen() -> bool:
            return random.random() < self.probability

        if self.reverb_rt60_s and chosen():
            samples = _reverberate(samples, random.uniform(*self.reverb_rt60_s), random)
        if self.noise_snr_db and chosen():
            samples = _add_noise(samples, random.uniform(*self.noise_snr_db), random)
        if self.band_limit_hz and chosen():
            samples = low_pass(samples, round(random.uniform(*self.band_limit_hz), -2))
        if self.gain_db and chosen():
            samples = samples * 10 ** (random.uniform(*self.gain_db) / 20)
        if self.mp3_kbps and chosen():
            samples = mp3_round_trip(samples, int(random.choice(bit_rates(self.mp3_kbps))))
        return samples.astype(np.float32)


def _reverberate(samples: np.ndarray, rt60_s: float, random: np.random.Generator) -> np.ndarray:
    """The direct sound, then exponentially decaying noise with a tenth of its energy."""
    taps = int(rt60_s * RATE)
    response = random.standard_normal(taps) * 10 ** (-3 * np.arange(taps) / taps)
    response *= np.sqrt(0.1) / np.linalg.norm(response)
    response[0] = 1
    return fftconvolve(samples, response)[: len(samples)]


def _add_noise(samples: np.ndarray, snr_db: float, random: np.random.Generator) -> np.ndarray:
    """Noise of a random colour between white and brown."""
    noise = lfilter([1], [1, -random.uniform(0, 0.98)], random.standard_normal(len(samples)))
    gain_db = level_dbfs(samples[sound_span(samples)]) - snr_db - level_dbfs(noise)
    return samples + noise * 10 ** (gain_db / 20)
