"""Everything between a recording and its decision, as one module: what a checkpoint holds."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from voicedetect.audio.facts import Facts
from voicedetect.audio.prepare import Preparation, check_usable
from voicedetect.corpora.listing import Listed
from voicedetect.detector.checkpoint import read_checkpoint, require_no_other_file, write_checkpoint
from voicedetect.detector.checks import Limits
from voicedetect.detector.devices import choose_device
from voicedetect.detector.prediction import Prediction
from voicedetect.detector.private import hide_paths, read_private, restore_paths, write_private
from voicedetect.detector.sources import Source, named, read
from voicedetect.detector.tasks import choose_task
from voicedetect.errors import UnusableAudio, UserError, is_out_of_memory
from voicedetect.frontends.base import FrontEnd, unpadded
from voicedetect.frontends.windows import parts_of
from voicedetect.models.base import Classifier
from voicedetect.models.standardiser import Standardiser
from voicedetect.models.views import View
from voicedetect.parts import Spec, describe
from voicedetect.parts.registry import trust
from voicedetect.parts.stored import without_local_paths
from voicedetect.protocol.targets.base import Decision, Rule, Target
from voicedetect.storage.digests import fingerprint

if TYPE_CHECKING:
    import pandas as pd

_CHUNK_VALUES, _KEPT_VALUES = 1 << 20, 1 << 21
_NO_MEMORY = "out of memory (free some, or choose a stretch with #t=START,END)"
_STAGES: dict[str, type] = {"frontend": FrontEnd, "view": View, "classifier": Classifier}


@dataclass(frozen=True)
class Analysis:
    """Each stage of one recording's way through a detector."""

    model: "Detector"  # of its task
    waveform: Tensor
    examples: Tensor  # evenly thinned, if they are many
    example_scores: Tensor  # a row per frame, segment or window
    decision: Decision


class Detector(nn.Module):
    """waveform -> checks -> front end -> view -> standardiser -> classifier -> decision

    Trained on several tasks, it is the model of the first, and holds those of the `others`.
    """

    def __init__(
        self,
        target: Target,
        preparation: Preparation,
        frontend: FrontEnd,
        view: View,
        classifier: Classifier,
        task: str = "",
    ) -> None:
        super().__init__()
        self.target, self.preparation, self.task = target, preparation, task
        self.frontend, self.view = frontend, view
        self.standardiser = Standardiser(classifier.shape, view.has_time_axis)
        self.classifier = classifier
        # Standardising would blow up whatever the low cut has left in these channels.
        unheard = np.flatnonzero(np.less(frontend.band_hz(), preparation.low_cut_hz))
        self.unheard = nn.Buffer(torch.from_numpy(unheard), persistent=False)
        self.limits = Limits.usual(preparation.bandwidth_hz)
        self.rule: Rule = {}
        self.reference: dict[str, Any] = {}  # the training cohort's range of clinical measures
        self.others = nn.ModuleList()
        self.joining: Mapping[str, Any] = {}  # of a visit's recordings
        self.card: dict[str, Any] = {}
        # Digests, by which an evaluation recognises them. The speakers' stay out of checkpoints.
        self.training_audio: dict[str, Any] = {}
        self.training_speakers: dict[str, Any] | None = None
        self.calibration_audio: list[dict[str, Any]] = []
        self.calibration_speakers: list[dict[str, Any] | None] = []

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
            detector = cls._from_plain(content, paths)
            detector.others.extend(cls._from_plain(own, paths) for own in content["others"])
            detector.card, detector.training_audio = content["card"], content["training_audio"]
            detector.training_speakers = private.get("speakers", content.get("training_speakers"))
            detector.joining, heard = content["joining"], content["calibration_audio"]
            detector.calibration_audio = heard
            detector.calibration_speakers = private.get("calibrations", [None] * len(heard))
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
            **self._plain(paths),
            "others": [other._plain(paths) for other in list(self.by_task().values())[1:]],
            "joining": self.joining,
            "state": {name: value.cpu() for name, value in self.state_dict().items()},
            "card": without_local_paths(self.card),
            "training_audio": self.training_audio,
            "calibration_audio": self.calibration_audio,
        }
        speakers = {"speakers": self.training_speakers, "calibrations": self.calibration_speakers}
        write_private(file, _owner(content), speakers | {"paths": paths})
        write_checkpoint(file, content)

    def digest(self) -> str:
        """Changes with its weights, rules or preparation."""
        weights = hashlib.sha256()
        for value in self.state_dict().values():
            weights.update(value.cpu().flatten().view(torch.uint8).numpy().tobytes())
        rules = [model.rule for model in self.by_task().values()]
        return fingerprint(weights.hexdigest(), rules, self.joining, asdict(self.preparation))

    def by_task(self) -> dict[str, "Detector"]:
        models: list[Any] = [self, *self.others]
        return {model.task: model for model in models}

    @property
    def device(self) -> torch.device:
        return self.standardiser.mean.device

    def forward(
        self, waveforms: Tensor | Sequence[Tensor], lengths: Tensor | None = None
    ) -> list[Tensor]:
        """Prepared waveforms, as a list or padded, to the outputs for each one's examples."""
        each = unpadded(waveforms, lengths) if isinstance(waveforms, Tensor) else waveforms
        parts = [parts_of(waveform) for waveform in each]
        outputs = map(self.classify, map(self.cut, self.frontend.each(list(chain(*parts)))))
        return [torch.cat(list(islice(outputs, len(own)))) for own in parts]

    def cut(self, features: Tensor) -> Tensor:
        """One recording's (C, F) features to its examples."""
        if len(self.unheard):
            features = features.index_fill(0, self.unheard, 0)
        # The layout decides how sums round, and must not depend on where features came from.
        return self.view.examples(features.contiguous(), self.frontend)

    def classify(self, examples: Tensor) -> Tensor:
        chunks = examples.split(max(1, _CHUNK_VALUES // math.prod(examples.shape[1:])))
        return torch.cat([self.classifier(self.standardiser(chunk)) for chunk in chunks])

    def decide(self, outputs: Tensor) -> Decision:
        return self.target.decide(outputs, self.view.votes_among(len(outputs)), self.rule)

    def objection(self, facts: Facts) -> str | None:
        return self.limits.objection(facts, self.preparation.bandwidth_hz)

    def predict(
        self, sources: Source | Iterable[Source], sample_rate: int | None = None, check: bool = True
    ) -> list[Prediction]:
        """Scores files, folders, a manifest's rows, or arrays sampled at `sample_rate`.

        One failure stops no other. A recording that is outside the detector's `limits` gets no
        score, unless `check` is off.
        """
        return list(map(itemgetter(0), self.explain(sources, sample_rate, check)))

    def explain(
        self, sources: Source | Iterable[Source], sample_rate: int | None = None, check: bool = True
    ) -> Iterator[tuple[Prediction, Analysis | None]]:
        """Like `predict`, one at a time, with the stages behind each score."""
        self.eval()
        for recording in named(sources):
            yield self._explain(recording, sample_rate, check)

    def visits(self, predictions: Sequence[Prediction]) -> "pd.DataFrame":
        """One decision for each speaker and date or visit among a manifest's predictions."""
        from voicedetect.detector.visits import visits_table

        return visits_table(predictions, self.target, self.joining)

    def task_for(self, named: str, beside: Iterable[str], facts: Facts | None) -> str:
        kinds = {task: model.limits.task for task, model in self.by_task().items()}
        return choose_task(kinds, named, beside, facts)

    def _explain(
        self, recording: Listed, sample_rate: int | None, check: bool
    ) -> tuple[Prediction, Analysis | None]:
        name, about = recording.name, recording.about
        try:
            model, waveform = self._admit(recording, sample_rate, check)
            analysis = model._analyse(waveform)
        except UnusableAudio as problem:
            return Prediction(name, None, None, str(problem), {}, about), None
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            return Prediction(name, None, None, _NO_MEMORY, {}, about), None
        score, answer, details = analysis.decision
        status = "ok" if check else "unchecked"
        return Prediction(name, score, answer, status, details, about, model.task), analysis

    def _admit(
        self, recording: Listed, sample_rate: int | None, check: bool
    ) -> tuple["Detector", Tensor]:
        """The model of the recording's task, and the waveform as prepared for it."""
        audio = read(recording.source, sample_rate, self.preparation.bandwidth_hz)
        voice = check_usable(audio.samples)
        facts = Facts.measure(voice, audio.codec, audio.kbps) if check or self.others else None
        task = self.task_for(recording.about.get("task", ""), recording.tasks, facts)
        model = self.by_task()[task]
        if check and facts and (objection := model.objection(facts)):
            raise UnusableAudio(objection)
        return model, torch.from_numpy(model.preparation(audio.samples))

    @torch.no_grad()
    def _analyse(self, waveform: Tensor) -> Analysis:
        parts, outputs, scores, kept = parts_of(waveform), [], [], []
        for part in parts:
            (features,) = self.frontend.each([part.to(self.device)])
            examples = self.cut(features)
            outputs.append(self.classify(examples))
            scores.append(self.target.example_scores(outputs[-1]))
            if not (features.isfinite().all() and scores[-1].isfinite().all()):
                raise UnusableAudio("its features are not finite")
            step = math.ceil(len(parts) * examples.numel() / _KEPT_VALUES)
            kept.append(examples[::step].clone())
        decision = self.decide(torch.cat(outputs))
        return Analysis(self, waveform, torch.cat(kept), torch.cat(scores), decision)

    @classmethod
    def _from_plain(cls, plain: dict[str, Any], paths: Sequence[str]) -> "Detector":
        """One task's model, still without its weights."""
        specs = {key: Spec.from_plain(restore_paths(plain[key], paths)) for key in _STAGES}
        stages = {key: specs[key].build(base) for key, base in _STAGES.items()}
        target = Spec.from_plain(plain["target"]).build(Target)
        model = cls(target, Preparation(**plain["preparation"]), **stages, task=plain["task"])
        model.rule, model.reference = plain["rule"], plain["reference"]
        if plain["limits"]:
            model.limits = Limits(**plain["limits"])
        return model

    def _plain(self, paths: list[str]) -> dict[str, Any]:
        return {
            **{key: hide_paths(describe(getattr(self, key)).plain(), paths) for key in _STAGES},
            "target": describe(self.target).plain(),
            "preparation": asdict(self.preparation),
            "limits": self.limits.plain(),
            **{key: getattr(self, key) for key in ("task", "rule", "reference")},
        }


def _owner(content: dict[str, Any]) -> list[object]:
    return [content["training_audio"].get("salt"), content["card"].get("system")]
