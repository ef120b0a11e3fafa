"""The `trainer`, `callbacks` and `logger` settings, and which of them change a result."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pytorch_lightning import Callback, Trainer
from pytorch_lightning import callbacks as stock
from pytorch_lightning.loggers import Logger

from voicedetect.errors import UserError, require, require_count
from voicedetect.experiment.request import Config, construct, section, targets
from voicedetect.parts import Spec
from voicedetect.parts.code import code_digest
from voicedetect.parts.registry import trust
from voicedetect.storage.digests import fingerprint
from voicedetect.training.fit import Fit
from voicedetect.training.loggers import Wandb
from voicedetect.training.trainer import Setup, check_setup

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
    settings: dict[str, Any]
    callback_configs: tuple[dict[str, Any], ...] = ()
    # From Python. Each fit gets these very objects, put back to the state that they came in.
    callback_objects: tuple[tuple[Callback, dict[str, Any]], ...] = ()
    logger_config: dict[str, Any] | None = None  # a logger other than W&B
    wandb: Wandb | None = None

    @classmethod
    def read(cls, config: Config, callbacks: Sequence[Callback] = ()) -> Self:
        settings = section(config, "trainer")
        listed = [*_entries(settings.pop("callbacks", None)), *_entries(config.get("callbacks"))]
        given = [*callbacks, *(entry for entry in listed if not isinstance(entry, Mapping))]
        _check_callbacks(given)
        logger = section(config, "logger") if config.get("logger") else None
        own_logger = logger if logger and "_target_" in logger else None
        options = cls(
            settings,
            tuple(dict(entry) for entry in listed if isinstance(entry, Mapping)),
            tuple((callback, copy.deepcopy(callback.state_dict())) for callback in given),
            own_logger,
            construct(Wandb, config, "logger") if logger and not own_logger else None,
        )
        options._check()
        return options

    def setup(self, loggers: Sequence[Logger] = (), gpu: int | None = None) -> Setup:
        """With callbacks that remember nothing of earlier fits."""
        settings = _instantiated(self.settings) | ({} if gpu is None else {"devices": [gpu]})
        callbacks = [_instantiated(entry) for entry in self.callback_configs]
        _check_callbacks(callbacks)
        for callback, state in self.callback_objects:
            if state:
                callback.load_state_dict(copy.deepcopy(state))
        return Setup(settings, callbacks + [c for c, _ in self.callback_objects], loggers)

    def own_loggers(self) -> list[Logger]:
        return [_instantiated(self.logger_config)] if self.logger_config else []

    def deciding(self, fits: Sequence[Fit]) -> Spec:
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
        settings = {key: value for key, value in settings.items() if value != defaults[key]}
        if any(fit.uses_gradients for fit in fits) and (acting := self._acting_callbacks()):
            settings["callbacks"] = acting
        return Spec.of("trainer", settings)

    def _acting_callbacks(self) -> list[str]:
        """Any may steer a fit, unless it is known not to or says `changes_result = False`."""
        made = [(_instantiated(entry), entry) for entry in self.callback_configs]
        given = [(callback, _constructor_values(callback)) for callback, _ in self.callback_objects]
        return [
            f"{type(callback).__name__} {fingerprint(values, code_digest(type(callback)))[:4]}"
            for callback, values in made + given
            if getattr(callback, "changes_result", not isinstance(callback, _OBSERVERS))
        ]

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


def _entries(callbacks: Any) -> list[Any]:
    """A list, a single callback, or a dictionary by name, in which null turns one off."""
    if isinstance(callbacks, Mapping) and "_target_" not in callbacks:
        callbacks = list(callbacks.values())
    return list(filter(None, callbacks if isinstance(callbacks, list | tuple) else [callbacks]))


def _check_callbacks(callbacks: Sequence[Any]) -> None:
    for callback in callbacks:
        require(
            isinstance(callback, Callback),
            f"{callback!r} is no pytorch_lightning.Callback. Name such a class as its _target_. "
            "Those of the `lightning` package do not mix with these.",
        )


def _instantiated(settings: dict[str, Any]) -> Any:
    if not (paths := list(targets(settings))):
        return dict(settings)
    for path in paths:
        trust(path.partition(".")[0])
    try:
        return instantiate(settings, _convert_="all")
    except InstantiationException as error:
        raise UserError(" ".join(str(error).splitlines()[:2])) from error


def _summary(value: Any) -> Any:
    """An object's settings may hold paths, which results and cards must not."""
    classes = [path.rpartition(".")[2] for path in targets(value)]
    return f"{' '.join(classes)} {fingerprint(value)[:4]}" if classes else value


def _constructor_values(callback: Callback) -> dict[str, str]:
    names = inspect.signature(type(callback)).parameters
    values = {name: getattr(callback, name, getattr(callback, f"_{name}", None)) for name in names}
    return {k: repr(v) for k, v in values.items() if isinstance(v, bool | int | float | str)}
