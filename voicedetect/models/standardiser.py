"""z-scores, from training data only."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


class Standardiser(nn.Module):
    """One mean and scale per value of an example, shared along its time axis if it has one."""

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
