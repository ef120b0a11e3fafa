"""What the ways of fitting have in common."""

from collections.abc import Callable
from typing import Any, ClassVar

from pytorch_lightning import LightningModule

from voicedetect.detector import Detector

Record = Callable[[dict[str, float]], None]  # takes one point of a training curve


class Fit(LightningModule):
    """Fits the classifier of the detector that it is given. Subclasses take `model.fit`'s keys."""

    batch_size: int | None = None  # None for the whole training set at once
    validation_share: float = 0.0
    distributes: ClassVar[bool] = True

    def take(self, detector: Detector, seed: int, record: Record) -> None:
        self.detector, self.seed, self.record = detector, seed, record
        self.classifier, self.standardiser = detector.classifier, detector.standardiser
        self.outcome: dict[str, Any] = {}  # how the fit went, for metrics.json
        self.train()

    def trainer_settings(self) -> dict[str, Any]:
        """Those of the Trainer's settings that this way of fitting decides: here, one step."""
        return {
            **dict.fromkeys(["limit_train_batches", "gradient_clip_val", "val_check_interval"]),
            **{"max_epochs": 1, "min_epochs": 0, "max_steps": -1, "accumulate_grad_batches": 1},
            "limit_val_batches": 0,
            "precision": "32-true",
        }
