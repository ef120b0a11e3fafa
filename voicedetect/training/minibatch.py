"""Gradient descent in minibatches, with early stopping on validation speakers."""

import copy
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from voicedetect.errors import require, require_between, require_count
from voicedetect.progress import progress
from voicedetect.training.fit import Fit

_OPTIMIZERS: dict[str, Any] = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}


class Minibatch(Fit):
    """Ends with the weights of the epoch that had the lowest validation loss."""

    def __init__(
        self,
        optimizer: str = "adam",
        learning_rate: float = 1e-3,
        batch_size: int = 32,
        patience: int = 20,
        validation_share: float = 0.1,
    ) -> None:
        super().__init__()
        require(optimizer in list(_OPTIMIZERS), "model.fit.optimizer must be adam or sgd.")
        require_between("model.fit.learning_rate", learning_rate, 1e-9, 10)
        require_count("model.fit.batch_size", batch_size)
        require_count("model.fit.patience", patience)
        require_between("model.fit.validation_share", validation_share, 0.01, 0.5)
        self.optimizer, self.learning_rate = optimizer, learning_rate
        self.batch_size, self.patience = batch_size, patience
        self.validation_share = validation_share
        self._losses: dict[str, list[Tensor]] = {"train_loss": [], "validation_loss": []}
        self._lowest, self._best_epoch = math.inf, 0
        self._best_state: dict[str, Tensor] = {}

    def trainer_settings(self) -> dict[str, Any]:
        return {"num_sanity_val_steps": 0}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # A fused step cannot be combined with Lightning's gradient clipping under mixed precision.
        fused = not self.trainer.gradient_clip_val
        return _OPTIMIZERS[self.optimizer](self.parameters(), self.learning_rate, fused=fused)

    def on_train_start(self) -> None:
        quiet = not self.trainer.is_global_zero
        self._bar = progress(None, "training", unit="batch", disable=quiet)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        self._bar.update()
        return self._loss(batch, "train_loss")

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self._loss(batch, "validation_loss")

    def on_train_epoch_end(self) -> None:
        epoch = self.current_epoch + 1
        point = {name: torch.cat(seen).mean().item() for name, seen in self._losses.items() if seen}
        self._losses = {name: [] for name in self._losses}
        self.record({"epoch": epoch, **point})
        self._bar.set_postfix({"epoch": epoch, **point}, refresh=False)
        if "validation_loss" not in point:
            return
        loss = self.trainer.strategy.broadcast(point["validation_loss"])
        if loss < self._lowest:
            self._lowest, self._best_epoch = loss, epoch
            self._best_state = copy.deepcopy(self.classifier.state_dict())
        self.trainer.should_stop |= epoch - self._best_epoch >= self.patience

    def on_train_end(self) -> None:
        self._bar.close()
        if self._best_state:
            self.classifier.load_state_dict(self._best_state)
        self.outcome = {"epochs": self.current_epoch, "best_epoch": self._best_epoch or None}

    def _loss(self, batch: tuple[Tensor, Tensor], name: str) -> Tensor:
        examples, labels = batch
        logits = self.classifier(self.standardiser(examples))
        losses = binary_cross_entropy_with_logits(logits, labels, reduction="none")
        self._losses[name].append(losses.detach())
        return losses.mean()
