"""The contract of a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from voicedetect.parts import Part


class Classifier(Part, nn.Module):
    """(B, *shape) standardised examples to the target's outputs: for `pathology`, (B,) log-odds.

    Subclasses take `shape` first, and otherwise only plain values, which a checkpoint stores.
    A network that takes `outputs` gives (B, outputs) for that many classes, and an estimator that
    takes `numeric` can be fitted to a rating.
    """

    uses_seed: ClassVar[bool] = True  # if not, `seed` makes no new system of it

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = tuple(shape)

    def input_layer(self) -> nn.Linear | None:
        """The layer that takes the flattened examples, if any does. L-BFGS is quicker for it."""
        return None


@dataclass(frozen=True)
class TrainingSet:
    inputs: np.ndarray  # (examples, values), standardised
    labels: np.ndarray
    speakers: np.ndarray  # for inner cross-validation
    blocks: list[int]  # sizes of the runs of values that belong together
    seed: int
    weights: np.ndarray | None = None  # of the examples, 1 on average; None if all count alike
    ages: np.ndarray | None = None  # only where the weights level them; NaN if unknown
    recordings: np.ndarray | None = None  # numbered from 0; an augmented copy has its original's


class Estimator(Classifier):
    """Fitted by scikit-learn, then kept as plain tensors and evaluated with torch.

    Pickled estimators would tie a checkpoint to one version, and could run code when loaded.
    """

    fitted: tuple[str, ...]  # the names of its tensors

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape)
        self.register_load_state_dict_pre_hook(_make_room)

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        """Calls `keep`, and returns whatever it chose along the way, for the record.

        A `caution` among that is also shown in the summary, on the card and by `predict`.
        """
        raise NotImplementedError

    def keep(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            self.register_buffer(name, torch.as_tensor(np.array(array)))


def _make_room(estimator: Estimator, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    # The sizes are only known once fitted.
    for name in estimator.fitted:
        estimator.register_buffer(name, torch.empty_like(state[prefix + name]))
