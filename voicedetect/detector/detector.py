"""Everything between a recording and its decision, as one module: what a checkpoint holds."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from voicedetect.audio.prepare import Preparation, check_usable
from voicedetect.detector.checkpoint import read_checkpoint, write_checkpoint
from voicedetect.detector.devices import choose_device
from voicedetect.detector.sources import Source, named, read
from voicedetect.errors import UnusableAudio, UserError
from voicedetect.frontends.base import FrontEnd, unpadded
from voicedetect.models.base import Classifier
from voicedetect.models.standardiser import Standardiser
from voicedetect.models.views import View
from voicedetect.parts import Spec, describe
from voicedetect.parts.registry import trust
from voicedetect.protocol.targets.base import Decision, Target

_CHUNK_VALUES = 1 << 20
_PARTS: dict[str, type] = {
    "target": Target,
    "frontend": FrontEnd,
    "view": View,
    "classifier": Classifier,
}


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


class Detector(nn.Module):
    """waveform -> front end -> view -> standardiser -> classifier -> decision"""

    def __init__(
        self,
        target: Target,
        preparation: Preparation,
        frontend: FrontEnd,
        view: View,
        classifier: Classifier,
        threshold: float = 0.5,
    ) -> None:
        super().__init__()
        self.target, self.preparation, self.threshold = target, preparation, threshold
        self.frontend, self.view = frontend, view
        self.standardiser = Standardiser(classifier.shape, view.has_time_axis)
        self.classifier = classifier
        self.card: dict[str, Any] = {}
        self.training_digests: dict[str, Any] = {}

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: str | torch.device = "cpu",
        allow: str | Iterable[str] = (),
    ) -> "Detector":
        """Reads a checkpoint without running any code from it, or importing any that it names.

        `allow` names modules of your own to import first.
        """
        choose_device(torch.device(device).type)
        for module in [allow] if isinstance(allow, str) else allow:
            trust(module)
        content = read_checkpoint(Path(path).expanduser())
        try:
            parts = {key: Spec.from_plain(content[key]).build(base) for key, base in _PARTS.items()}
            preparation = Preparation(**content["preparation"])
            detector = cls(preparation=preparation, threshold=float(content["threshold"]), **parts)
            detector.card, detector.training_digests = content["card"], content["training_digests"]
            detector.load_state_dict(content["state"])
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise UserError(f"{path} is an incomplete or altered checkpoint ({error}).") from error
        return detector.to(device).eval()

    def save(self, path: str | os.PathLike[str]) -> None:
        content = {
            **{key: describe(getattr(self, key)).plain() for key in _PARTS},
            "preparation": asdict(self.preparation),
            "state": {name: value.cpu() for name, value in self.state_dict().items()},
            "threshold": self.threshold,
            "card": self.card,
            "training_digests": self.training_digests,
        }
        write_checkpoint(Path(path).expanduser(), content)

    @property
    def device(self) -> torch.device:
        return self.standardiser.mean.device

    def forward(
        self, waveforms: Tensor | Sequence[Tensor], lengths: Tensor | None = None
    ) -> list[Tensor]:
        """Prepared waveforms, as a list or padded, to the outputs for each one's examples."""
        each = unpadded(waveforms, lengths) if isinstance(waveforms, Tensor) else waveforms
        return [self.classify(self.cut(features)) for features in self.frontend.each(each)]

    def cut(self, features: Tensor) -> Tensor:
        """One recording's (C, F) features to its examples."""
        # The layout decides how sums round, and must not depend on where features came from.
        return self.view.examples(features.contiguous(), self.frontend)

    def classify(self, examples: Tensor) -> Tensor:
        chunks = examples.split(max(1, _CHUNK_VALUES // math.prod(examples.shape[1:])))
        return torch.cat([self.classifier(self.standardiser(chunk)) for chunk in chunks])

    def decide(self, outputs: Tensor) -> Decision:
        return self.target.decide(outputs, self.view.votes_among(len(outputs)), self.threshold)

    def predict(
        self, sources: Source | Iterable[Source], sample_rate: int | None = None
    ) -> list[Prediction]:
        """Scores files, folders, or arrays sampled at `sample_rate`. One failure stops no other."""
        return [prediction for prediction, _ in self.explain(sources, sample_rate)]

    def explain(
        self, sources: Source | Iterable[Source], sample_rate: int | None = None
    ) -> Iterator[tuple[Prediction, Analysis | None]]:
        """Like `predict`, one at a time, with the stages behind each score."""
        self.eval()
        for name, source in named(sources):
            try:
                analysis = self._analyse(source, sample_rate)
            except UnusableAudio as problem:
                yield Prediction(name, None, None, str(problem)), None
            else:
                yield Prediction(name, *analysis.decision, "ok"), analysis

    @torch.no_grad()
    def _analyse(self, source: Path | np.ndarray, sample_rate: int | None) -> Analysis:
        audio = read(source, sample_rate, self.preparation.bandwidth_hz)
        check_usable(audio.samples)
        waveform = torch.from_numpy(self.preparation(audio.samples))
        features = self.frontend.each([waveform.to(self.device)])[0].contiguous()
        outputs = self.classify(self.cut(features))
        probabilities = self.target.probabilities(outputs)
        if not (features.isfinite().all() and probabilities.isfinite().all()):
            raise UnusableAudio("its features are not finite")
        return Analysis(waveform, features, probabilities, self.decide(outputs))
