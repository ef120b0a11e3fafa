"""One fold of one system: fit, test, and write the results whole or not at all."""

import gc
import logging
import traceback
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock
from pytorch_lightning.loggers import Logger

from voicedetect.clinical.reference import reference_ranges
from voicedetect.detector import Detector, private
from voicedetect.detector.checkpoint import is_whole, read_checkpoint, write_checkpoint
from voicedetect.errors import UserError, is_out_of_memory, require
from voicedetect.experiment.cards import of_one_fold, with_figures
from voicedetect.experiment.dashboard import run_config
from voicedetect.experiment.deciding import describe_decisions, fit_decisions, needs_out_of_fold
from voicedetect.experiment.fitting import Fitted, Runner
from voicedetect.experiment.request import Config
from voicedetect.experiment.system import System
from voicedetect.experiment.trainer_options import TrainerOptions
from voicedetect.experiment.tuning import choose
from voicedetect.experiment.withstanding import set_limits
from voicedetect.parts.stored import flatten
from voicedetect.protocol.overlap import audio_digests, speaker_digests
from voicedetect.protocol.study import Protocol, Study, counts
from voicedetect.protocol.targets.thresholds import on_scale_of
from voicedetect.results import files as results
from voicedetect.results.controls import control_predictions
from voicedetect.results.names import readable_name
from voicedetect.results.numbers import spoken, with_unit
from voicedetect.results.tested import tested_tables
from voicedetect.storage.atomic import atomic_folder
from voicedetect.storage.cache import Cache
from voicedetect.storage.owned import is_ours
from voicedetect.storage.spreadsheet import read_csv, write_csv
from voicedetect.training.feature_cache import ExampleMemory
from voicedetect.training.trainer import Setup

log = logging.getLogger(__name__)

# What a fit adds to the record of each of its tests.
_CHOICES = ("tuned", "tuning", "operating_point", "interval", "task_weights", "cautions")


@dataclass(frozen=True)
class Shared:
    cache: Cache
    memory: ExampleMemory
    controls: dict[tuple[Study, int], pd.DataFrame]  # the same for every system of a study


@dataclass(frozen=True)
class Job:
    system: System
    fold: int | str
    out: Path
    options: TrainerOptions
    shared: Shared
    protocol: Protocol
    mp3_rates: tuple[int, ...]
    objective: str | None  # the metric to report from training speakers
    chosen: tuple[str, ...]  # the keys that the user set, for the system's readable name
    config: Config = field(repr=False)  # only to be stored
    keeps_reference: bool | None = False  # None if it is wanted, but Praat is not installed
    gpu: int | None = None  # which one, when jobs share a node

    def __str__(self) -> str:
        return f"{readable_name(self._description())}, fold {self.fold}"

    def folder(self, mp3_kbps: int | None = None) -> Path:
        return self.out / self.result_name(mp3_kbps) / f"fold{self.fold}"

    def result_name(self, mp3_kbps: int | None) -> str:
        return f"{self.system.name}-mp3_{mp3_kbps}" if mp3_kbps else self.system.name

    @property
    def tests(self) -> list[int | None]:
        """None for the audio as it is, and each MP3 rate."""
        return [None] if self.fold == "all" else [None, *self.mp3_rates]

    def pending(self) -> list[int | None]:
        return [rate for rate in self.tests if not _is_whole(self.folder(rate))]

    def is_finished(self) -> bool:
        has_objective = not self.objective or is_ours(self._inner_file())
        return not self.pending() and has_objective and not self._outdated_reference()

    def run(self) -> bool:
        """Does what is still to do, and says whether there was anything."""
        lock = FileLock(self.folder().with_name(f".fold{self.fold}.lock"))
        with lock, self._minding_memory():
            if self.is_finished():
                return False
            inner = None
            if pending := self.pending():
                with self._loggers() as loggers:
                    setup = self._setup(loggers)
                    fitted = self.fit(setup) if None in pending else self._stored_fit()
                    for rate in pending:
                        self._test_and_write(fitted, rate, setup)
                inner = fitted.out_of_fold
            elif content := self._outdated_reference():
                for model in [content, *content["others"]]:
                    model["reference"] = self._reference(model["task"])
                write_checkpoint(self.folder() / "model.ckpt", content)
            if self.objective and (inner is not None or not is_ours(self._inner_file())):
                self._inner_file().unlink(missing_ok=True)
                inner = self._out_of_fold() if inner is None else inner
                write_csv(inner.drop(columns="z_score", errors="ignore"), self._inner_file())
        self.shared.cache.prune()
        return True

    def fit(self, setup: Setup) -> Fitted:
        runner, seen, aim = self._runner(), self._seen(), self.system.recipe.aim.settings
        choice = choose(runner, self.system, seen)
        fitted = runner.fit(choice.system, self.system.study.table, self.fold, setup)
        detector, inner = fitted.detector, choice.out_of_fold
        if needs_out_of_fold(detector, aim):
            inner = runner.out_of_fold(choice.system, seen) if inner is None else inner
            trained = runner.score(detector, seen, runner.new_setup()) if aim else None
            scored = inner if trained is None else on_scale_of(trained, inner)
            cautions = fit_decisions(detector, scored, aim)
            fitted = replace(fitted, cautions=(*fitted.cautions, *cautions))
        audio = detector.training_audio = audio_digests(seen, self.system.study.corpus.identity)
        detector.training_speakers = speaker_digests(seen, audio["salt"])
        limits = {}
        for task, model in detector.by_task().items():
            own = seen[seen["task"] == task]
            limits[task] = set_limits(model, runner, choice.system, own)
            model.reference = self._reference(task)
        choices = choice.record | describe_decisions(detector, aim)
        if fitted.cautions:
            choices["cautions"] = list(fitted.cautions)
            log.warning("%s: %s.", self, "; ".join(fitted.cautions))
        detector.card = {
            **self._description(),
            "trained_on": counts(seen, detector.target),
            "bandwidth_hz": detector.preparation.bandwidth_hz,
            **({"tasks": limits} if detector.others else limits[detector.task]),
            **choices,
            "environment": fitted.environment,
            "cross_validated": None,
        }
        return replace(fitted, choices=choices, out_of_fold=inner)

    def training_score(self) -> float:
        """The objective, cross-validated among this fold's training speakers alone."""
        target = self.system.study.target
        inner = read_csv(self._inner_file(), results.number_columns(target))
        score = target.measure(inner)[str(self.objective)]
        require(
            score is not None, f"{self.objective} is undefined for {self}. Set another objective."
        )
        return float(score or 0)

    def outcome(self) -> str:
        if self.fold == "all":
            return f"final detector in {self.folder() / 'model.ckpt'}"
        record, metric = results.read_record(self.folder()), self.system.study.target.shown[0]
        tuned = [f", {key} = {value}" for key, value in record.get("tuned", {}).items()]
        return f"{spoken(metric)} {with_unit(record[metric], metric)}{''.join(tuned)}"

    def _out_of_fold(self) -> pd.DataFrame:
        runner, seen = self._runner(), self._seen()
        tuned = choose(runner, self.system, seen).out_of_fold
        return runner.out_of_fold(self.system, seen) if tuned is None else tuned

    def _stored_fit(self) -> Fitted:
        record, detector = (
            results.read_record(self.folder()),
            Detector.load(self.folder() / "model.ckpt"),
        )
        choices = {key: record[key] for key in _CHOICES if key in record}
        return Fitted(detector, pd.DataFrame(), record["fit"], record["environment"], (), choices)

    def _reference(self, task: str) -> dict[str, Any]:
        if not (self.keeps_reference and self.fold == "all"):
            return {}
        own = self._seen()[lambda table: table["task"] == task]
        groups = self.system.study.target.groups(own["label"])
        return reference_ranges(own, groups, self.shared.cache)

    def _outdated_reference(self) -> dict[str, Any] | None:
        """A finished checkpoint's content, if `reference_ranges` has been changed since."""
        if self.fold != "all" or self.keeps_reference is None:
            return None
        content = read_checkpoint(self.folder() / "model.ckpt")
        return content if bool(content["reference"]) != self.keeps_reference else None

    def _test_and_write(self, fitted: Fitted, mp3_kbps: int | None, setup: Setup) -> None:
        study = self.system.study
        record = self._description() | {"system": self.result_name(mp3_kbps), "mp3_kbps": mp3_kbps}
        record |= {"fit": fitted.outcome, "environment": fitted.environment}
        record |= fitted.choices
        tables: dict[str, pd.DataFrame] = {}
        if isinstance(self.fold, int):
            tested = study.table[study.table["fold"] == self.fold]
            predictions = self._runner().test(fitted.detector, tested, setup, mp3_kbps)
            if (key := (study, self.fold)) not in self.shared.controls:
                self.shared.controls[key] = control_predictions(
                    study.table, study.target, [self.fold]
                )
            joining = fitted.detector.joining if study.has_visits else None
            tables, metrics = tested_tables(
                predictions, self.shared.controls[key], fitted.detector.target, joining
            )
            record |= metrics
            if not mp3_kbps:
                figures = of_one_fold(tables, metrics, study.target)
                fitted.detector.card = with_figures(fitted.detector.card, "tested", figures)
        config = {**self.config, "fold": self.fold, "mp3_kbps": mp3_kbps}
        _set_aside(self.folder(mp3_kbps))
        with atomic_folder(self.folder(mp3_kbps)) as folder:
            fitted.detector.save(folder / "model.ckpt")
            if len(fitted.curve) and not mp3_kbps:
                fitted.curve.to_csv(folder / "training.csv", index=False)
            results.write_result(folder, record, config, tables)

    def _description(self) -> dict[str, Any]:
        recipe = self.system.recipe
        settings = recipe.settings()
        return {
            "system": self.system.name,
            "kind": self.system.kind,
            "feature": recipe.feature,
            "model": recipe.model,
            "fold": self.fold,
            "study": self.system.study.account(),
            "protocol": asdict(self.protocol),
            "settings": settings,
            "chosen": [key for key in flatten(settings) if key in self.chosen],
        }

    @contextmanager
    def _minding_memory(self) -> Iterator[None]:
        """Running out of it fails this fold alone, and leaves the memory to the others."""
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            traceback.clear_frames(error.__traceback__)  # they hold the tensors
            self.shared.memory.clear()
            gc.collect()
            torch.cuda.empty_cache()
            raise UserError(
                "There was not enough memory. Run the command again to resume, with fewer jobs at "
                "once (hydra.launcher.n_jobs), or smaller batches if model.fit has any."
            ) from error

    @contextmanager
    def _loggers(self) -> Iterator[list[Logger]]:
        if not (wandb := self.options.wandb):
            yield self.options.own_loggers()
            return
        description = self._description()
        identity = {"name": str(self), "group": readable_name(description), "job_type": "fold"}
        config = run_config(description) | {"fold": self.fold}
        with wandb.run(self.out, None, **identity, config=config) as logger:
            yield [logger]

    def _setup(self, loggers: Sequence[Logger] = ()) -> Setup:
        placed: dict[str, Any] = {} if self.gpu is None else {"devices": [self.gpu]}
        if "default_root_dir" not in self.options.settings:  # for whatever a callback saves
            placed["default_root_dir"] = self.folder().with_name(f"lightning-fold{self.fold}")
        return self.options.setup(loggers, **placed)

    def _runner(self) -> Runner:
        return Runner(self._setup, self.shared.cache, self.shared.memory)

    def _seen(self) -> pd.DataFrame:
        table = self.system.study.table
        return table[table["fold"] != self.fold]

    def _inner_file(self) -> Path:
        return self.folder() / "inner.csv"


def _is_whole(folder: Path) -> bool:
    file = folder / "model.ckpt"
    return results.has_whole_tables(folder) and is_whole(file) and not private.is_damaged(file)


def _set_aside(folder: Path) -> None:
    """What looks like damage may be someone's edits."""
    if folder.exists():
        kept = folder.rename(folder.with_name(f"damaged-{folder.name}-{uuid.uuid4().hex[:4]}"))
        log.warning(
            "%s was changed or damaged. It has been run again, and kept as %s.", folder, kept.name
        )
