"""The contract of a classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from voicedetect.components import Component


class Classifier(Component, nn.Module):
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
    """What an `Estimator` is fitted on, with a row for each example."""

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


class Standardiser(nn.Module):
    """z-scores from training data: a mean and scale for each value, shared along any time axis."""

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: Sequence[int], has_time_axis: bool) -> None:
        super().__init__()
        self.axes = (0, len(shape)) if has_time_axis else (0,)
        kept = (*shape[:-1], 1) if has_time_axis else tuple(shape)
        self.register_buffer("mean", torch.zeros(kept))
        self.register_buffer("scale", torch.ones(kept))

    def fit(self, batches: Iterable[Tensor]) -> None:
        count, total, squares = 0, torch.tensor(0.0), torch.tensor(0.0)
        for examples in batches:
            precise = examples.double()
            count += examples.numel() // self.mean.numel()
            total = total + precise.sum(self.axes)
            squares = squares + precise.square().sum(self.axes)
        mean = total / count
        spread = (squares / count - mean.square()).clamp(min=0).sqrt()
        # A constant stays unscaled, or its rounding noise would become a feature.
        scale = torch.where(spread > 1e-6 * mean.abs() + 1e-12, spread, 1.0)
        self.mean.copy_(mean.view_as(self.mean))
        self.scale.copy_(scale.view_as(self.scale))

    def forward(self, examples: Tensor) -> Tensor:
        return (examples - self.mean).div_(self.scale)
