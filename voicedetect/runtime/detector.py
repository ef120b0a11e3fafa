"""A detector, and the route that each recording takes through it:

file -> decode -> check -> prepare -> chunks -> [ network ] -> decision
"""

import os
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from voicedetect.audio.stats import SignalStats
from voicedetect.corpora.listing import Listed
from voicedetect.corpora.names import find_task
from voicedetect.errors import UnusableAudio, is_out_of_memory, require, some_of
from voicedetect.protocol.targets.base import Decision
from voicedetect.runtime.card import ModelCard
from voicedetect.runtime.model import TaskModel
from voicedetect.runtime.sources import Sources, list_sources, read

if TYPE_CHECKING:
    import pandas as pd

    from voicedetect.backend.detector import TorchDetector

# `load` in backend/detector.py. By name, so that importing the runtime does not import torch.
_CHECKPOINT_LOADER = "voicedetect.backend.detector:load"
_NO_MEMORY = "out of memory (free some, or choose a stretch with #t=START,END)"


@dataclass(frozen=True)
class Prediction:
    """What a detector says of one recording.

    Attributes:
        path: The file, or a name such as "array 0".
        score: From 0 to 1, or the rating. None if the recording was refused.
        prediction: The name of a class, or the rating. None if the recording was refused.
        status: "ok", "unchecked", or the reason for the refusal and what to do about it.
        code: "ok", "unchecked", or one of `voicedetect.errors.Code`, such as "not_a_voice".
        details: A rating's `low` and `high`, or `p_<class>` for each class. With several ratings,
            also `<name>`, `<name>_low` and `<name>_high` for each.
        about: The speaker, date and task that a manifest gave.
        model: The task whose model scored it.
    """

    path: str
    score: float | None
    prediction: Any
    status: str
    code: str
    details: Mapping[str, float] = field(default_factory=dict)
    about: Mapping[str, str] = field(default_factory=dict)
    model: str = ""

    def row(self) -> dict[str, Any]:
        """Returns it as one flat dictionary, with the columns of `voicedetect predict`."""
        answer = {name: getattr(self, name) for name in ("score", "prediction", "status", "code")}
        return {"path": self.path, **answer, **self.details, **self.about}


@dataclass(frozen=True)
class Analysis:
    """The steps behind one recording's score."""

    model: TaskModel
    waveform: np.ndarray  # prepared
    outputs: np.ndarray  # a row for each frame, segment or window
    decision: Decision


class Detector:
    """Scores recordings. Get one from `Detector.load` or `voicedetect.fit`.

    Attributes:
        models: The `TaskModel` of each speech task, by its name.
        card: The `ModelCard`, which says what it was trained on and how well it did.

    Example:
        >>> detector = Detector.load("model.ckpt")
        >>> for result in detector.predict(["a.wav", "recordings/"]):
        ...     print(result.path, result.score, result.code)
    """

    def __init__(self, models: Sequence[TaskModel]) -> None:
        super().__init__()
        self.models = {model.task: model for model in models}
        self.target, self.preparation = models[0].target, models[0].preparation
        self.task_fusion: Mapping[str, Any] = {}
        self.card: ModelCard = {}

    @staticmethod
    def load(
        path: str | os.PathLike[str],
        device: Any = "cpu",
        allow: str | Iterable[str] = (),
        local: Sequence[str | os.PathLike[str]] = (),
    ) -> "TorchDetector":
        """Reads a checkpoint, without running any code from it or importing any that it names.

        Args:
            path: A `model.ckpt` that training wrote, in any released format.
            device: "cpu", "cuda" or a `torch.device`.
            allow: Modules of your own whose classes the checkpoint needs. They are imported.
            local: The local paths that it was trained with, such as an encoder's folder, if its
                `.private.json` file is not beside it.
        """
        return pkgutil.resolve_name(_CHECKPOINT_LOADER)(path, device, allow, local)

    def predict(
        self, sources: Sources, sample_rate: int | None = None, check: bool = True
    ) -> list[Prediction]:
        """Returns a `Prediction` for each recording. One that is refused stops no other.

        Args:
            sources: One of these, or a list: a file, a folder, a manifest or a DataFrame like one,
                a file's `bytes`, a binary stream, or an array of shape (samples,),
                (channels, samples) or (samples, channels).
            sample_rate: Of any arrays, in Hz.
            check: Whether to refuse recordings that are unlike those in training.
        """
        return list(map(itemgetter(0), self.explain(sources, sample_rate, check)))

    def explain(
        self, sources: Sources, sample_rate: int | None = None, check: bool = True
    ) -> Iterator[tuple[Prediction, Analysis | None]]:
        """Like `predict`, but yields each prediction with its `Analysis`, or None if refused."""
        for recording in list_sources(sources):
            yield self._explain(recording, sample_rate, check)

    def visits(self, predictions: Sequence[Prediction]) -> "pd.DataFrame":
        """Joins the predictions for a manifest's recordings into one row for each visit."""
        from voicedetect.runtime.visits import visits_table  # pandas is slow to import

        require(predictions, "There are no predictions to join.")
        return visits_table(predictions, self.target, self.task_fusion)

    def prepare(
        self, recording: Listed, sample_rate: int | None, check: bool
    ) -> tuple[TaskModel, np.ndarray]:
        """Decodes, checks and prepares a recording. Returns its task's model and its waveform."""
        audio, voice = read(recording.source, sample_rate, self.preparation.bandwidth_hz)
        stats = None
        if check or len(self.models) > 1:
            stats = SignalStats.measure(voice, audio.codec, audio.kbps)
        model = self.model_for(recording.about.get("task", ""), recording.tasks, stats)
        if check and stats and (refusal := model.refusal(stats)):
            raise UnusableAudio(*refusal)
        return model, model.preparation(audio.samples)

    def model_for(self, task: str, others: Iterable[str], stats: SignalStats | None) -> TaskModel:
        """Chooses the model for a recording of `task`, in a table that also has the `others`.

        If the table uses none of the detector's names, the sound decides: a vowel or speech.
        """
        names = some_of(list(self.models))
        if known := find_task(task, self.models):
            return self.models[known]
        if task and any(find_task(other, self.models) for other in others):
            raise UnusableAudio("wrong_task", f"wrong task (this detector knows {names})")
        fitting = list(self.models.values())
        if len(fitting) > 1 and stats:
            fitting = [model for model in fitting if model.limits.task in (None, stats.kind)]
        if len(fitting) != 1:
            way_out = f"name it as one of {names}, in a manifest's task column"
            raise UnusableAudio("unknown_task", f"unknown task ({way_out})")
        return fitting[0]

    def _explain(
        self, recording: Listed, sample_rate: int | None, check: bool
    ) -> tuple[Prediction, Analysis | None]:
        name, about = recording.name, recording.about
        try:
            model, waveform = self.prepare(recording, sample_rate, check)
            outputs = model.outputs(waveform)
            if not np.isfinite(model.target.example_scores(outputs)).all():
                raise UnusableAudio("non_finite", "its features are not finite")
        except UnusableAudio as problem:
            return Prediction(name, None, None, str(problem), problem.code, {}, about), None
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            return Prediction(name, None, None, _NO_MEMORY, "out_of_memory", {}, about), None
        decision, status = model.decide(outputs), "ok" if check else "unchecked"
        score, answer, details = decision
        result = Prediction(name, score, answer, status, status, details, about, model.task)
        return result, Analysis(model, waveform, outputs, decision)
