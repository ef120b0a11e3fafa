"""Random channel effects for training audio."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import butter, fftconvolve, lfilter, sosfilt

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.audio.filters import low_pass
from voicedetect.audio.lossy import bit_rates, mp3_round_trip, round_trip
from voicedetect.audio.prepare import level_dbfs, sound_span
from voicedetect.errors import require, require_between, require_count

Range = tuple[float, float] | None
ECHO_BELOW_DB = 10
COLOUR_KNOTS_HZ = np.geomspace(62.5, FULL_BAND_HZ, 8)
_LIMITS = {
    "reverb_rt60_s": (0.01, 5),
    "reverb_below_db": (-10, 60),
    "noise_snr_db": (-10, 100),
    "colour_db": (0, 20),
    "low_cut_hz": (20, 1000),
    "band_limit_hz": (1000, FULL_BAND_HZ),
    "gain_db": (-40, 40),
    "aac_kbps": (8, 96),
    "opus_kbps": (6, 128),
}


@dataclass(frozen=True)
class Augmentation:
    """Each effect that has a range is applied with `probability`, in the order of a channel.

    A copy passes through one codec at most.
    """

    name: str = "custom"
    copies: int = 1
    probability: float = 0.5
    reverb_rt60_s: Range = None
    reverb_below_db: Range = None  # how far under the direct sound; null is 10
    noise_snr_db: Range = None
    colour_db: Range = None  # the SD of a microphone's gain from octave to octave
    low_cut_hz: Range = None
    band_limit_hz: Range = None
    gain_db: Range = None
    mp3_kbps: Sequence[int] | None = None
    aac_kbps: Range = None
    opus_kbps: Range = None

    def __post_init__(self) -> None:
        require_count("augment.copies", self.copies)
        require_between("augment.probability", self.probability, 0, 1)
        for name, (low, high) in _LIMITS.items():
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
            below = self.reverb_below_db
            below_db = random.uniform(*below) if below else ECHO_BELOW_DB
            samples = _reverberate(samples, random.uniform(*self.reverb_rt60_s), below_db, random)
        if self.noise_snr_db and chosen():
            samples = _add_noise(samples, random.uniform(*self.noise_snr_db), random)
        if self.colour_db and chosen():
            samples = _colour(samples, random.uniform(*self.colour_db), random)
        if self.low_cut_hz and chosen():
            hz = np.exp(random.uniform(*np.log(self.low_cut_hz)))
            samples = sosfilt(butter(2, hz, "high", fs=RATE, output="sos"), samples)
        if self.band_limit_hz and chosen():
            samples = low_pass(samples, round(random.uniform(*self.band_limit_hz), -2))
        if self.gain_db and chosen():
            samples = samples * 10 ** (random.uniform(*self.gain_db) / 20)
        rates = {"mp3": self.mp3_kbps, "aac": self.aac_kbps, "opus": self.opus_kbps}
        if (codecs := [codec for codec, own in rates.items() if own]) and chosen():
            samples = self._code(samples, codecs[random.integers(len(codecs))], random)
        return samples.astype(np.float32)

    def _code(self, samples: np.ndarray, codec: str, random: np.random.Generator) -> np.ndarray:
        if codec == "mp3":
            return mp3_round_trip(samples, int(random.choice(bit_rates(self.mp3_kbps))))
        kbps = np.exp(random.uniform(*np.log(getattr(self, f"{codec}_kbps"))))
        return round_trip(samples, codec, round(kbps))


def _reverberate(
    samples: np.ndarray, rt60_s: float, below_db: float, random: np.random.Generator
) -> np.ndarray:
    """The direct sound, then exponentially decaying noise."""
    taps = int(rt60_s * RATE)
    response = random.standard_normal(taps) * 10 ** (-3 * np.arange(taps) / taps)
    response *= 10 ** (-below_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return fftconvolve(samples, response)[: len(samples)]


def _colour(samples: np.ndarray, spread_db: float, random: np.random.Generator) -> np.ndarray:
    hz = np.fft.rfftfreq(1024, 1 / RATE).clip(COLOUR_KNOTS_HZ[0])
    knots_db = random.normal(0, spread_db, len(COLOUR_KNOTS_HZ))
    gains = 10 ** (np.interp(np.log(hz), np.log(COLOUR_KNOTS_HZ), knots_db) / 20)
    return fftconvolve(samples, np.fft.fftshift(np.fft.irfft(gains))[1:], "same")


def _add_noise(samples: np.ndarray, snr_db: float, random: np.random.Generator) -> np.ndarray:
    """Noise of a random colour between white and brown."""
    noise = lfilter([1], [1, -random.uniform(0, 0.98)], random.standard_normal(len(samples)))
    gain_db = level_dbfs(samples[sound_span(samples)]) - snr_db - level_dbfs(noise)
    return samples + noise * 10 ** (gain_db / 20)
