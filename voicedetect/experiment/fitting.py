"""Fits a system's detector on some speakers, and scores others with it."""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import seed_everything

from voicedetect.audio.effects import Compressed, Effect
from voicedetect.audio.store import AudioStore
from voicedetect.detector import Detector
from voicedetect.errors import require, some_of
from voicedetect.experiment.system import System
from voicedetect.models.base import Estimator
from voicedetect.models.networks import LinearHead
from voicedetect.parts import Spec
from voicedetect.protocol.folds import Split, assign_folds, check_training_side, split_fold
from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.targets.thresholds import z_scores
from voicedetect.protocol.visits import visit_names
from voicedetect.protocol.weights import weigh
from voicedetect.results.files import LEADING_COLUMNS, prediction_columns
from voicedetect.storage.cache import Cache
from voicedetect.training.datamodule import VoiceDataModule
from voicedetect.training.extractor import Extractor
from voicedetect.training.feature_cache import ExampleMemory
from voicedetect.training.fit import Fit
from voicedetect.training.module import DetectorModule
from voicedetect.training.trainer import FitLog, Setup, run_fit, run_test
from voicedetect.version import VERSION

INNER_FOLDS = 3
_LIBRARIES = ("torch", "torchaudio", "pytorch-lightning", "kymatio", "scikit-learn", "av", "soxr")


@dataclass(frozen=True)
class Fitted:
    detector: Detector
    curve: pd.DataFrame  # a network's losses
    outcome: dict[str, Any]
    environment: dict[str, Any]
    cautions: tuple[str, ...] = ()
    choices: dict[str, Any] = field(default_factory=dict)  # what out-of-fold scores decided
    out_of_fold: pd.DataFrame | None = None


@dataclass(frozen=True)
class Runner:
    """Where and how work runs, none of which names a system."""

    new_setup: Callable[[], Setup]  # with callbacks that have seen no other fit
    cache: Cache
    memory: ExampleMemory

    def fit(self, system: System, table: pd.DataFrame, fold: int | str, setup: Setup) -> Fitted:
        """On the rows of `table` that are not in `fold`, with a model for each task."""
        check_training_side(table, system.study.target, fold)
        target = system.study.target.for_training(table.loc[table["fold"] != fold, "label"])
        fits = {
            # Each gets callbacks that have seen no other.
            task: self._fit_task(system, target, rows, fold, self.new_setup() if at else setup)
            for at, (task, rows) in enumerate(table.groupby("task"))
        }
        first, *others = fits.values()
        if not others:
            return first
        first.detector.others.extend(own.detector for own in others)
        return replace(
            first,
            curve=pd.concat([own.curve.assign(task=task) for task, own in fits.items()]),
            outcome={"tasks": {task: own.outcome for task, own in fits.items()}},
            cautions=tuple(dict.fromkeys(c for own in fits.values() for c in own.cautions)),
        )

    def test(
        self, detector: Detector, table: pd.DataFrame, setup: Setup, mp3_kbps: int | None = None
    ) -> pd.DataFrame:
        """Scores everything. `status` says what `predict` would refuse."""
        effect, facts = Compressed(mp3_kbps) if mp3_kbps else None, table["facts"]
        if effect:
            facts = AudioStore(self.cache).facts_under(effect, table["path"], table["digest"])
        models = map(detector.by_task().__getitem__, table["task"])
        status = [model.objection(own) or "ok" for model, own in zip(models, facts, strict=True)]
        scored = self.score(detector, table, setup, effect)
        scored = scored.assign(status=status, visit=visit_names(table))
        return scored[prediction_columns(detector.target)]

    def score(
        self, detector: Detector, table: pd.DataFrame, setup: Setup, effect: Effect | None = None
    ) -> pd.DataFrame:
        """The table with `score`, `prediction` and the target's details."""
        parts: list[pd.DataFrame] = []
        for task, rows in (by_task := table.groupby("task")):
            extractor = self._extractor(detector.by_task()[task], setup, revisits=False)
            # By number, as a logger must not learn the user's text.
            number = f"_{len(parts)}" * (by_task.ngroups > 1)
            module = DetectorModule().attach(
                extractor, f"{effect.key if effect else 'test'}{number}/"
            )
            data = VoiceDataModule(Split(rows[:0], rows[:0], rows), extractor, test_effect=effect)
            answers = [
                {"score": own.score, "prediction": own.prediction, **own.details}
                for own in run_test(module.eval(), data, setup)
            ]
            parts.append(pd.DataFrame(answers, index=rows.index))
        scored = table.assign(**pd.concat(parts))
        failed = table.loc[~np.isfinite(scored["score"]), "path"].tolist()
        require(
            not failed,
            f"The detector gives no finite score for {some_of(failed)}. If training diverged, "
            "lower model.fit.learning_rate.",
        )
        return scored

    def out_of_fold(self, system: System, table: pd.DataFrame) -> pd.DataFrame:
        """Each row's prediction by a detector that was fitted on the table's other speakers.

        If a threshold is to be set, `z_score` places each score among that detector's scores for
        its own training recordings.
        """
        dealt, parts = table.assign(fold=assign_folds(table, INNER_FOLDS, seed=0)), []
        columns = [*LEADING_COLUMNS, *system.study.target.detail_columns, "date", "task", "visit"]
        for fold, held_out in dealt.groupby("fold"):
            setup = self.new_setup()
            detector = self.fit(system, dealt, fold, setup).detector
            scored = self.score(detector, held_out, setup)[columns]
            if system.recipe.aim.settings:
                trained = self.score(detector, dealt[dealt["fold"] != fold], setup)
                scored = scored.assign(z_score=z_scores(scored, trained))
            parts.append(scored)
        return pd.concat(parts).loc[table.index]

    def _fit_task(
        self, system: System, target: Target, table: pd.DataFrame, fold: int | str, setup: Setup
    ) -> Fitted:
        started, recipe = time.perf_counter(), system.recipe
        seed_everything(system.seed, verbose=False)
        detector = system.new_detector(target, table["task"].iloc[0])
        training = table[table["fold"] != fold]
        weighing = weigh(training, target, recipe.weighting)
        training = training.assign(weight=weighing.weights, levelled_age=weighing.levelled_ages)
        curves, outcome = [], dict[str, Any]()
        if recipe.finetune:
            log = self._stage(
                system, recipe.finetune, _with_gradient(detector), training, fold, setup
            )
            curves, outcome = [log.curve], {"finetune": log.outcome}
        log = self._stage(system, recipe.fit, detector, training, fold, setup)
        outcome |= {**log.outcome, "seconds": round(time.perf_counter() - started, 2)}
        machine = environment(log.device, log.processes)
        cautions = [outcome.pop("caution")] if "caution" in outcome else []
        if why := weighing.obstacle:
            cautions.append(f"the fit was not weighted for age and sex, as {why}")
        curve = pd.concat([*curves, log.curve])
        return Fitted(detector.eval(), curve, outcome, machine, tuple(cautions))

    def _stage(
        self,
        system: System,
        how: Spec,
        detector: Detector,
        training: pd.DataFrame,
        fold: int | str,
        setup: Setup,
    ) -> FitLog:
        fit: Fit = how.build(Fit)
        extractor = self._extractor(detector, setup, revisits=bool(fit.batch_size))
        fit.attach(extractor).seed = system.seed
        split = split_fold(training, fold, fit.validation_share, system.recipe.split_seed or 0)
        augmentation = system.recipe.augmentation
        data = VoiceDataModule(split, extractor, fit.batch_size, augmentation, seed=system.seed)
        log = run_fit(fit, data, setup)
        require(
            all(value.isfinite().all() for value in detector.parameters()),
            f"Training {system.name} diverged. Lower model.fit.learning_rate.",
        )
        return log

    def _extractor(self, detector: Detector, setup: Setup, revisits: bool) -> Extractor:
        # Frames and segments are as large as the features, so not worth holding for one use.
        memory = self.memory if revisits or not detector.view.votes else None
        return Extractor(detector, self.cache, setup.device_type, memory)


def _with_gradient(detector: Detector) -> Detector:
    """The detector itself, or its front end under a linear head in place of an estimator."""
    if not isinstance(detector.classifier, Estimator):
        return detector
    head = LinearHead(detector.classifier.shape, *detector.target.output_shape)
    return Detector(detector.target, detector.preparation, detector.frontend, detector.view, head)


def environment(device: torch.device, processes: int = 1) -> dict[str, Any]:
    """Results repeat exactly only where all of this is equal."""
    is_gpu = device.type == "cuda"
    return {
        "device": torch.cuda.get_device_name(device) if is_gpu else f"CPU ({platform.machine()})",
        "threads": torch.get_num_threads(),
        "processes": processes,
        "versions": {
            "voicedetect": VERSION,
            "python": platform.python_version(),
            **{library: version(library) for library in _LIBRARIES},
        },
    }
