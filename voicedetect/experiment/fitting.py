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

from voicedetect.audio.augment import Compressed, Effect
from voicedetect.audio.store import AudioStore
from voicedetect.backend.detector import TorchDetector
from voicedetect.backend.network import Network
from voicedetect.components import Spec
from voicedetect.errors import require, some_of
from voicedetect.experiment.system import System
from voicedetect.models.base import Estimator
from voicedetect.models.networks import LinearHead
from voicedetect.progress import stage
from voicedetect.protocol.folds import Split, assign_folds, check_training_side, split_fold
from voicedetect.protocol.targets import thresholds
from voicedetect.protocol.visits import fit_task_fusion, visit_names
from voicedetect.protocol.weights import weigh
from voicedetect.results.files import answer_columns, prediction_columns
from voicedetect.runtime.model import TaskModel
from voicedetect.storage.cache import Cache
from voicedetect.training.datamodule import VoiceDataModule
from voicedetect.training.features import ExampleMemory, Extractor
from voicedetect.training.module import DetectorModule, Fit
from voicedetect.training.trainer import FitLog, Setup, run_fit, run_test
from voicedetect.version import VERSION

INNER_FOLDS = 3
_LIBRARIES = ("torch", "torchaudio", "pytorch-lightning", "kymatio", "scikit-learn", "av", "soxr")


@dataclass
class Fitted:
    """A detector, and what is recorded of its fit."""

    detector: TorchDetector
    curve: pd.DataFrame  # a network's losses
    outcome: dict[str, Any]
    environment: dict[str, Any]
    cautions: list[str] = field(default_factory=list)
    choices: dict[str, Any] = field(default_factory=dict)  # what out-of-fold scores decided
    out_of_fold: pd.DataFrame | None = None


@dataclass(frozen=True)
class Fitter:
    """Fits and scores with Lightning. Nothing that it holds changes a result."""

    new_setup: Callable[[], Setup]  # with callbacks that have seen no other fit
    cache: Cache
    memory: ExampleMemory = field(default_factory=ExampleMemory)

    def fit(
        self, system: System, table: pd.DataFrame, fold: int | str, setup: Setup | None = None
    ) -> Fitted:
        """Fits a model for each task, on the rows of `table` that are not in `fold`."""
        check_training_side(table, system.study.target, fold)
        training = table[table["fold"] != fold]
        target, fits = system.study.target.for_training(training), dict[str, Fitted]()
        for task, rows in (by_task := training.groupby("task")):
            seed_everything(system.seed, verbose=False)
            with stage(f"task {len(fits) + 1} of {by_task.ngroups}" if by_task.ngroups > 1 else ""):
                used = setup if setup and not fits else self.new_setup()
                fits[task] = self._fit_task(
                    system, system.new_model(target, task), rows, fold, used
                )
        first, *others = fits.values()
        if not others:
            return first
        return Fitted(
            TorchDetector([fit.detector.models[task] for task, fit in fits.items()]).eval(),
            pd.concat([fit.curve.assign(task=task) for task, fit in fits.items()]),
            {"tasks": {task: fit.outcome for task, fit in fits.items()}},
            first.environment,
            list(dict.fromkeys(caution for fit in fits.values() for caution in fit.cautions)),
        )

    def fit_rules(self, fitted: Fitted, system: System, training: pd.DataFrame) -> None:
        """Sets any thresholds, intervals and weights of tasks, from out-of-fold scores."""
        detector, aim = fitted.detector, system.recipe.aim
        target, models = detector.target, detector.models
        if not (aim or target.always_needs_rule or len(models) > 1):
            return
        if (scored := fitted.out_of_fold) is None:
            scored = fitted.out_of_fold = self.out_of_fold(system, training)
        if aim:
            scored = thresholds.on_scale_of(self.score(detector, training), scored)
        for task, rows in scored.groupby("task"):
            rule = models[task].rule = target.fit_rule(rows, aim)
            if aim and (said := thresholds.caution(rows, rule, aim)) not in [*fitted.cautions, ""]:
                fitted.cautions.append(said)
        fusion = detector.task_fusion = fit_task_fusion(scored, target, aim)
        rules = {task: model.rule for task, model in models.items()}
        shown = rules if len(models) > 1 else rule
        if aim:
            fitted.choices["operating_point"] = {"aim": aim, **shown, "visits": fusion["rules"]}
        elif rule:
            fitted.choices["interval"] = shown
        if len(models) > 1:
            fitted.choices["task_weights"] = fusion["weights"]

    def test(
        self, detector: TorchDetector, table: pd.DataFrame, setup: Setup, mp3_kbps: int | None
    ) -> pd.DataFrame:
        """Scores everything. `status` and `code` say what `predict` would refuse."""
        effect, stats = Compressed(mp3_kbps) if mp3_kbps else None, table["stats"]
        if effect:
            stats = AudioStore(self.cache).stats_under(effect, table["path"], table["digest"])
        pairs = zip(table["task"], stats, strict=True)
        refusals = [detector.models[task].refusal(one) or ("ok", "ok") for task, one in pairs]
        scored = self.score(detector, table, setup, effect).assign(visit=visit_names(table))
        scored["code"], scored["status"] = zip(*refusals, strict=True)
        return scored[prediction_columns(detector.target)]

    def score(
        self,
        detector: TorchDetector,
        table: pd.DataFrame,
        setup: Setup | None = None,
        effect: Effect | None = None,
    ) -> pd.DataFrame:
        """Returns the table with `score`, `prediction` and the target's details."""
        setup, parts = setup or self.new_setup(), list[pd.DataFrame]()
        for task, rows in (by_task := table.groupby("task")):
            extractor = self._extractor(detector.models[task], setup, revisits=False)
            # By number, as a logger must not learn the user's text.
            number = f"_{len(parts)}" if by_task.ngroups > 1 else ""
            module = DetectorModule().attach(
                extractor, f"{effect.key if effect else 'test'}{number}/"
            )
            data = VoiceDataModule(Split(rows[:0], rows[:0], rows), extractor, test_effect=effect)
            answers = [
                {"score": score, "prediction": prediction, **details}
                for score, prediction, details in run_test(module.eval(), data, setup)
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
        columns = [*answer_columns(system.study.target), "date", "task", "visit"]
        for fold, held_out in dealt.groupby("fold"):
            with stage(f"inner fold {fold + 1} of {INNER_FOLDS}"):
                setup = self.new_setup()
                detector = self.fit(system, dealt, fold, setup).detector
                scored = self.score(detector, held_out, setup)[columns]
                if system.recipe.aim:
                    trained = self.score(detector, dealt[dealt["fold"] != fold], setup)
                    scored = scored.assign(z_score=thresholds.z_scores(scored, trained))
            parts.append(scored)
        return pd.concat(parts).loc[table.index]

    def _fit_task(
        self, system: System, model: TaskModel, table: pd.DataFrame, fold: int | str, setup: Setup
    ) -> Fitted:
        started, recipe = time.perf_counter(), system.recipe
        weighing = weigh(table, model.target, recipe.weighting)
        table = table.assign(weight=weighing.weights, levelled_age=weighing.levelled_ages)

        def run(how: Spec, model: TaskModel) -> FitLog:
            fit: Fit = how.build(Fit)
            extractor = self._extractor(model, setup, revisits=bool(fit.batch_size))
            fit.attach(extractor).seed = system.seed
            split = split_fold(table, fold, fit.validation_share, recipe.split_seed or 0)
            batches = fit.batch_size, fit.crop_s, recipe.augmentation
            log = run_fit(fit, VoiceDataModule(split, extractor, *batches, seed=system.seed), setup)
            require(
                all(value.isfinite().all() for value in model.network.parameters()),
                f"Training {system.name} diverged. Lower model.fit.learning_rate.",
            )
            return log

        tuning = [run(recipe.finetune, _with_gradient(model))] if recipe.finetune else []
        log = run(recipe.fit, model)
        outcome: dict[str, Any] = {"finetune": tuning[0].outcome} if tuning else {}
        outcome |= {**log.outcome, "seconds": round(time.perf_counter() - started, 2)}
        cautions = [outcome.pop("caution")] if "caution" in outcome else []
        if why := weighing.obstacle:
            cautions.append(f"the fit was not weighted for age and sex, as {why}")
        curve = pd.concat([step.curve for step in (*tuning, log)])
        machine = environment(log.device, log.processes)
        return Fitted(TorchDetector([model]).eval(), curve, outcome, machine, cautions)

    def _extractor(self, model: TaskModel, setup: Setup, revisits: bool) -> Extractor:
        # Frames and segments are as large as the features, so not worth holding for one use.
        memory = self.memory if revisits or not model.network.view.votes else None
        return Extractor(model, self.cache, setup.device_type, memory)


def _with_gradient(model: TaskModel) -> TaskModel:
    """The model itself, or its front end under a linear head in place of an estimator."""
    network = model.network
    if not isinstance(network.classifier, Estimator):
        return model
    head = LinearHead(network.classifier.shape, model.target.outputs)
    low_cut_hz = model.preparation.low_cut_hz
    return replace(model, network=Network(network.frontend, network.view, head, low_cut_hz))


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
