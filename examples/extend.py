"""A front end and a classifier of one's own, checked, cross-validated and used.

Run it with a manifest's path, or with none for synthetic voices.
"""

import math
import sys

import torch
from torch import Tensor, nn

import voicedetect as vd
from voicedetect.frontends.base import FrontEnd
from voicedetect.models.base import Classifier


class Roughness(FrontEnd):
    channels, frame_rate = 2, 100.0

    def channel_names(self) -> list[str]:
        return ["log_energy", "log_energy_of_slope"]

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        """Unpadded waveforms at 16 kHz to (channels, frames) each."""
        pairs = [torch.stack([w[2:], w.diff(n=2)]) for w in waveforms]
        return [(pair.unfold(1, 400, 160).square().mean(2) + 1e-9).log() for pair in pairs]


class Perceptron(Classifier):
    def __init__(self, shape: tuple[int, ...], hidden: int = 16) -> None:
        super().__init__(shape)
        self.inner, self.outer = nn.Linear(math.prod(shape), hidden), nn.Linear(hidden, 1)

    def forward(self, examples: Tensor) -> Tensor:
        """Standardised examples to the log-odds of being pathological."""
        return self.outer(self.inner(examples.flatten(1)).tanh())[:, 0]


if __name__ == "__main__":
    vd.check(Roughness)
    vd.check(Perceptron)
    manifest = sys.argv[1] if len(sys.argv) > 1 else None
    settings = {"model.fit.learning_rate": 0.01, "trainer.max_epochs": 20}

    results = vd.cross_validate(manifest, feature=Roughness, model=Perceptron, settings=settings)
    print(results)

    recording = results.predictions["path"][0]
    print(vd.extract(recording, feature=Roughness)[0].head())
    detector = vd.fit(manifest, feature=Roughness, model=Perceptron, settings=settings)
    print(detector.predict(recording)[0])
