"""A source-filter voice: glottal pulses with jitter, shimmer and breath noise, then formants."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from voicedetect.audio import RATE

_FORMANTS_HZ = {
    "a": (730, 1250, 2600, 3500),
    "e": (450, 1950, 2650, 3600),
    "i": (290, 2250, 2950, 3700),
    "o": (480, 880, 2550, 3400),
    "u": (320, 780, 2400, 3350),
}
_BANDWIDTHS_HZ = (80, 100, 140, 200)


@dataclass(frozen=True)
class Voice:
    f0_hz: float
    tract_scale: float
    open_quotient: float
    jitter: float
    shimmer: float
    breath_db: float

    @classmethod
    def draw(cls, random: np.random.Generator, female: bool, severity: float) -> "Voice":
        """Each disturbance grows with `severity`, and varies between speakers besides."""
        return cls(
            f0_hz=(205 if female else 118) * random.lognormal(0, 0.12),
            tract_scale=(1.12 if female else 0.97) * random.lognormal(0, 0.04),
            open_quotient=random.uniform(0.5, 0.7),
            jitter=0.006 * np.exp(1.2 * severity + random.normal(0, 0.2)),
            shimmer=0.03 * np.exp(1.1 * severity + random.normal(0, 0.2)),
            breath_db=-30 + 13 * severity + random.normal(0, 2),
        )


def speak(voice: Voice, vowels: str, seconds: float, random: np.random.Generator) -> np.ndarray:
    """One syllable per vowel, between short pauses, with a little room noise."""
    syllables = [_syllable(voice, vowel, seconds / len(vowels), random) for vowel in vowels]
    speech = np.concatenate(syllables)
    speech *= 10 ** (random.uniform(-14, -6) / 20) / np.abs(speech).max()
    speech = np.pad(speech, random.integers(RATE // 50, RATE // 10, size=2))
    return speech + 1e-4 * random.standard_normal(len(speech))


def _syllable(voice: Voice, vowel: str, seconds: float, random: np.random.Generator) -> np.ndarray:
    f0_hz = voice.f0_hz * random.lognormal(0, 0.05)
    cycles = int(2 * seconds * f0_hz) + 2
    periods = RATE / f0_hz * random.lognormal(0, voice.jitter, cycles)
    time = np.arange(int(seconds * RATE))
    cycle, phase = np.divmod(np.interp(time, np.cumsum(periods) - periods[0], range(cycles)), 1)
    opening = np.minimum(phase / voice.open_quotient, 1)
    flow = (
        opening**2 * (1 - opening) * random.lognormal(0, voice.shimmer, cycles)[cycle.astype(int)]
    )
    source = np.gradient(flow)
    breath = random.standard_normal(len(time)) * (0.5 + flow / flow.max())
    sound = source / source.std() + 10 ** (voice.breath_db / 20) * breath
    for centre, bandwidth in zip(_FORMANTS_HZ[vowel], _BANDWIDTHS_HZ, strict=True):
        radius = np.exp(-np.pi * bandwidth / RATE)
        angle = 2 * np.pi * centre * voice.tract_scale / RATE
        poles = [1, -2 * radius * np.cos(angle), radius**2]
        sound = lfilter([sum(poles)], poles, sound)
    envelope = np.minimum(1, np.minimum(time, time[::-1]) / (0.03 * RATE))
    return sound / sound.std() * envelope
