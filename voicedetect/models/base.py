"""The contract of a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    """(B, *shape) standardised examples to (B,) log-odds of being pathological.

    Subclasses take `shape` first and keep each argument under its own name.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = tuple(shape)


@dataclass(frozen=True)
class TrainingSet:
    inputs: np.ndarray  # (examples, values), standardised
    labels: np.ndarray
    speakers: np.ndarray  # for inner cross-validation
    blocks: list[int]  # sizes of the runs of values that belong together
    seed: int


class Estimator(Classifier):
    """Fitted by scikit-learn, then kept as plain tensors and evaluated with torch.

    Pickled estimators would tie a checkpoint to one version, and could run code when loaded.
    """

    fitted: ClassVar[tuple[str, ...]]  # the names of its tensors

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        """Calls `keep`, and returns whatever it chose along the way, for the record."""
        raise NotImplementedError

    def keep(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            self.register_buffer(name, torch.as_tensor(np.array(array)))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        # The sizes are only known once fitted.
        for name in self.fitted:
            self.register_buffer(name, torch.empty_like(state[prefix + name]))
        super()._load_from_state_dict(state, prefix, *rest)
