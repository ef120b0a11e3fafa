"""The `trainer`, `callbacks` and `logger` settings, and which of them change a result."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pytorch_lightning import Callback, Trainer
from pytorch_lightning import callbacks as stock
from pytorch_lightning.loggers import Logger

from voicedetect.components.code import code_digest
from voicedetect.components.registry import trust
from voicedetect.errors import UserError, require, require_count
from voicedetect.experiment.config import TrainConfig, class_paths, construct, section
from voicedetect.storage.digests import digest_of
from voicedetect.training.loggers import Wandb
from voicedetect.training.module import Fit
from voicedetect.training.trainer import Setup, check_setup, takes_part

_OURS = ("logger", "enable_checkpointing", "use_distributed_sampler")
# These change at most the rounding, which metrics.json accounts for under `environment`.
_NO_EFFECT = (
    *("accelerator", "strategy", "num_nodes", "benchmark", "deterministic", "inference_mode"),
    *("enable_progress_bar", "enable_model_summary", "enable_autolog_hparams", "profiler"),
    *("log_every_n_steps", "default_root_dir", "detect_anomaly", "num_sanity_val_steps"),
    *("limit_test_batches", "limit_predict_batches", "reload_dataloaders_every_n_epochs"),
)
_OBSERVERS = (
    *(stock.Checkpoint, stock.DeviceStatsMonitor, stock.LearningRateMonitor),
    *(stock.ModelSummary, stock.ProgressBar),
)


@dataclass(frozen=True)
class TrainerOptions:
    """The user's settings, callbacks and loggers for Lightning's Trainer, checked."""

    settings: dict[str, Any]
    callback_configs: dict[str, dict[str, Any]] = field(default_factory=dict)  # by name
    # From Python. Each fit gets these very objects; those that declare a state, as they came.
    callback_objects: tuple[tuple[Callback, dict[str, Any]], ...] = ()
    logger_config: dict[str, Any] | None = None  # a logger other than W&B
    wandb: Wandb | None = None

    @classmethod
    def read(cls, config: TrainConfig, callbacks: Sequence[Callback] = ()) -> Self:
        settings = section(config.trainer, "trainer")
        listed = _entries(settings.pop("callbacks", None)) | _entries(config.callbacks)
        given = [callbacks] if isinstance(callbacks, Callback) else list(callbacks)
        given += [entry for entry in listed.values() if not isinstance(entry, Mapping)]
        _check_callbacks(given)
        logger = section(config.logger, "logger") if config.logger else None
        own_logger = logger if logger and "_target_" in logger else None
        options = cls(
            settings,
            {name: dict(entry) for name, entry in listed.items() if isinstance(entry, Mapping)},
            tuple((c, copy.deepcopy(vars(c)) if c.state_dict() else {}) for c in given),
            own_logger,
            construct(Wandb, logger, "logger") if logger and not own_logger else None,
        )
        options._check()
        return options

    def setup(self, loggers: Sequence[Logger] = (), **placed: Any) -> Setup:
        """With callbacks that remember nothing of earlier fits, and any `placed` settings."""
        settings = _instantiated(self.settings) | placed
        callbacks = [_instantiated(entry) for entry in self.callback_configs.values()]
        _check_callbacks(callbacks)
        for callback, state in self.callback_objects:
            vars(callback).update(copy.deepcopy(state))
        return Setup(settings, callbacks + [c for c, _ in self.callback_objects], loggers)

    def own_loggers(self) -> list[Logger]:
        return [_instantiated(self.logger_config)] if self.logger_config else []

    def deciding(self, fits: Sequence[Fit]) -> dict[str, Any]:
        """What of all this changes the result of these fits."""
        defaults = {k: p.default for k, p in inspect.signature(Trainer).parameters.items()}
        defaults |= {"devices": 1, "precision": "32-true"}
        settings = {
            key: _summary(value)
            for key, value in self.settings.items()
            if key not in _NO_EFFECT and any(fit.batch_size for fit in fits)
        }
        if isinstance(devices := settings.get("devices"), list):
            settings["devices"] = len(devices)
        if str(settings.get("precision")) == "32":
            del settings["precision"]
        return {key: value for key, value in settings.items() if value != defaults[key]}

    def steering(self, fits: Sequence[Fit]) -> tuple[dict[str, Any], list[str]]:
        """The callbacks that may change these fits: their numbers to be shown, and their digests.

        Any may, unless it is known only to watch or says `changes_result = False`.
        """
        made = [
            (name, _instantiated(entry), entry) for name, entry in self.callback_configs.items()
        ]
        given = [(type(c).__name__, c, None) for c, _ in self.callback_objects]
        shown, digests = {}, []
        for name, callback, entry in made + given:
            steers = getattr(callback, "changes_result", not isinstance(callback, _OBSERVERS))
            if steers and any(fit.uses_gradients and takes_part(callback, fit) for fit in fits):
                numbers = {k: v for k, v in (entry or {}).items() if isinstance(v, int | float)}
                shown[name] = {"part": type(callback).__name__, **numbers}
                state = entry or {key: repr(value) for key, value in vars(callback).items()}
                digests.append(digest_of(state, code_digest(type(callback))))
        return shown, digests

    def _check(self) -> None:
        settings, known = self.settings, inspect.signature(Trainer).parameters
        for key in settings:
            require(
                key in known, f"Lightning's Trainer has no setting {key}. Remove trainer.{key}."
            )
            require(key not in _OURS, f"trainer.{key} is set by voicedetect. Remove it.")
        precision = str(settings.get("precision", 32))
        require(
            precision in ("32", "32-true") or precision.endswith("-mixed"),
            "trainer.precision must be 32-true, 16-mixed or bf16-mixed.",
        )
        require_count("trainer.max_epochs", settings.get("max_epochs", 1))
        require(
            settings.get("num_nodes", 1) == 1,
            "A job runs on one node. Remove trainer.num_nodes, and use hydra/launcher=slurm.",
        )
        check_setup(self.setup())


def _entries(callbacks: Any) -> dict[str, Any]:
    """From a list, a single callback, or a dictionary by name in which null turns one off."""
    if not isinstance(callbacks, Mapping) or "_target_" in callbacks:
        listed = callbacks if isinstance(callbacks, list | tuple) else [callbacks]
        callbacks = {str(number): entry for number, entry in enumerate(listed, start=1)}
    return {name: entry for name, entry in callbacks.items() if entry}


def _check_callbacks(callbacks: Sequence[Any]) -> None:
    for callback in callbacks:
        require(
            isinstance(callback, Callback),
            f"{callback!r} is no pytorch_lightning.Callback. Name such a class as its _target_. "
            "Those of the `lightning` package do not mix with these.",
        )


def _instantiated(settings: dict[str, Any]) -> Any:
    if not (paths := list(class_paths(settings))):
        return dict(settings)
    for path in paths:
        trust(path.partition(".")[0])
    try:
        return instantiate(settings, _convert_="all")
    except InstantiationException as error:
        raise UserError(" ".join(str(error).splitlines()[:2])) from error


def _summary(value: Any) -> Any:
    """An object's settings may hold paths, which results and cards must not."""
    classes = [path.rpartition(".")[2] for path in class_paths(value)]
    return f"{' '.join(classes)} {digest_of(value)[:4]}" if classes else value
