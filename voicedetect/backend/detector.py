"""A detector whose networks run in torch, and its way to and from a checkpoint."""

import copy
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from voicedetect.audio.prepare import Preparation
from voicedetect.backend import private
from voicedetect.backend.checkpoint import read_checkpoint, require_no_other_file, write_checkpoint
from voicedetect.backend.devices import choose_device
from voicedetect.backend.network import Network
from voicedetect.components import Spec, describe
from voicedetect.components.registry import trust
from voicedetect.components.settings import without_local_paths
from voicedetect.errors import UserError, require
from voicedetect.frontends.base import FrontEnd
from voicedetect.frontends.batching import padded, regrouped, unpadded
from voicedetect.frontends.provenance import response, weights_digest
from voicedetect.models.base import Classifier
from voicedetect.models.views import View
from voicedetect.protocol.targets.base import Target
from voicedetect.runtime.card import without_figures
from voicedetect.runtime.detector import Detector
from voicedetect.runtime.limits import Limits
from voicedetect.runtime.model import TaskModel, chunks
from voicedetect.storage.digests import digest_of

_STAGES: dict[str, type] = {"frontend": FrontEnd, "view": View, "classifier": Classifier}


class TorchDetector(Detector, nn.Module):
    """A `Detector` that can be saved, moved with `to`, and called like any `nn.Module`.

    Attributes:
        networks: The `Network` of each task.
    """

    def __init__(self, models: Sequence[TaskModel]) -> None:
        super().__init__(models)
        self.networks: Any = nn.ModuleList(model.network for model in models)
        # Digests by which `evaluate` recognises speakers: a set for training, then one for each
        # calibration. Those of IDs stay out of the checkpoint, and are None if they were lost.
        self.seen_audio: list[dict[str, Any]] = []
        self.seen_speakers: list[dict[str, Any] | None] = []

    def forward(
        self, waveforms: Tensor | Sequence[Tensor], lengths: Tensor | None = None
    ) -> list[Tensor]:
        """Runs the first task's network on prepared waveforms, as a list or padded (B, samples).

        Returns the outputs for each waveform's examples.
        """
        whole = unpadded(waveforms, lengths) if isinstance(waveforms, Tensor) else waveforms
        cut = [chunks(waveform) for waveform in whole]
        outputs, counts = self.networks[0](*padded([chunk for parts in cut for chunk in parts]))
        return [torch.cat(parts) for parts in regrouped(outputs.split(counts.tolist()), cut)]

    def by_task(self) -> dict[str, "TorchDetector"]:
        """Returns each task's model as a detector, without the figures that all earned together."""
        if len(self.models) == 1:
            return dict.fromkeys(self.models, self)
        singles = {task: TorchDetector([model]) for task, model in self.models.items()}
        for single in singles.values():
            single.seen_audio, single.seen_speakers = [*self.seen_audio], [*self.seen_speakers]
            single.card = without_figures(copy.deepcopy(self.card))
            single.card.pop("before_calibration", None)
        return singles

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a checkpoint, which is fit to share, and beside it a `.private.json` file."""
        file, paths = Path(path).expanduser(), list[str]()
        require_no_other_file(file)
        content = {
            "target": describe(self.target).to_dict(),
            "preparation": asdict(self.preparation),
            "models": [_stored(model, paths) for model in self.models.values()],
            "task_fusion": self.task_fusion,
            "card": without_local_paths(self.card),
            "seen_audio": self.seen_audio,
        }
        trained, *calibrated = self.seen_speakers or [None]
        secrets = {"speakers": trained, "calibrations": calibrated, "paths": paths}
        private.write(file, _owner(content), secrets)
        write_checkpoint(file, content)

    def digest(self) -> str:
        """Returns a name that changes with its weights, rules or preparation."""
        weights = weights_digest(self.state_dict().values())
        rules = [model.rule for model in self.models.values()]
        return digest_of(weights, rules, self.task_fusion, asdict(self.preparation))


def load(
    path: str | os.PathLike[str],
    device: str | torch.device,
    allow: str | Iterable[str],
    local: Sequence[str | os.PathLike[str]],
) -> TorchDetector:
    """Does the work of `Detector.load`."""
    choose_device(torch.device(device).type)
    for module in [allow] if isinstance(allow, str) else allow:
        trust(module)
    content = read_checkpoint(file := Path(path).expanduser())
    try:
        secrets = private.read(file, _owner(content))
        paths = [os.path.abspath(given) for given in local] or secrets.get("paths", [])
        target = Spec.from_dict(content["target"]).build(Target)
        preparation = Preparation(**content["preparation"])
        detector = TorchDetector([_built(m, target, preparation, paths) for m in content["models"]])
        detector.card, detector.task_fusion = content["card"], content["task_fusion"]
        detector.seen_audio = content["seen_audio"]
        detector.seen_speakers = [
            secrets.get("speakers", content.get("training_speakers")),  # format 1 held them
            *secrets.get("calibrations", [None] * len(content["seen_audio"][1:])),
        ]
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise UserError(f"{path} is an incomplete or altered checkpoint ({error}).") from error
    return detector.to(device).eval()


def _stored(model: TaskModel, paths: list[str]) -> dict[str, Any]:
    stages = {key: describe(getattr(model.network, key)).to_dict() for key in _STAGES}
    return {
        **private.hide_paths(stages, paths),
        **{key: getattr(model, key) for key in ("task", "rule", "reference")},
        "limits": asdict(model.limits),
        "response": response(model.network.frontend),
        "state": {name: value.cpu() for name, value in model.network.state_dict().items()},
    }


def _built(
    stored: dict[str, Any], target: Target, preparation: Preparation, paths: Sequence[str]
) -> TaskModel:
    stages = {
        key: Spec.from_dict(private.restore_paths(stored[key], paths)).build(base)
        for key, base in _STAGES.items()
    }
    network = Network(**stages, low_cut_hz=preparation.low_cut_hz)
    network.load_state_dict(stored["state"])
    trained = stored.get("response")  # formats 1 and 2 have none
    require(
        not trained or np.allclose(response(network.frontend), trained, rtol=1e-4, atol=0.02),
        f"{type(network.frontend).__name__} no longer gives the features that this detector was "
        "trained on. Restore its code, or train again.",
    )
    limits = Limits(**stored["limits"] or asdict(Limits.usual(preparation.bandwidth_hz)))
    rest = (stored[key] for key in ("task", "rule", "reference"))
    return TaskModel(target, preparation, network, limits, *rest)


def _owner(content: dict[str, Any]) -> list[object]:
    (trained, *_) = content["seen_audio"] or [{}]
    return [trained.get("salt"), content["card"].get("system")]
