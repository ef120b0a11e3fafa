"""Gradient descent in minibatches, with early stopping on validation speakers."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import EarlyStopping
from torch import Tensor

from voicedetect.errors import require, require_between, require_count
from voicedetect.progress import progress
from voicedetect.training.callbacks import AVERAGING, KeepBestWeights
from voicedetect.training.features import Batch
from voicedetect.training.module import Fit

_OPTIMIZERS: dict[str, Any] = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}


class Minibatch(Fit):
    """Trains the classifier, and any parameters of the front end, and keeps the best epoch's.

    Args:
        optimizer: "adam" or "sgd".
        batch_size: Examples in a step, or crops if `crop_s` is set.
        patience: Epochs without a lower validation loss, after which training stops.
        validation_share: Of the training speakers, who are set aside for that.
        crop_s: If set, each step takes fresh random crops of this many seconds, which are
            augmented on the device. Validation and testing still use whole recordings.
    """

    def __init__(
        self,
        optimizer: str = "adam",
        learning_rate: float = 1e-3,
        batch_size: int = 32,
        patience: int = 20,
        validation_share: float = 0.1,
        crop_s: float | None = None,
    ) -> None:
        super().__init__()
        require(optimizer in list(_OPTIMIZERS), "model.fit.optimizer must be adam or sgd.")
        require_between("model.fit.learning_rate", learning_rate, 1e-9, 10)
        require_count("model.fit.batch_size", batch_size)
        require_count("model.fit.patience", patience)
        require_between("model.fit.validation_share", validation_share, 0.01, 0.5)
        self.optimizer, self.learning_rate = optimizer, learning_rate
        self.batch_size, self.patience = batch_size, patience
        if crop_s is not None:
            require_between("model.fit.crop_s", crop_s, 0.25, 60)
        self.validation_share, self.crop_s = validation_share, crop_s
        self._train_losses: list[Tensor] = []

    def configure_callbacks(self) -> list[Callback]:
        theirs = self.trainer.callbacks  # type: ignore[attr-defined]
        if any(isinstance(callback, AVERAGING) for callback in theirs):
            return []  # they decide the final weights, and need every epoch
        # Lightning drops the Trainer's callbacks of any type that is returned here.
        stopping = list(self.trainer.early_stopping_callbacks) or [
            # Not strict, so that `trainer.limit_val_batches=0` trains to the last epoch.
            EarlyStopping("validation_loss", patience=self.patience, strict=False)
        ]
        return [*stopping, KeepBestWeights(stopping[0].monitor, stopping[0].mode)]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        rates = dict.fromkeys(self.network.parameters(), self.learning_rate)
        for module in self.network.frontend.modules():
            if own_rate := getattr(module, "learning_rate", None):
                rates |= dict.fromkeys(module.parameters(), own_rate)
        groups = [
            {"params": [p for p in rates if p.requires_grad and rates[p] == rate], "lr": rate}
            for rate in dict.fromkeys(rates.values())
        ]
        # A fused step cannot be combined with Lightning's gradient clipping under mixed precision.
        return _OPTIMIZERS[self.optimizer](groups, fused=not self.trainer.gradient_clip_val)

    def on_fit_start(self) -> None:
        """A first pass over the training side fits the standardiser and counts the examples."""
        data, counts = self.trainer.datamodule, dict[int, int]()  # type: ignore[attr-defined]

        def examples() -> Iterator[Tensor]:
            for batch in progress(data.each_training_clip(), "features", "batches"):
                by_clip = self.extractor(batch.to(self.device))
                counts.update(zip(batch.rows, map(len, by_clip), strict=True))
                yield from by_clip

        self.network.frontend.eval()
        with torch.no_grad():
            self.network.standardiser.fit(examples())
        self.network.frontend.train(self.network.frontend.learns)
        data.example_counts = [counts[row] for row in sorted(counts)]

    def training_step(self, batch: Batch) -> Tensor:
        losses = self.losses(batch, *self.outputs(batch))
        self._train_losses.append(losses.detach())
        return losses.mean()

    def on_train_epoch_end(self) -> None:
        # Once an epoch, as one call of `self.log` takes as long as a small network's step.
        if self._train_losses:
            self.log(
                "train_loss", torch.cat(self._train_losses).mean(), sync_dist=True, prog_bar=True
            )
            self._train_losses.clear()

    def outcome(self, curve: pd.DataFrame, device: torch.device) -> dict[str, Any]:
        if curve.empty:  # Lightning logs nothing in a fast_dev_run
            return {}
        validated = curve.dropna(subset="validation_loss") if "validation_loss" in curve else []
        best = int(curve["epoch"][curve["validation_loss"].idxmin()]) if len(validated) else None
        return {"epochs": int(curve["epoch"].max()), "best_epoch": best}
