"""Runs Lightning's Trainer: a fit on any number of devices, or a test on one."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import active_children
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping, ProgressBar
from pytorch_lightning.loggers import CSVLogger, Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from voicedetect.backend.devices import choose_device
from voicedetect.errors import UserError, require
from voicedetect.protocol.targets.base import Decision
from voicedetect.training.callbacks import (
    AVERAGING,
    DestroyProcessGroup,
    Hush,
    Progress,
    ignore_expected_warnings,
)
from voicedetect.training.datamodule import VoiceDataModule
from voicedetect.training.module import DetectorModule, Fit

# Spawned for each fit. Plain `ddp` would start the whole command again, sweep and all.
_SPAWNED = "ddp_spawn_find_unused_parameters_true"


@dataclass(frozen=True)
class Setup:
    """The Trainer's keyword arguments, and the user's callbacks and loggers."""

    settings: dict[str, Any]
    callbacks: Sequence[Callback] = ()
    loggers: Sequence[Logger] = ()

    @property
    def device_type(self) -> str:
        return choose_device(self.settings.get("accelerator", "auto"))

    def trainer(self, callbacks: Sequence[Callback], **decided: Any) -> Trainer:
        settings = {"enable_progress_bar": False, "enable_model_summary": False, **self.settings}
        settings["enable_progress_bar"] |= any(isinstance(c, ProgressBar) for c in callbacks)
        plugins = settings.get("plugins") or []
        fixed = {
            "accelerator": self.device_type,
            "callbacks": [*callbacks, *[Progress()] * (not settings["enable_progress_bar"])],
            "enable_checkpointing": any(isinstance(c, Checkpoint) for c in callbacks),
            # Or Lightning would take a surrounding Slurm job's tasks for its own processes.
            "plugins": [
                *(plugins if isinstance(plugins, list) else [plugins]),
                LightningEnvironment(),
            ],
            "use_distributed_sampler": False,
            "num_sanity_val_steps": 0,
            "inference_mode": False,  # examples are kept, and may be trained on later
        }
        try:
            return Trainer(**{**settings, "logger": list(self.loggers), **fixed, **decided})
        except (MisconfigurationException, ValueError, TypeError, AssertionError) as error:
            raise UserError(f"Lightning refuses the trainer settings: {error}") from error

    def one_device(self) -> dict[str, Any]:
        devices = self.settings.get("devices", 1)
        return {"devices": devices[:1] if isinstance(devices, list) else 1, "strategy": "auto"}


@dataclass(frozen=True)
class FitLog:
    """How a fit went, and where it ran."""

    curve: pd.DataFrame  # a row per epoch, or per evaluation of L-BFGS
    outcome: dict[str, Any]
    device: torch.device
    processes: int


def run_fit(fit: Fit, data: VoiceDataModule, setup: Setup) -> FitLog:
    """Fits the network that `fit` is attached to, in place, under a Lightning Trainer."""
    decided = fit.trainer_settings() | ({} if fit.uses_gradients else setup.one_device())
    decided["reload_dataloaders_every_n_epochs"] = int(bool(data.augmentation or data.crop_s))
    callbacks = [c for c in setup.callbacks if takes_part(c, fit)]
    with tempfile.TemporaryDirectory() as folder, _quiet():
        decided["logger"] = [CSVLogger(folder, name="", version=""), *setup.loggers]
        trainer = setup.trainer(callbacks, **decided)
        if trainer.num_devices > 1:
            if setup.settings.get("strategy", "auto") in ("auto", "ddp"):
                decided["strategy"] = _SPAWNED
            trainer = setup.trainer([*callbacks, Hush(), DestroyProcessGroup()], **decided)
        if any(isinstance(c, Checkpoint) for c in callbacks):
            _keep_checkpoints(callbacks, trainer.default_root_dir)
        fit.train()
        with _as_user_errors():
            trainer.fit(fit, datamodule=data)
        curve = _curve(Path(folder, "metrics.csv"))
    require(
        "train_loss" in curve or not fit.uses_gradients or trainer.fast_dev_run,  # type: ignore[attr-defined]
        "The trainer settings let the network take no step. Lift their limits.",
    )
    device = trainer.strategy.root_device
    return FitLog(curve, fit.outcome(curve, device), device, trainer.num_devices)


def run_test(module: DetectorModule, data: VoiceDataModule, setup: Setup) -> list[Decision]:
    """Every test recording once, in the table's order, whatever limits training had."""
    kept = ("accelerator", "deterministic", "enable_progress_bar", "profiler")
    plain = Setup({k: v for k, v in setup.settings.items() if k in kept}, loggers=setup.loggers)
    with _quiet(), _as_user_errors():
        plain.trainer(
            [c for c in setup.callbacks if not isinstance(c, AVERAGING)], **setup.one_device()
        ).test(module, data, verbose=False)
    return [module.decisions[row] for row in range(len(data.split.test))]


def check_setup(setup: Setup) -> None:
    """The job may run on another node, so this one's devices are not judged here."""
    here = Setup(setup.settings | {"accelerator": "cpu", "precision": "32-true"})
    with _quiet():
        here.trainer(setup.callbacks, devices=1, strategy="auto")


def takes_part(callback: Callback, fit: Fit) -> bool:
    """A fit of a single epoch gives some callbacks nothing to watch or to average."""
    watches = isinstance(callback, EarlyStopping | Checkpoint) and getattr(
        callback, "monitor", None
    )
    return bool(fit.batch_size) or not (watches or isinstance(callback, AVERAGING))


def _keep_checkpoints(callbacks: Sequence[Callback], root: str) -> None:
    """By default they would go to the CSV logger's folder, which is removed."""
    for callback in callbacks:
        if isinstance(callback, Checkpoint) and getattr(callback, "dirpath", "") is None:
            callback.dirpath = str(Path(root, "checkpoints"))  # type: ignore[attr-defined]


def _curve(file: Path) -> pd.DataFrame:
    if not file.exists():
        return pd.DataFrame()
    # Lightning writes training and validation in rows of their own, and counts epochs from 0.
    curve = pd.read_csv(file).groupby("step").first().reset_index(drop=True)
    if "epoch" in curve:
        curve["epoch"] = (curve["epoch"] + 1).astype("Int64")
    first = [
        name for name in ("epoch", "evaluation", "train_loss", "validation_loss") if name in curve
    ]
    return curve[[*first, *curve.columns.drop(first)]]


@contextmanager
def _as_user_errors() -> Iterator[None]:
    on_interrupt, children = signal.getsignal(signal.SIGINT), set(active_children())
    try:
        yield
    except SIGTERMException as error:
        raise SystemExit(143) from error  # Lightning's own exit would report success
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        # On Ctrl-C, Lightning exits with 1, ignores any later one, and leaves its processes.
        for child in set(active_children()) - children:
            child.kill()
        signal.signal(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from None
    except MisconfigurationException as error:
        raise UserError(f"Lightning refuses the trainer settings: {error}") from error
    except RuntimeError as error:
        if not str(error).startswith("Early stopping conditioned on metric"):
            raise
        raise UserError(str(error)) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Lightning would describe the hardware anew for each of a sweep's hundreds of Trainers."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    deterministic = torch.are_deterministic_algorithms_enabled()
    try:
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            ignore_expected_warnings()
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if torch.are_deterministic_algorithms_enabled() != deterministic:
            torch.use_deterministic_algorithms(deterministic)
