"""Our own callbacks."""

import atexit
import gc
import math
import warnings
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import StochasticWeightAveraging, WeightAveraging
from pytorch_lightning.utilities.warnings import PossibleUserWarning
from torch import Tensor, distributed
from tqdm import tqdm

from voicedetect.progress import progress

AVERAGING = (StochasticWeightAveraging, WeightAveraging)
_EXPECTED_WARNINGS = (
    "You passed in a `val_dataloader`",
    "No (positive|negative) samples in targets",
    "The variance of predictions or target is close to zero",
    "`LightningModule.configure_optimizers` returned `None`",
    "`isinstance.treespec, LeafSpec.` is deprecated",
)


def ignore_expected_warnings() -> None:
    """Hides Lightning's warnings about choices that we made on purpose."""
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in _EXPECTED_WARNINGS:
        warnings.filterwarnings("ignore", message)


class Hush(Callback):
    """For spawned processes, which start without our warning filters."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        ignore_expected_warnings()


class DestroyProcessGroup(Callback):
    """Stops gloo's threads before a DDP process exits. Lightning does that only for NCCL.

    A thread that frees a tensor while Python shuts down aborts the process: pytorch#190489.
    """

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        atexit.register(_destroy_process_group)  # Lightning still uses the group after this hook


def _destroy_process_group() -> None:
    gc.collect()  # the threads stop only if nothing, such as DDP's wrapper, holds the group
    if distributed.is_initialized():
        distributed.destroy_process_group()


class KeepBestWeights(Callback):
    """Ends with the weights that early stopping found best, which never touch the disk."""

    def __init__(self, monitor: str, mode: str) -> None:
        self.monitor, self.sign = monitor, -1 if mode == "max" else 1
        self.lowest = math.inf
        self.weights: dict[str, Tensor] = {}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # One that is not logged in validation, such as train_loss, would be an epoch old here.
        if (
            not self.monitor.startswith("validation_")
            or self.monitor not in trainer.callback_metrics
        ):
            return
        if (value := self.sign * float(trainer.callback_metrics[self.monitor])) < self.lowest:
            self.lowest = value
            self.weights = {name: tensor.clone() for name, tensor in pl_module.state_dict().items()}

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.weights:
            pl_module.load_state_dict(self.weights)


class Progress(Callback):
    """One bar for a whole fit or test, which shows only if that takes a while."""

    bar: tqdm

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        total, epochs = trainer.num_training_batches, trainer.max_epochs or 1
        # A fit of the whole set only gathers its features here.
        names = ("training", "batches at most") if pl_module.batch_size else ("features", "batches")
        self.bar = progress(None, *names, total=total * epochs, disable=not trainer.is_global_zero)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar = progress(None, "scoring", "batches", total=trainer.num_test_batches[0])

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.set_postfix(loss=float(trainer.callback_metrics["validation_loss"]), refresh=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()

    on_test_batch_end = on_train_batch_end
    on_test_end = on_train_end
