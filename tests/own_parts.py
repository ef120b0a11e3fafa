"""What a user might write. The tests name this module in configs, as a user would."""

import math
from dataclasses import dataclass

import torch
from pytorch_lightning import Callback
from torch import nn

from voicedetect.corpora.base import Corpus, Reader, recordings
from voicedetect.corpora.demo import Demo
from voicedetect.frontends.base import FrontEnd
from voicedetect.models.base import Classifier, Estimator

EVENTS = []


class Energy(FrontEnd):
    channels = 1
    frame_rate = 100.0

    def __init__(self, bandwidth_hz=8000):
        super().__init__()
        self.bandwidth_hz = bandwidth_hz

    def transform(self, waveforms):
        return [(w.unfold(0, 400, 160).square().mean(1) + 1e-9).log()[None] for w in waveforms]


class Filters(FrontEnd):
    channels, frame_rate = 4, 100.0

    def __init__(self, frozen=False):
        super().__init__()
        self.bank = nn.Conv1d(1, 4, 16).requires_grad_(not frozen)

    def transform(self, waveforms):
        bands = [self.bank(waveform[None]) for waveform in waveforms]
        return [(b.unfold(1, 400, 160).square().mean(2) + 1e-9).log() for b in bands]


class Perceptron(Classifier):
    def __init__(self, shape, layer=3):
        super().__init__(shape)
        self.layer = nn.Sequential(nn.Linear(math.prod(shape), layer), nn.Linear(layer, 1))

    def forward(self, examples):
        return self.layer(examples.flatten(1))[:, 0]


class Centroids(Estimator):
    fitted = ("direction",)

    def fit(self, data):
        ill = data.labels == 1
        self.keep(direction=data.inputs[ill].mean(0) - data.inputs[~ill].mean(0))
        return {}

    def forward(self, examples):
        return examples.flatten(1) @ self.direction / 10


@dataclass
class Clinic(Reader):
    size: int = 12

    def read(self, cache):
        rows = Demo(speakers=self.size).read(cache).table[["path", "speaker", "label"]]
        return Corpus("clinic", None, "phrase", recordings(rows.to_dict("records")))


class Witness(Callback):
    def __init__(self, word="seen"):
        self.word = word

    def on_train_batch_start(self, trainer, module, batch, index):
        heard = [w for w in batch.waveforms if isinstance(w, torch.Tensor)]
        EVENTS.append((self.word, "train", len(heard), len(batch.clips)))

    def on_test_end(self, trainer, module):
        EVENTS.append((self.word, "test", float(trainer.callback_metrics["test/accuracy"]), 0))


class HydraWitness:
    def __getattr__(self, hook):
        if not hook.startswith("on_"):
            raise AttributeError(hook)
        return lambda config, job_return=None, **_: EVENTS.append(
            (hook, job_return and job_return.return_value)
        )
