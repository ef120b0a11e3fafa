"""python -m benchmarks.fit_sound_classifier DATA [--detector CHECKPOINT] [--write]

Fits the network of voicedetect/audio/sound_classifier.py, and first tests it on speakers and on
kinds of sound that are left out in turn. DATA has svd, svd-downloads, pvqd, voiced, sounds and
cohorts.
The speakers of cohorts/phrase-balanced.csv are never fitted to, as the checks are measured on them.
"""

import argparse
import json
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks.other_sounds import excerpt, synthetic_sound, varied, whispered
from voicedetect import Detector
from voicedetect.audio import sound_classifier
from voicedetect.audio.decode import decode
from voicedetect.audio.prepare import check_usable, trimmed
from voicedetect.audio.stats import SignalStats
from voicedetect.corpora.demo import Voice, speak
from voicedetect.corpora.svd import SVD
from voicedetect.errors import UnusableAudio
from voicedetect.runtime.limits import NOT_A_VOICE
from voicedetect.storage.cache import Cache

_HUMAN = ("baby-cry", "person-sneeze")
_SEVERE, _GROUPS, _NEVER_FITTED, _ALWAYS_FITTED = 60, 8, -1, -2


def recordings(data: Path) -> Iterator[dict]:
    """`group` is what is left out together: a share of the speakers, and one kind of sound."""

    def group(speaker: object) -> int:
        return zlib.crc32(str(speaker).encode()) % _GROUPS

    tested = set(pd.read_csv(data / "cohorts/phrase-balanced.csv")["speaker"].astype(str))
    for task, kind in (("phrase", "speech"), ("a", "vowel")):
        for row in SVD(str(data / "svd"), task).read(Cache()).table.itertuples():
            fold = _NEVER_FITTED if row.speaker in tested else group(row.speaker)
            yield {"source": "SVD", "kind": kind, "group": fold, "path": row.path}
    for row in pd.read_csv(data / "pvqd/pvqd.csv").itertuples():
        source = "PVQD, severe" if row.severity >= _SEVERE else "PVQD"
        kind, path = "vowel" if row.task == "a" else "speech", data / "pvqd" / row.path
        yield {"source": source, "kind": kind, "group": group(row.speaker), "path": path}
    for path in sorted(data.glob("voiced/*.dat")):
        yield {"source": "VOICED", "kind": "vowel", "group": group(path.stem), "path": path}
    kinds = sorted(f for f in data.glob("sounds/*/") if f.name not in _HUMAN)
    for number, folder in enumerate(kinds):
        for path in sorted(folder.glob("*.flac")):
            yield {"source": folder.name, "kind": "other", "group": number, "path": path}
    for archive in sorted(data.glob("svd-downloads/*/*.zip")):
        for name in zipfile.ZipFile(archive).namelist():
            if "egg" in Path(name).name:
                fold = group(Path(name).name.partition("-")[0])
                yield {"source": "EGG", "kind": "other", "group": fold, "path": archive / name}


def sounds(data: Path, random: np.random.Generator) -> Iterator[tuple[dict, np.ndarray]]:
    for row in recordings(data):
        samples = decode(Path(row["path"])).samples
        yield row | {"altered": False}, samples
        if row["group"] == _NEVER_FITTED:
            continue
        row = row | {"altered": True}
        if row["kind"] == "other":
            for _ in range(30):
                speed = 1.3 if row["source"] == "EGG" else 2
                yield row, varied(excerpt(samples, random, 0.7), random, speed)
            continue
        for _ in range(5 if "severe" in row["source"] else 1 + (row["source"] == "SVD")):
            yield (
                row,
                varied(excerpt(samples, random, 1.5 if row["kind"] == "speech" else 0.5), random),
            )
        if random.random() < 0.15:
            yield row, varied(whispered(samples, random), random)
    made = {"source": "synthetic", "group": _ALWAYS_FITTED, "altered": True}
    for _ in range(1500):
        sound = synthetic_sound(random)
        yield made | {"kind": "other"}, varied(sound, random) if random.random() < 0.5 else sound
    # The demo's voices, which also stand in for the vowels that the corpora lack.
    for vowels in ["a", "e", "i", "o", "u", "ueoiei", "aiu"] * 70:
        voice = Voice.draw(random, random.random() < 0.5, random.uniform(-0.5, 1.8))
        sound = speak(voice, vowels, random.uniform(1, 1.8), random).astype(np.float32)
        kind = "vowel" if len(vowels) == 1 else "speech"
        yield made | {"kind": kind}, varied(sound, random) if random.random() < 0.5 else sound


def described(data: Path) -> tuple[pd.DataFrame, np.ndarray]:
    rows, features = [], []
    for row, samples in sounds(data, np.random.default_rng(0)):
        with suppress(UnusableAudio):
            check_usable(samples)
            features.append(sound_classifier.describe_sound(trimmed(samples)))
            rows.append(row)
    return pd.DataFrame(rows), np.stack(features)


def fitted(features: np.ndarray, truth: np.ndarray, hidden: int) -> list:
    scaler, network = (
        StandardScaler().fit(features),
        MLPClassifier([hidden], "tanh", random_state=0),
    )
    with warnings.catch_warnings(action="ignore"):  # that a fixed number of epochs is not converged
        network.set_params(alpha=0.1, max_iter=60, learning_rate_init=0.003).fit(
            scaler.transform(features), truth
        )
    first = network.coefs_[0] / scaler.scale_[:, None]
    layers = [
        (first, network.intercepts_[0] - scaler.mean_ @ first),
        (network.coefs_[1], network.intercepts_[1]),
    ]
    return [[part.round(5).tolist() for part in layer] for layer in layers]


def fit_both(table: pd.DataFrame, features: np.ndarray) -> dict[str, list]:
    is_voice, is_speech = (
        (table["kind"] != "other").to_numpy(),
        (table["kind"] == "speech").to_numpy(),
    )
    return {
        "voice": fitted(features, is_voice, 32),
        "speech": fitted(features[is_voice], is_speech[is_voice], 8),
    }


def refused(detector: Detector, tested: pd.DataFrame) -> list[bool]:
    """By all of a detector's checks, with the networks that have not met each recording."""
    (model,) = detector.models.values()
    measured = (SignalStats.measure(trimmed(decode(Path(path)).samples)) for path in tested["path"])
    return [
        model.refusal(replace(stats, voice=row.voice, speech=row.speech)) is not None
        for stats, row in zip(measured, tested.itertuples(), strict=True)
    ]


def main(table: pd.DataFrame, features: np.ndarray, checkpoint: Path | None, write: bool) -> None:
    for group in [*range(_GROUPS), _NEVER_FITTED]:
        held, seen = table["group"] == group, ~table["group"].isin([group, _NEVER_FITTED])
        networks = fit_both(table[seen], features[seen])
        for name, layers in networks.items():
            table.loc[held, name] = 1 / (
                1 + np.exp(-sound_classifier.log_odds(features[held], layers))
            )
    tested = table[~table["altered"]]
    calls = pd.DataFrame(
        {"no voice, %": tested["voice"] < NOT_A_VOICE, "speech, %": tested["speech"] > 0.5}
    )
    if checkpoint:
        calls["refused, %"] = refused(Detector.load(checkpoint), tested)
    by_source = calls.groupby([tested["kind"], tested["source"]])
    print((100 * by_source.mean()).round(1).assign(recordings=by_source.size()))
    if write:
        sound_classifier.WEIGHTS.write_text(json.dumps(networks, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the weights in the package")
    parser.add_argument("--detector", type=Path, help="also count what this one would refuse")
    options = parser.parse_args()
    main(*described(options.data), options.detector, options.write)
