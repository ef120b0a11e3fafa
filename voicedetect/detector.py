"""Everything between a recording and its decision, as one object: what a checkpoint holds."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from voicedetect.audio.decode import decode, from_array
from voicedetect.audio.files import audio_files
from voicedetect.audio.prepare import Preparation, check_usable
from voicedetect.checkpoint import read_checkpoint, write_checkpoint
from voicedetect.components import build, describe
from voicedetect.devices import choose_device
from voicedetect.errors import UnusableAudio, UserError, require
from voicedetect.frontends.base import FrontEnd
from voicedetect.labels import LABELS
from voicedetect.models.base import Classifier
from voicedetect.models.standardiser import Standardiser
from voicedetect.models.views import Decision, View

Source = str | os.PathLike[str] | np.ndarray | Tensor
_CHUNK_VALUES = 1 << 20


@dataclass(frozen=True)
class Prediction:
    """`status` is "ok", or the reason that `score` and `prediction` are None."""

    path: str
    score: float | None
    prediction: str | None
    status: str


@dataclass(frozen=True)
class Analysis:
    """Each stage of one recording's way through a detector."""

    waveform: Tensor
    features: Tensor
    probabilities: Tensor  # one per frame, segment or window
    decision: Decision


@dataclass
class Detector:
    preparation: Preparation
    frontend: FrontEnd
    view: View
    standardiser: Standardiser
    classifier: Classifier
    threshold: float = 0.5
    card: dict[str, Any] = field(default_factory=dict)
    training_digests: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | torch.device = "cpu") -> "Detector":
        """Reads a checkpoint without running any code from it."""
        choose_device(torch.device(device).type)
        content = read_checkpoint(Path(path).expanduser())
        try:
            view, classifier = (
                build(content["view"], View),
                build(content["classifier"], Classifier),
            )
            detector = cls(
                Preparation(**content["preparation"]),
                build(content["frontend"], FrontEnd),
                view,
                Standardiser(classifier.shape, view.has_time_axis),
                classifier,
                float(content["threshold"]),
                content["card"],
                content["training_digests"],
            )
            detector._fitted().load_state_dict(content["state"])
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise UserError(f"{path} is an incomplete or altered checkpoint ({error}).") from error
        return detector.to(device)

    def save(self, path: str | os.PathLike[str]) -> None:
        content = {
            "preparation": vars(self.preparation),
            "frontend": describe(self.frontend),
            "view": describe(self.view),
            "classifier": describe(self.classifier),
            "state": {name: value.cpu() for name, value in self._fitted().state_dict().items()},
            "threshold": self.threshold,
            "card": self.card,
            "training_digests": self.training_digests,
        }
        write_checkpoint(Path(path), content)

    @property
    def device(self) -> torch.device:
        return self.standardiser.mean.device

    def to(self, device: str | torch.device) -> "Detector":
        self.frontend.to(device)
        self._fitted().to(device).eval()
        return self

    def predict(
        self, sources: Source | Iterable[Source], sample_rate: int | None = None
    ) -> list[Prediction]:
        """Scores files, folders, or arrays sampled at `sample_rate`. One failure stops no other."""
        return [prediction for prediction, _ in self.explain(sources, sample_rate)]

    def explain(
        self, sources: Source | Iterable[Source], sample_rate: int | None = None
    ) -> Iterator[tuple[Prediction, Analysis | None]]:
        """Like `predict`, one at a time, with the stages behind each score."""
        for name, source in _named(sources):
            try:
                analysis = self._analyse(source, sample_rate)
            except UnusableAudio as problem:
                yield Prediction(name, None, None, str(problem)), None
            else:
                score, pathological = analysis.decision
                yield Prediction(name, score, LABELS[pathological], "ok"), analysis

    @torch.no_grad()
    def probabilities(self, features: Tensor) -> Tensor:
        """One recording's (C, F) features to the probability of each of its examples."""
        examples = self.view.examples(features.to(self.device), self.frontend)
        chunks = examples.split(max(1, _CHUNK_VALUES // math.prod(examples.shape[1:])))
        return torch.cat([self.classifier(self.standardiser(c)) for c in chunks]).double().sigmoid()

    def decide(self, features: Tensor) -> Decision:
        return self.view.decide(self.probabilities(features), self.threshold)

    def _analyse(self, source: Path | np.ndarray, sample_rate: int | None) -> Analysis:
        if isinstance(source, Path):
            if source.is_dir():
                raise UnusableAudio("no audio files in this folder")
            audio = decode(source)
        else:
            require(sample_rate, "Arrays need their rate, as in predict(array, sample_rate=44100).")
            audio = from_array(source, int(sample_rate or 0))
        if audio.source_rate < (needed := 2 * self.preparation.bandwidth_hz):
            raise UnusableAudio(
                f"sampled too low ({audio.source_rate} Hz; this detector needs {needed} Hz)"
            )
        check_usable(audio.samples)
        waveform = torch.from_numpy(self.preparation(audio.samples))
        features = self.frontend.each([waveform.to(self.device)])[0]
        probabilities = self.probabilities(features)
        if not (features.isfinite().all() and probabilities.isfinite().all()):
            raise UnusableAudio("its features are not finite")
        decision = self.view.decide(probabilities, self.threshold)
        return Analysis(waveform, features, probabilities, decision)

    def _fitted(self) -> nn.Module:
        return nn.ModuleDict({"standardiser": self.standardiser, "classifier": self.classifier})


def _named(sources: Source | Iterable[Source]) -> Iterator[tuple[str, Path | np.ndarray]]:
    single = isinstance(sources, str | os.PathLike | np.ndarray | Tensor)
    for at, source in enumerate([sources] if single else sources):  # type: ignore[arg-type]
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            files = audio_files(path) if path.is_dir() else []
            yield from ((str(file), file) for file in files or [path])
        elif isinstance(source, Tensor):
            yield f"array {at}", source.numpy(force=True)
        else:
            yield f"array {at}", np.asarray(source)
