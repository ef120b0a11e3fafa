"""One fold of one system: fit, test, and write the results whole or not at all."""

import gc
import logging
import traceback
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock
from pytorch_lightning.loggers import Logger

from voicedetect.backend import private
from voicedetect.backend.checkpoint import is_whole, read_checkpoint, write_checkpoint
from voicedetect.clinical.reference import reference_ranges
from voicedetect.components.settings import flatten
from voicedetect.errors import UserError, is_out_of_memory, require
from voicedetect.experiment.cards import of_one_fold, with_figures
from voicedetect.experiment.config import TrainConfig
from voicedetect.experiment.dashboard import run_config
from voicedetect.experiment.fitting import Fitted, Fitter
from voicedetect.experiment.robustness import set_limits
from voicedetect.experiment.system import System
from voicedetect.experiment.trainer_options import TrainerOptions
from voicedetect.experiment.tuning import choose
from voicedetect.protocol.overlap import audio_digests, speaker_digests
from voicedetect.protocol.study import counts
from voicedetect.results import files as results
from voicedetect.results.controls import fold_controls
from voicedetect.results.names import readable_name
from voicedetect.runtime.detector import Detector
from voicedetect.storage.files import atomic_folder, is_ours
from voicedetect.storage.spreadsheet import read_csv, write_csv
from voicedetect.training.features import ExampleMemory
from voicedetect.training.trainer import Setup

log = logging.getLogger(__name__)

# What a fit adds to the record of each of its tests.
_CHOICES = ("tuned", "tuning", "operating_point", "interval", "task_weights", "cautions")


@dataclass(frozen=True)
class Job:
    """One fold of one system. `Workspace.jobs` makes them, and `run` does the work."""

    system: System
    fold: int | str
    config: TrainConfig = field(repr=False)
    out: Path
    options: TrainerOptions
    memory: ExampleMemory
    chosen: tuple[str, ...]  # the keys that the user set, for the system's readable name
    objective: str | None  # the metric to report from training speakers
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
        return [None] if self.fold == "all" else [None, *self.config.mp3_rates]

    def is_finished(self) -> bool:
        has_objective = not self.objective or is_ours(self._inner_file)
        return not self._pending() and has_objective and not self._outdated_reference()

    def run(self) -> bool:
        """Does what is still to do, and says whether there was anything."""
        with FileLock(self.folder().with_name(f".fold{self.fold}.lock")), self._minding_memory():
            if self.is_finished():
                return False
            inner = None
            if pending := self._pending():
                with self._loggers() as loggers:
                    setup = self._setup(loggers)
                    fitted = self._fit(setup) if None in pending else self._stored_fit()
                    for rate in pending:
                        self._test_and_write(fitted, rate, setup)
                inner = fitted.out_of_fold
            elif content := self._outdated_reference():
                for model in content["models"]:
                    model["reference"] = self._reference(model["task"])
                write_checkpoint(self.folder() / "model.ckpt", content)
            if self.objective and not is_ours(self._inner_file):
                self._inner_file.unlink(missing_ok=True)
                inner = self._out_of_fold() if inner is None else inner
                write_csv(inner.drop(columns="z_score", errors="ignore"), self._inner_file)
        self.config.cache.prune()
        return True

    def training_score(self) -> float:
        """The objective, cross-validated among this fold's training speakers alone."""
        target = self.system.study.target
        inner = read_csv(self._inner_file, results.number_columns(target))
        score = target.measure(inner)[str(self.objective)]
        message = f"{self.objective} is undefined for {self}. Set another objective."
        require(score is not None, message)
        return float(score or 0)

    def outcome(self) -> str:
        """Says in a few words what the finished job found."""
        if self.fold == "all":
            return f"final detector in {self.folder() / 'model.ckpt'}"
        record = results.read_record(self.folder())
        tuned = [f"{key} = {value}" for key, value in record.get("tuned", {}).items()]
        return ", ".join([self._figure(record), *tuned])

    def _figure(self, metrics: dict[str, Any]) -> str:
        target = self.system.study.target
        metric = target.metric(target.headline)
        of = f" for {target.singles[0].column}" if len(target.singles) > 1 else ""
        return f"{metric.spoken}{of} {metric.text(metrics[metric.name], '%')}"

    def _pending(self) -> list[int | None]:
        def is_done(folder: Path) -> bool:
            file = folder / "model.ckpt"
            return (
                results.has_whole_tables(folder) and is_whole(file) and not private.is_damaged(file)
            )

        return [rate for rate in self.tests if not is_done(self.folder(rate))]

    def _fit(self, setup: Setup) -> Fitted:
        fitter, study, seen = self._fitter, self.system.study, self._training
        system, out_of_fold, choices = choose(fitter, self.system, seen)
        fitted = fitter.fit(system, study.table, self.fold, setup)
        detector, fitted.out_of_fold, fitted.choices = fitted.detector, out_of_fold, choices
        fitter.fit_rules(fitted, system, seen)
        if system.recipe.try_degradations and self.fold != "all":
            # The degradations take longer than the fit, and change no score.
            scored = fitter.score(detector, study.table.drop(seen.index))
            figure = self._figure(detector.target.measure(scored))
            log.info("%s: %s. Next, its robustness is tested.", self, figure)
        audio = audio_digests(seen, study.corpus.identity)
        detector.seen_audio, detector.seen_speakers = (
            [audio],
            [speaker_digests(seen, audio["salt"])],
        )
        limits = {}
        for task, model in detector.models.items():
            limits[task] = set_limits(model, fitter, system, seen[seen["task"] == task])
            model.reference = self._reference(task)
        if fitted.cautions:
            choices["cautions"] = fitted.cautions
            log.warning("%s: %s.", self, "; ".join(fitted.cautions))
        card: Any = {
            **self._description(),
            "trained_on": counts(seen, detector.target),
            "bandwidth_hz": detector.preparation.bandwidth_hz,
            **({"tasks": limits} if len(limits) > 1 else limits[task]),
            **choices,
        }
        detector.card = card | {"environment": fitted.environment, "cross_validated": None}
        return fitted

    def _out_of_fold(self) -> pd.DataFrame:
        _, tuned, _ = choose(self._fitter, self.system, self._training)
        return self._fitter.out_of_fold(self.system, self._training) if tuned is None else tuned

    def _stored_fit(self) -> Fitted:
        record = results.read_record(self.folder())
        detector = Detector.load(self.folder() / "model.ckpt")
        choices = {key: record[key] for key in _CHOICES if key in record}
        return Fitted(detector, pd.DataFrame(), record["fit"], record["environment"], [], choices)

    def _reference(self, task: str) -> dict[str, Any]:
        if not (self.config.reference_ranges and self.fold == "all" and find_spec("parselmouth")):
            return {}
        rows = self._training[lambda table: table["task"] == task]
        groups = self.system.study.target.groups(rows["label"])
        return reference_ranges(rows, groups, self.config.cache)

    def _outdated_reference(self) -> dict[str, Any] | None:
        """A finished checkpoint's content, if `reference_ranges` has been changed since."""
        is_wanted = self.config.reference_ranges
        if self.fold != "all" or (is_wanted and not find_spec("parselmouth")):
            return None
        content = read_checkpoint(self.folder() / "model.ckpt")
        return content if bool(content["models"][0]["reference"]) != is_wanted else None

    def _test_and_write(self, fitted: Fitted, mp3_kbps: int | None, setup: Setup) -> None:
        study, detector, folder = self.system.study, fitted.detector, self.folder(mp3_kbps)
        record = self._description() | {"system": self.result_name(mp3_kbps), "mp3_kbps": mp3_kbps}
        record |= {"fit": fitted.outcome, "environment": fitted.environment, **fitted.choices}
        tables: dict[str, pd.DataFrame] = {}
        if isinstance(self.fold, int):
            tested = study.table[study.table["fold"] == self.fold]
            tables, metrics = results.tested_tables(
                self._fitter.test(detector, tested, setup, mp3_kbps),
                fold_controls(study, self.fold),
                detector.target,
                detector.task_fusion if study.has_visits else None,
            )
            record |= metrics
            if not mp3_kbps:
                figures = of_one_fold(tables, metrics, study.target)
                detector.card = with_figures(detector.card, "tested", figures)
        if folder.exists():  # what looks like damage may be someone's edits
            kept = folder.rename(folder.with_name(f"damaged-{folder.name}-{uuid.uuid4().hex[:4]}"))
            message = "%s was changed or damaged. It has been run again, and kept as %s."
            log.warning(message, folder, kept.name)
        with atomic_folder(folder) as scratch:
            detector.save(scratch / "model.ckpt")
            if len(fitted.curve) and not mp3_kbps:
                fitted.curve.to_csv(scratch / "training.csv", index=False)
            config = self.config.given | {"fold": self.fold, "mp3_kbps": mp3_kbps}
            results.write_result(scratch, record, config, tables)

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
            "protocol": asdict(self.config.protocol),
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
            self.memory.clear()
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

    @property
    def _fitter(self) -> Fitter:
        return Fitter(self._setup, self.config.cache, self.memory)

    @property
    def _training(self) -> pd.DataFrame:
        table = self.system.study.table
        return table[table["fold"] != self.fold]

    @property
    def _inner_file(self) -> Path:
        return self.folder() / "inner.csv"
