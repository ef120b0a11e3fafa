"""Everything between a recording and its decision, as one module: what a checkpoint holds."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from voicedetect.audio.facts import Facts
from voicedetect.audio.prepare import Preparation, check_usable
from voicedetect.detector.checkpoint import read_checkpoint, require_no_other_file, write_checkpoint
from voicedetect.detector.checks import Limits
from voicedetect.detector.devices import choose_device
from voicedetect.detector.private import hide_paths, read_private, restore_paths, write_private
from voicedetect.detector.sources import Source, named, read
from voicedetect.errors import UnusableAudio, UserError
from voicedetect.frontends.base import FrontEnd, unpadded
from voicedetect.models.base import Classifier
from voicedetect.models.standardiser import Standardiser
from voicedetect.models.views import View
from voicedetect.parts import Spec, describe
from voicedetect.parts.registry import trust
from voicedetect.parts.stored import without_local_paths
from voicedetect.protocol.targets.base import Decision, Target
from voicedetect.storage.digests import fingerprint

_CHUNK_VALUES = 1 << 20
_PARTS: dict[str, type] = {
    "target": Target,
    "frontend": FrontEnd,
    "view": View,
    "classifier": Classifier,
}


@dataclass(frozen=True)
class Prediction:
    """`status` is "ok", "unchecked", or the reason that `score` and `prediction` are None."""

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
    """waveform -> checks -> front end -> view -> standardiser -> classifier -> decision"""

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
        # Standardising would blow up whatever the low cut has left in these channels.
        self._unheard = np.flatnonzero(np.less(frontend.band_hz(), preparation.low_cut_hz)).tolist()
        self.limits = Limits.usual(preparation.bandwidth_hz)
        self.card: dict[str, Any] = {}
        # Digests, by which an evaluation recognises them. The speakers' stay out of checkpoints.
        self.training_audio: dict[str, Any] = {}
        self.training_speakers: dict[str, Any] | None = None

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: str | torch.device = "cpu",
        allow: str | Iterable[str] = (),
        local: Sequence[str | os.PathLike[str]] = (),
    ) -> "Detector":
        """Reads a checkpoint without running any code from it, or importing any that it names.

        `allow` names modules of your own to import first. `local` gives the local paths that
        it was trained with, such as an encoder's folder, if they are not in its private file.
        """
        choose_device(torch.device(device).type)
        for module in [allow] if isinstance(allow, str) else allow:
            trust(module)
        content = read_checkpoint(file := Path(path).expanduser())
        try:
            private = read_private(file, _owner(content))
            paths = [os.path.abspath(given) for given in local] or private.get("paths", [])
            specs = {key: Spec.from_plain(restore_paths(content[key], paths)) for key in _PARTS}
            parts = {key: specs[key].build(base) for key, base in _PARTS.items()}
            preparation = Preparation(**content["preparation"])
            detector = cls(preparation=preparation, threshold=float(content["threshold"]), **parts)
            detector.card, detector.training_audio = content["card"], content["training_audio"]
            if content["limits"]:
                detector.limits = Limits(**content["limits"])
            detector.training_speakers = private.get("speakers", content.get("training_speakers"))
            detector.load_state_dict(content["state"])
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise UserError(f"{path} is an incomplete or altered checkpoint ({error}).") from error
        return detector.to(device).eval()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the checkpoint, which is fit to share, and beside it a file that is not."""
        file, paths = Path(path).expanduser(), list[str]()
        require_no_other_file(file)
        content = {
            **{key: hide_paths(describe(getattr(self, key)).plain(), paths) for key in _PARTS},
            "preparation": asdict(self.preparation),
            "state": {name: value.cpu() for name, value in self.state_dict().items()},
            "threshold": self.threshold,
            "limits": self.limits.plain(),
            "card": without_local_paths(self.card),
            "training_audio": self.training_audio,
        }
        write_private(file, _owner(content), {"speakers": self.training_speakers, "paths": paths})
        write_checkpoint(file, content)

    def digest(self) -> str:
        """Changes with its weights, threshold or preparation."""
        weights = hashlib.sha256()
        for value in self.state_dict().values():
            weights.update(value.cpu().flatten().view(torch.uint8).numpy().tobytes())
        return fingerprint(weights.hexdigest(), self.threshold, asdict(self.preparation))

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
        if self._unheard:
            features = features.index_fill(0, features.new_tensor(self._unheard).long(), 0)
        # The layout decides how sums round, and must not depend on where features came from.
        return self.view.examples(features.contiguous(), self.frontend)

    def classify(self, examples: Tensor) -> Tensor:
        chunks = examples.split(max(1, _CHUNK_VALUES // math.prod(examples.shape[1:])))
        return torch.cat([self.classifier(self.standardiser(chunk)) for chunk in chunks])

    def decide(self, outputs: Tensor) -> Decision:
        return self.target.decide(outputs, self.view.votes_among(len(outputs)), self.threshold)

    def objection(self, facts: Facts) -> str | None:
        return self.limits.objection(facts, self.preparation.bandwidth_hz)

    def predict(
        self, sources: Source | Iterable[Source], sample_rate: int | None = None, check: bool = True
    ) -> list[Prediction]:
        """Scores files, folders, or arrays sampled at `sample_rate`. One failure stops no other.

        A recording that is outside the detector's `limits` gets no score, unless `check` is off.
        """
        return [prediction for prediction, _ in self.explain(sources, sample_rate, check)]

    def explain(
        self, sources: Source | Iterable[Source], sample_rate: int | None = None, check: bool = True
    ) -> Iterator[tuple[Prediction, Analysis | None]]:
        """Like `predict`, one at a time, with the stages behind each score."""
        self.eval()
        for name, source in named(sources):
            try:
                analysis = self._analyse(source, sample_rate, check)
            except UnusableAudio as problem:
                yield Prediction(name, None, None, str(problem)), None
            else:
                yield Prediction(name, *analysis.decision, "ok" if check else "unchecked"), analysis

    @torch.no_grad()
    def _analyse(self, source: Path | np.ndarray, sample_rate: int | None, check: bool) -> Analysis:
        audio = read(source, sample_rate, self.preparation.bandwidth_hz)
        voice = check_usable(audio.samples)
        if check and (objection := self.objection(Facts.measure(voice, audio.codec, audio.kbps))):
            raise UnusableAudio(objection)
        waveform = torch.from_numpy(self.preparation(audio.samples))
        features = self.frontend.each([waveform.to(self.device)])[0].contiguous()
        outputs = self.classify(self.cut(features))
        probabilities = self.target.probabilities(outputs)
        if not (features.isfinite().all() and probabilities.isfinite().all()):
            raise UnusableAudio("its features are not finite")
        return Analysis(waveform, features, probabilities, self.decide(outputs))


def _owner(content: dict[str, Any]) -> list[object]:
    return [content["training_audio"].get("salt"), content["card"].get("system")]
