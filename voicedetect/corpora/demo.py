"""A synthetic corpus for trying the commands. Its results say nothing about real voices."""

import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from voicedetect.audio import RATE
from voicedetect.corpora.base import Corpus, Reader, check_task, recordings
from voicedetect.corpora.names import LABELS
from voicedetect.errors import require, require_between, require_count
from voicedetect.storage.cache import Cache
from voicedetect.storage.files import atomic_file

_VERSION = 1  # raise when the synthesiser changes
_UTTERANCES = {"phrase": ["ueoiei"], "vowels": ["a", "i", "u"], "a": ["a"]}


@dataclass
class Demo(Reader):
    """Synthesises `speakers` voices from `seed`, for the `task` "phrase", "vowels" or "a".

    Example:
        >>> Demo(task="a", speakers=40)
    """

    path: None = None
    task: str = "phrase"
    speakers: int = 100
    seed: int = 0

    def read(self, cache: Cache) -> Corpus:
        """Lists the recordings, and first writes any that the cache lacks."""
        require(
            self.path is None,
            "data.path is set, but data is the synthetic demo. Add data=svd, data=hupa, "
            "data=voiced or data=manifest.",
        )
        check_task(self.task, "The demo")
        require_count("data.seed", self.seed, 0)
        require_count("data.speakers", self.speakers)
        require_between("data.speakers", self.speakers, 4, 100_000)
        folder = cache.subfolder("demo") / f"v{_VERSION}-seed{self.seed}"
        rows = []
        for number in range(self.speakers):
            random = np.random.default_rng([self.seed, number])
            ill, female = number % 2, number // 2 % 2 == 0
            # The classes overlap: some patients sound healthier than some controls.
            voice = Voice.draw(random, female, severity := random.normal(ill, 0.3))
            person = {
                "speaker": f"synthetic{number:04d}",
                "label": LABELS[ill],
                "sex": "female" if female else "male",
                "age": int(random.integers(20, 70)),
                "severity": round(float(np.clip(25 + 45 * severity, 0, 100)), 1),
            }
            for vowels in _UTTERANCES[self.task]:
                path = folder / f"{person['speaker']}-{vowels}.wav"
                if not path.exists():
                    take = np.random.default_rng([self.seed, number, *vowels.encode()])
                    _write(path, speak(voice, vowels, take.uniform(1.0, 1.8), take))
                rows.append({**person, "path": path})
        return Corpus("demo", f"demo-{self.seed}", self.task, recordings(rows), synthetic=True)


def _write(path: Path, samples: np.ndarray) -> None:
    with atomic_file(path) as scratch, wave.open(str(scratch), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.round(samples * 32767).astype("<i2").tobytes())


# A source-filter synthesiser: glottal pulses with jitter, shimmer and breath, then formants.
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
    """The parameters of one synthetic speaker."""

    f0_hz: float
    tract_scale: float
    open_quotient: float
    jitter: float
    shimmer: float
    breath_db: float

    @classmethod
    def draw(cls, random: np.random.Generator, female: bool, severity: float) -> "Voice":
        """Draws a random speaker, whose jitter, shimmer and breath grow with `severity`."""
        return cls(
            f0_hz=(205 if female else 118) * random.lognormal(0, 0.12),
            tract_scale=(1.12 if female else 0.97) * random.lognormal(0, 0.04),
            open_quotient=random.uniform(0.5, 0.7),
            jitter=0.006 * np.exp(1.2 * severity + random.normal(0, 0.2)),
            shimmer=0.03 * np.exp(1.1 * severity + random.normal(0, 0.2)),
            breath_db=-30 + 13 * severity + random.normal(0, 2),
        )


def speak(voice: Voice, vowels: str, seconds: float, random: np.random.Generator) -> np.ndarray:
    """Synthesises one syllable for each vowel, between short pauses, with a little room noise."""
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
