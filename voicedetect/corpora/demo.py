"""A synthetic corpus for trying the commands. Its results say nothing about real voices."""

import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voicedetect.audio import RATE
from voicedetect.corpora.base import Corpus, Reader, check_task, recordings
from voicedetect.corpora.labels import LABELS
from voicedetect.corpora.synthesiser import Voice, speak
from voicedetect.errors import require, require_between, require_count
from voicedetect.storage.cache import Cache
from voicedetect.storage.files import atomic_file

_VERSION = 1  # raise when the synthesiser changes
_UTTERANCES = {"phrase": ["ueoiei"], "vowels": ["a", "i", "u"], "a": ["a"]}


@dataclass
class Demo(Reader):
    path: None = None
    task: str = "phrase"
    speakers: int = 100
    seed: int = 0

    def read(self, cache: Cache) -> Corpus:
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
