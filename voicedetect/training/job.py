"""One fold of one system: fit, test, and write the results whole or not at all."""

import time
from dataclasses import dataclass
from typing import Any

import pandas as pd
from filelock import FileLock
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from voicedetect.analysis.controls import control_predictions
from voicedetect.analysis.metrics import fold_metrics
from voicedetect.analysis.results import is_finished, read_record, write_result
from voicedetect.atomic import atomic_folder
from voicedetect.detector import Detector
from voicedetect.errors import UserError, require
from voicedetect.protocol.overlap import training_digests
from voicedetect.training.datamodule import VoiceDataModule
from voicedetect.training.extraction import Extractor
from voicedetect.training.fit import Record
from voicedetect.training.sample import counts
from voicedetect.training.scoring import environment, score_table
from voicedetect.training.system import System
from voicedetect.training.tracking import track
from voicedetect.training.trainer import new_trainer


@dataclass(frozen=True)
class Job:
    system: System
    fold: int | str
    gpu: int | None = None  # which one, when jobs share a node

    def __str__(self) -> str:
        return f"{self.system.name} fold {self.fold}"

    def pending(self) -> list[int | None]:
        """The tests still to run: None for the audio as it is, and each MP3 rate."""
        rates = [None] if self.fold == "all" else [None, *self.system.mp3_rates]
        return [rate for rate in rates if not is_finished(self.system.folder(self.fold, rate))]

    def lock(self) -> FileLock:
        folder = self.system.folder(self.fold)
        return FileLock(folder.with_name(f".{folder.name}.lock"))

    def run(self, pending: list[int | None]) -> None:
        """The caller holds the lock."""
        system = self.system
        with track(system.config, self._description()) as tracker:
            if None in pending:
                curve: list[dict[str, float]] = []

                def record(point: dict[str, float]) -> None:
                    curve.append(point)
                    tracker.curve(point)

                detector, facts = self.fit(record)
            else:
                device = self._trainer(system.new_fit().trainer_settings()).strategy.root_device
                detector = Detector.load(system.folder(self.fold) / "model.ckpt", device)
                earlier = read_record(system.folder(self.fold))
                curve, facts = [], {key: earlier[key] for key in ("fit", "environment")}
            for rate in pending:
                tracker.result(*self._test_and_write(detector, rate, facts, curve))

    def fit(self, record: Record = lambda point: None) -> tuple[Detector, dict[str, Any]]:
        """Under DDP, every process calls this."""
        system, started = self.system, time.perf_counter()
        seed_everything(system.seed, verbose=False)
        split, fit = system.split(self.fold), system.new_fit()
        fresh_copies = int(bool(system.augmentation and fit.batch_size))
        trainer = self._trainer(
            {**fit.trainer_settings(), "reload_dataloaders_every_n_epochs": fresh_copies}
        )
        device = trainer.strategy.root_device
        detector = system.new_detector().to(device)
        fit.take(detector, system.seed, record)
        data = VoiceDataModule(
            split,
            detector,
            self.extractor(detector),
            fit.batch_size,
            system.augmentation,
            system.seed,
        )
        try:
            trainer.fit(fit, datamodule=data)
        except SIGTERMException as error:
            raise SystemExit(143) from error  # Lightning's own exit would report success
        except MisconfigurationException as error:
            raise UserError(f"Lightning refuses the trainer settings: {error}") from error
        require(
            trainer.fit_loop.total_batch_idx >= 0,
            f"The trainer settings let {self} take no step. Lift their limits.",
        )
        require(
            all(value.isfinite().all() for value in detector.classifier.parameters()),
            f"Training {self} diverged. Lower model.fit.learning_rate.",
        )
        seen = pd.concat([split.train, split.validation])
        detector.training_digests = training_digests(seen, system.sample.corpus.identity)
        machine = environment(device, trainer.world_size)
        detector.card = {
            **self._description(),
            "trained_on": counts(seen),
            "bandwidth_hz": system.preparation.bandwidth_hz,
            "environment": machine,
            "cross_validated": None,
        }
        outcome = {**fit.outcome, "seconds": round(time.perf_counter() - started, 2)}
        return detector.to(device), {"fit": outcome, "environment": machine}

    def _test_and_write(
        self,
        detector: Detector,
        mp3_kbps: int | None,
        facts: dict[str, Any],
        curve: list[dict[str, float]],
    ) -> tuple[dict[str, Any], pd.DataFrame | None]:
        system, table = self.system, self.system.sample.study.table
        record = {**self._description(), "system": system.result_name(mp3_kbps), **facts}
        record["mp3_kbps"] = mp3_kbps
        predictions = controls = None
        if self.fold != "all":
            tested = table[table["fold"] == self.fold]
            predictions = score_table(detector, self.extractor(detector), tested, mp3_kbps)
            controls = control_predictions(table, [int(self.fold)])
            record |= fold_metrics(predictions, controls)
        config = {**system.config, "fold": self.fold, "mp3_kbps": mp3_kbps}
        with atomic_folder(system.folder(self.fold, mp3_kbps)) as folder:
            detector.save(folder / "model.ckpt")
            if curve and not mp3_kbps:
                pd.DataFrame(curve).to_csv(folder / "training.csv", index=False)
            write_result(folder, record, config, predictions, controls)
        return record, predictions

    def _description(self) -> dict[str, Any]:
        system = self.system
        return {
            "system": system.name,
            "feature": system.feature,
            "model": system.model,
            "fold": self.fold,
            "study": system.sample.account(),
            "settings": system.settings,
        }

    def _trainer(self, decided: dict[str, Any]) -> Trainer:
        placed = {} if self.gpu is None else {"devices": [self.gpu]}
        return new_trainer({**self.system.config["trainer"], **decided, **placed})

    def extractor(self, detector: Detector) -> Extractor:
        return Extractor(
            detector.frontend, detector.preparation, self.system.cache, detector.device
        )
