"""Fits that see every example at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voicedetect.training.features import Batch, Clip
from voicedetect.training.module import Fit

_STANDARDISE_ROWS = 4096


@dataclass
class WholeSet:
    """All training examples as tensors on the device. See `TrainingSet` for the fields."""

    inputs: Tensor  # standardised
    truth: Tensor
    speakers: np.ndarray
    weights: Tensor | None = None  # None if all count alike
    ages: np.ndarray | None = None
    recordings: np.ndarray | None = None


class WholeSetFit(Fit):
    """One epoch, whose steps gather the examples and whose last step fits them."""

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False
        self._gathered: dict[int, tuple[Clip, Tensor]] = {}

    def fit_whole(self, data: WholeSet) -> None:
        raise NotImplementedError

    def trainer_settings(self) -> dict[str, Any]:
        unset = ["limit_train_batches", "gradient_clip_val", "val_check_interval", "min_steps"]
        return {
            **dict.fromkeys([*unset, "max_time", "gradient_clip_algorithm"]),
            **{"max_epochs": 1, "min_epochs": 0, "max_steps": -1, "accumulate_grad_batches": 1},
            **{"limit_val_batches": 0, "check_val_every_n_epoch": 1, "overfit_batches": 0},
            "precision": "32-true",
            "fast_dev_run": False,
        }

    def on_train_start(self) -> None:
        self.network.frontend.eval()

    def training_step(self, batch: Batch) -> None:
        with torch.no_grad():
            examples = self.extractor(batch)
        self._gathered.update(zip(batch.rows, zip(batch.clips, examples, strict=True), strict=True))
        if self.trainer.is_last_batch:
            self.fit_whole(self._whole_set())

    def _whole_set(self) -> WholeSet:
        """In the order of the table, whichever order the batches came in."""
        rows = sorted(self._gathered)
        clips = [self._gathered[row][0] for row in rows]
        counts = [len(self._gathered[row][1]) for row in rows]
        inputs = torch.cat([self._gathered.pop(row)[1] for row in rows]).contiguous()
        chunks, standardiser = inputs.split(_STANDARDISE_ROWS), self.network.standardiser
        standardiser.fit(chunks)
        for chunk in chunks:
            chunk.copy_(standardiser(chunk))
        truth = inputs.new_tensor(np.repeat([clip.truth for clip in clips], counts, axis=0))
        speakers = np.repeat([clip.speaker for clip in clips], counts)
        weights = np.repeat([clip.weight for clip in clips], counts)
        ages = np.repeat([clip.age for clip in clips], counts)
        is_weighted = bool(np.ptp(weights) > 1e-9)
        return WholeSet(
            inputs,
            truth,
            speakers,
            inputs.new_tensor(weights / weights.mean()) if is_weighted else None,
            None if np.isnan(ages).all() else ages,
            _originals(clips, counts),
        )


def _originals(clips: list[Clip], counts: list[int]) -> np.ndarray:
    """A number for each example, which it shares with its augmented copies."""
    recordings = np.unique([clip.digest for clip in clips], return_inverse=True)[1]
    places = np.concatenate([np.arange(count) for count in counts])
    return np.unique(recordings.repeat(counts) * max(counts) + places, return_inverse=True)[1]
