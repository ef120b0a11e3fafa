"""Lightning's Trainer, from the `trainer` settings."""

import inspect
from typing import Any

from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import Trainer

from voicedetect.devices import choose_device
from voicedetect.errors import UserError, require, require_count

COSMETIC_SETTINGS = ("enable_progress_bar", "enable_model_summary", "profiler")
ONE_PROCESS = {"devices": 1, "num_nodes": 1, "strategy": "auto"}
# Results and checkpoints are written by the job, whole or not at all.
_FIXED = {"logger": False, "enable_checkpointing": False, "use_distributed_sampler": False}


def new_trainer(settings: dict[str, Any]) -> Trainer:
    accelerator = choose_device(settings["accelerator"])
    try:
        return Trainer(**{**settings, "accelerator": accelerator, **_FIXED})
    except (MisconfigurationException, ValueError, TypeError, AssertionError) as error:
        raise UserError(f"Lightning refuses the trainer settings: {error}") from error


def check_trainer(settings: dict[str, Any]) -> None:
    known = inspect.signature(Trainer).parameters
    for key in settings:
        require(key in known, f"Lightning's Trainer has no setting {key}. Remove trainer.{key}.")
        require(key not in _FIXED, f"trainer.{key} is set by voicedetect. Remove it.")
    precision = str(settings["precision"])
    require(
        precision in ("32", "32-true") or precision.endswith("-mixed"),
        "trainer.precision must be 32-true, 16-mixed or bf16-mixed.",
    )
    require_count("trainer.max_epochs", settings["max_epochs"])
    # The job may run on another node, so this one's devices are not judged here.
    new_trainer({**settings, **ONE_PROCESS, "accelerator": "cpu", "precision": "32-true"})
