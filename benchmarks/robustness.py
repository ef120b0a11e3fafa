"""python -m benchmarks.robustness OUT/<system>/fold<k> [--sounds DIR] [--other-task MANIFEST]

What becomes of a fold's decisions on its test recordings when the files are changed.
"""

import argparse
import re
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.degradations import HARMFUL, HARMLESS
from voicedetect import Detector
from voicedetect.audio.decode import decode
from voicedetect.runtime.detector import Prediction


def under_changes(detector: Detector, paths: list[str], only: str = "") -> pd.DataFrame:
    """In % of the recordings. `Unchecked` is how many decisions would change without the checks."""
    originals, random, rows = detector.predict(paths, check=False), np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy")
        for name, change in (HARMLESS | HARMFUL).items():
            if not re.search(only, name):
                continue
            counts = Counter(Kept=0, Changed=0, Refused=0, Unchecked=0)
            for path, original in zip(paths, originals, strict=True):
                copy.write_bytes(change(decode(Path(path)).samples, random))
                (result,) = detector.predict(copy)
                (anyway,) = (
                    detector.predict(copy, check=False) if result.score is None else [result]
                )
                changed = anyway.prediction != original.prediction
                counts["Refused" if result.score is None else "Changed" if changed else "Kept"] += 1
                counts["Unchecked"] += changed
            rows[name] = {key: round(100 * count / len(paths)) for key, count in counts.items()}
    return pd.DataFrame(rows).T


def refusals(results: Iterable[Prediction]) -> str:
    reasons = Counter(result.code for result in results)
    total, _ = reasons.total(), reasons.pop("ok", 0)
    return f"{reasons.total()} of {total} refused {dict(reasons)}"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("fold", type=Path)
    parser.add_argument("--recordings", type=int, default=100)
    parser.add_argument("--only", default="", help="a pattern for the changes' names")
    parser.add_argument("--sounds", type=Path, help="a folder of folders of sounds")
    parser.add_argument("--other-task", type=Path, help="a manifest of another speech task")
    options = parser.parse_args()
    detector = Detector.load(options.fold / "model.ckpt")
    tested = pd.read_csv(options.fold / "predictions.csv")["path"]
    paths = tested.sample(min(options.recordings, len(tested)), random_state=0).tolist()
    print(under_changes(detector, paths, options.only).to_string(), flush=True)
    for folder in sorted(options.sounds.glob("*/")) if options.sounds else []:
        print(f"{folder.name}: {refusals(detector.predict(folder))}")
    if manifest := options.other_task:
        others = [manifest.parent / path for path in pd.read_csv(manifest)["path"]]
        print(f"Another task: {refusals(detector.predict(others))}")


if __name__ == "__main__":
    main()
