"""Our own callbacks."""

import math
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
from tqdm import tqdm

from voicedetect.progress import progress


class KeepBestWeights(Callback):
    """Ends with the weights that had the lowest validation loss, which never touch the disk."""

    def __init__(self) -> None:
        self.lowest = math.inf
        self.weights: dict[str, Tensor] = {}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss = float(trainer.callback_metrics["validation_loss"])
        if loss < self.lowest and not trainer.sanity_checking:
            self.lowest = loss
            self.weights = {name: value.clone() for name, value in pl_module.state_dict().items()}

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.weights:
            pl_module.load_state_dict(self.weights)


class Progress(Callback):
    """One bar for a whole fit or test, which shows only if that takes a while."""

    bar: tqdm

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar = progress(None, "training", unit="batch", disable=not trainer.is_global_zero)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar = progress(None, "testing", unit="batch", total=trainer.num_test_batches[0])

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss = float(trainer.callback_metrics["validation_loss"])
        self.bar.set_postfix(epoch=trainer.current_epoch + 1, validation_loss=loss, refresh=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()

    on_test_batch_end = on_train_batch_end
    on_test_end = on_train_end
