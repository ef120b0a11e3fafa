"""One fold of one system: fit, test, and write the results whole or not at all."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock
from pytorch_lightning.loggers import Logger

from voicedetect.detector import Detector, private
from voicedetect.detector.checkpoint import is_whole
from voicedetect.detector.checks import Limits
from voicedetect.errors import require
from voicedetect.experiment.dashboard import run_config
from voicedetect.experiment.fitting import Fitted, Runner
from voicedetect.experiment.request import Config
from voicedetect.experiment.system import System
from voicedetect.experiment.trainer_options import TrainerOptions
from voicedetect.experiment.withstanding import try_degradations
from voicedetect.parts.stored import flatten
from voicedetect.protocol.overlap import audio_digests, speaker_digests
from voicedetect.protocol.study import Protocol, Study, counts
from voicedetect.results import files as results
from voicedetect.results.controls import control_predictions, fold_metrics
from voicedetect.results.names import readable_name
from voicedetect.results.wording import figure
from voicedetect.storage.atomic import atomic_folder
from voicedetect.storage.cache import Cache
from voicedetect.storage.owned import is_ours
from voicedetect.storage.spreadsheet import read_csv, write_csv
from voicedetect.training.feature_cache import ExampleMemory
from voicedetect.training.trainer import Setup

log = logging.getLogger(__name__)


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
        return not self.pending() and (not self.objective or is_ours(self._inner_file()))

    def run(self) -> bool:
        """Does what is still to do, and says whether there was anything."""
        with FileLock(self.folder().with_name(f".fold{self.fold}.lock")):
            if self.is_finished():
                return False
            if pending := self.pending():
                with self._loggers() as loggers:
                    setup = self._setup(loggers)
                    fitted = self.fit(setup) if None in pending else self._stored_fit()
                    for rate in pending:
                        self._test_and_write(fitted, rate, setup)
            if self.objective:
                self._inner_file().unlink(missing_ok=True)
                write_csv(self._runner().out_of_fold(self.system, self._seen()), self._inner_file())
        self.shared.cache.prune()
        return True

    def fit(self, setup: Setup) -> Fitted:
        study, recipe, seen = self.system.study, self.system.recipe, self._seen()
        fitted = self._runner().fit(self.system, study.table, self.fold, setup)
        audio = fitted.detector.training_audio = audio_digests(seen, study.corpus.identity)
        fitted.detector.training_speakers = speaker_digests(seen, audio["salt"])
        trials = (
            try_degradations(self._runner(), self.system, seen) if recipe.try_degradations else []
        )
        withstood = [trial.copies for trial in trials if trial.copies]
        fitted.detector.limits = Limits.around(
            seen["facts"].tolist(),
            seen["speaker"].nunique(),
            recipe.preparation.bandwidth_hz,
            withstood,
        )
        fitted.detector.card = {
            **self._description(),
            "trained_on": counts(seen, study.target),
            "bandwidth_hz": recipe.preparation.bandwidth_hz,
            "limits": fitted.detector.limits.plain(),
            "decisions_changed_by": {
                trial.degradation: round(trial.changed, 3) for trial in trials
            },
            "withstands": [trial.degradation for trial in trials if trial.copies],
            "environment": fitted.environment,
            "cross_validated": None,
        }
        return fitted

    def training_score(self) -> float:
        """The objective, cross-validated among this fold's training speakers alone."""
        inner = read_csv(self._inner_file(), ["score"])
        score = self.system.study.target.measure(inner)[str(self.objective)]
        require(
            score is not None, f"{self.objective} is undefined for {self}. Set another objective."
        )
        return float(score or 0)

    def outcome(self) -> str:
        if self.fold == "all":
            return f"final detector in {self.folder() / 'model.ckpt'}"
        return f"accuracy {figure(results.read_record(self.folder())['accuracy'])}%"

    def _stored_fit(self) -> Fitted:
        record, detector = (
            results.read_record(self.folder()),
            Detector.load(self.folder() / "model.ckpt"),
        )
        return Fitted(detector, pd.DataFrame(), record["fit"], record["environment"])

    def _test_and_write(self, fitted: Fitted, mp3_kbps: int | None, setup: Setup) -> None:
        study = self.system.study
        record = self._description() | {"system": self.result_name(mp3_kbps), "mp3_kbps": mp3_kbps}
        record |= {"fit": fitted.outcome, "environment": fitted.environment}
        predictions = controls = None
        if isinstance(self.fold, int):
            tested = study.table[study.table["fold"] == self.fold]
            predictions = self._runner().test(fitted.detector, tested, setup, mp3_kbps)
            if (key := (study, self.fold)) not in self.shared.controls:
                self.shared.controls[key] = control_predictions(
                    study.table, study.target, [self.fold]
                )
            controls = self.shared.controls[key]
            record |= fold_metrics(predictions, controls, study.target)
        config = {**self.config, "fold": self.fold, "mp3_kbps": mp3_kbps}
        _set_aside(self.folder(mp3_kbps))
        with atomic_folder(self.folder(mp3_kbps)) as folder:
            fitted.detector.save(folder / "model.ckpt")
            if len(fitted.curve) and not mp3_kbps:
                fitted.curve.to_csv(folder / "training.csv", index=False)
            results.write_result(folder, record, config, predictions, controls)

    def _description(self) -> dict[str, Any]:
        recipe = self.system.recipe
        settings = recipe.settings()
        return {
            "system": self.system.name,
            "feature": recipe.feature,
            "model": recipe.model,
            "fold": self.fold,
            "study": self.system.study.account(),
            "protocol": asdict(self.protocol),
            "settings": settings,
            "chosen": [key for key in flatten(settings) if key in self.chosen],
        }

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
