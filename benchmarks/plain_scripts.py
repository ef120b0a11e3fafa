"""The baselines: what a researcher would write in an afternoon. Prints the mean accuracy.

python plain_scripts.py wsn|egemaps MANIFEST
"""

import math
import sys
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import soundfile
import soxr
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


class StockScattering:
    """Kymatio as it comes, with an instance for each bucket of lengths."""

    BUCKET = 4096

    def __init__(self) -> None:
        self.instances: dict[int, Any] = {}

    def bucket(self, waveform: Any) -> int:
        return math.ceil(len(waveform) / self.BUCKET) * self.BUCKET

    def prepare(self, waveforms: list[Any]) -> None:
        from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

        for size in set(map(self.bucket, waveforms)):
            self.instances[size] = ScatteringTorch1D(9, size, (8, 1), T=488).to(waveforms[0].device)

    def __call__(self, waveforms: list[Any], batch_size: int) -> list[Any]:
        import torch

        features = {}
        by_length = sorted(range(len(waveforms)), key=lambda row: len(waveforms[row]))
        for size, members in groupby(by_length, lambda row: self.bucket(waveforms[row])):
            rows = list(members)
            for batch in (rows[at : at + batch_size] for at in range(0, len(rows), batch_size)):
                padded = [
                    torch.nn.functional.pad(waveforms[row], (0, size - len(waveforms[row])))
                    for row in batch
                ]
                logs = (self.instances[size](torch.stack(padded))[:, 1:, ::4].abs() + 1e-9).log()
                for row, frames in zip(batch, logs, strict=True):
                    features[row] = frames[:, : math.ceil(len(waveforms[row]) / 1024)]
        return [features[row] for row in range(len(waveforms))]


def wsn(paths: list[str]) -> tuple[list[np.ndarray], Any]:
    import torch

    waveforms = []
    for path in paths:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        waveforms.append(torch.from_numpy(soxr.resample(samples.mean(1), rate, 16000)))
    scattering = StockScattering()
    scattering.prepare(waveforms)
    features = [frames.T.numpy() for frames in scattering(waveforms, batch_size=8)]
    mlp = MLPClassifier([256], solver="lbfgs", alpha=0, max_iter=1000, tol=1e-6, random_state=0)
    return features, mlp


def egemaps(paths: list[str]) -> tuple[list[np.ndarray], Any]:
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02)
    features = [smile.process_file(path).to_numpy() for path in paths]
    return features, SVC(kernel="poly", degree=2, coef0=1)


def main(system: str, manifest: str) -> None:
    table = pd.read_csv(manifest)
    features, classifier = {"wsn": wsn, "egemaps": egemaps}[system](list(table["path"]))
    ill, accuracies = (table["label"] == "pathological").to_numpy(), []
    for fold in sorted(set(table["fold"])):
        train, test = np.flatnonzero(table["fold"] != fold), np.flatnonzero(table["fold"] == fold)
        labels = np.repeat(ill[train], [len(features[row]) for row in train])
        model = make_pipeline(StandardScaler(), classifier)
        model.fit(np.vstack([features[row] for row in train]), labels)
        votes = np.array([model.predict(features[row]).mean() for row in test])
        accuracies.append(((votes > 0.5) == ill[test]).mean())
    print(np.mean(accuracies))


if __name__ == "__main__":
    main(*sys.argv[1:])
