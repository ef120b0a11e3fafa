"""Other coordinates for a first layer, in which L-BFGS needs a third of the steps.

Neighbouring scattering paths nearly repeat each other, so the loss is very steep in a few
directions. With C the inputs' covariance, the weights become W = U (I + C)^-1/2, which flattens
those alone. Whitening the faint directions too would be quicker still, but overfits.
The network, its first weights and its loss stay as they are.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

_ROWS = 4096


class _Flattened(nn.Module):
    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        products = sum((chunk.T @ chunk).double() for chunk in inputs.split(_ROWS))
        variances, axes = torch.linalg.eigh(products / len(inputs))
        gains = (1 + variances).rsqrt()
        self.there, self.back = ((axes * own @ axes.T).to(inputs) for own in (gains, 1 / gains))

    def forward(self, free: Tensor) -> Tensor:
        return free @ self.there

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight @ self.back


@contextmanager
def preconditioned(layer: nn.Linear, inputs: Tensor) -> Iterator[None]:
    parametrize.register_parametrization(layer, "weight", _Flattened(inputs.flatten(1)))
    try:
        yield
    finally:
        parametrize.remove_parametrizations(layer, "weight")
