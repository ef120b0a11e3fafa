"""A classifier's examples, cut from recordings' features by the detector's view."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset

from voicedetect.detector import Detector
from voicedetect.labels import PATHOLOGICAL
from voicedetect.training.extraction import Features

_HELD_BYTES = {"cpu": 512 * 2**20, "cuda": 8 * 2**30}


@dataclass
class WholeSet:
    """Every example at once, for fits that are not done in minibatches."""

    inputs: Tensor
    labels: Tensor
    speakers: np.ndarray


class Examples(Dataset):
    """With `hold`, recordings stay in memory up to a budget; the rest stream from the cache."""

    def __init__(
        self, table: pd.DataFrame, features: list[Features], detector: Detector, hold: bool
    ) -> None:
        self.features, self.detector = features, detector
        self._held: dict[int, Tensor] = {}
        budget = _HELD_BYTES.get(detector.device.type, _HELD_BYTES["cpu"]) if hold else 0
        counts = []
        for recording in range(len(features)):
            examples = self._cut(recording, copy=budget > 0)
            counts.append(len(examples))
            if budget > 0:
                self._held[recording] = examples
                budget -= examples.untyped_storage().nbytes()
        self.recording = np.repeat(np.arange(len(counts)), counts)
        self.first = np.cumsum([0, *counts])
        labels = (table["label"] == PATHOLOGICAL).to_numpy()[self.recording]
        self.labels = torch.tensor(labels, dtype=torch.float32, device=detector.device)
        self.speakers = pd.factorize(table["speaker"])[0][self.recording]

    def __len__(self) -> int:
        return len(self.recording)

    def __getitems__(self, indices: list[int]) -> tuple[Tensor, Tensor]:
        inputs = self.labels.new_empty(len(indices), *self.detector.classifier.shape)
        for row, index in zip(inputs, indices, strict=True):
            recording = int(self.recording[index])
            row.copy_(self._of(recording)[index - self.first[recording]])
        return inputs, self.labels[indices]

    def by_recording(self) -> Iterator[Tensor]:
        return map(self._of, range(len(self.features)))

    def whole(self) -> WholeSet:
        inputs = self.labels.new_empty(len(self), *self.detector.classifier.shape)
        for start, examples in zip(self.first, self.by_recording(), strict=False):
            inputs[start : start + len(examples)] = examples
        return WholeSet(inputs, self.labels, self.speakers)

    def _of(self, recording: int) -> Tensor:
        return self._held[recording] if recording in self._held else self._cut(recording)

    def _cut(self, recording: int, copy: bool = False) -> Tensor:
        features = self.features[recording]().to(self.detector.device, copy=copy)
        return self.detector.view.examples(features, self.detector.frontend)
