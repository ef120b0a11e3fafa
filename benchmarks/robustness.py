"""python -m benchmarks.robustness OUT/<system>/fold<k>

How many of a fold's decisions on 100 test recordings survive harmless changes to the files.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

from voicedetect import Detector

# (samples, rate) to (samples, rate, sample format)
Change = Callable[[np.ndarray, int], tuple[np.ndarray, int, str]]
CHANGES: dict[str, Change] = {
    "48 kHz stereo 24-bit": lambda x, rate: (
        np.stack([soxr.resample(x, rate, 48000)] * 2, axis=1),
        48000,
        "PCM_24",
    ),
    "gain of -12 dB, 16-bit": lambda x, rate: (x * 10 ** (-12 / 20), rate, "PCM_16"),
    "0.5 s of silence at each end": lambda x, rate: (np.pad(x, rate // 2), rate, "PCM_16"),
    "lossless copy": lambda x, rate: (x, rate, "PCM_24"),
}


def main(fold: Path) -> None:
    detector, tested = Detector.load(fold / "model.ckpt"), pd.read_csv(fold / "predictions.csv")
    paths = tested["path"].sample(min(100, len(tested)), random_state=0).tolist()
    originals = detector.predict(paths)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy.wav")
        for name, change in CHANGES.items():
            kept, largest = 0, 0.0
            for path, original in zip(paths, originals, strict=True):
                soundfile.write(copy, *change(*soundfile.read(path)))
                (result,) = detector.predict(copy)
                kept += result.prediction == original.prediction
                largest = max(largest, abs(result.score - original.score))
            print(f"{name}: {kept} of {len(paths)} kept; scores move by at most {largest:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
