"""What the ways of fitting have in common."""

from typing import Any, ClassVar

import pandas as pd
import torch

from voicedetect.parts import Part
from voicedetect.training.module import DetectorModule


class Fit(Part, DetectorModule):
    """Fits the detector that it is attached to. Subclasses take `model.fit`'s keys."""

    batch_size: int | None = None  # None for the whole training set at once
    validation_share: float = 0.0
    uses_gradients: ClassVar[bool] = True  # if so, several devices can share it
    seed: int = 0

    def __init__(self) -> None:
        super().__init__()

    def trainer_settings(self) -> dict[str, Any]:
        """Those of the Trainer's settings that this way of fitting decides."""
        return {}

    def outcome(self, curve: pd.DataFrame, device: torch.device) -> dict[str, Any]:
        """How the fit went, for metrics.json, given what it logged."""
        return {}
