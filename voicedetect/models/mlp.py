"""The scattering paper's classifier: one hidden ReLU layer and a softmax."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from voicedetect.errors import require_count
from voicedetect.models.base import Classifier


class MLP(Classifier):
    """The scattering paper's perceptron, with one layer of `hidden` units."""

    def __init__(self, shape: Sequence[int], hidden: int = 256, outputs: int = 1) -> None:
        super().__init__(shape)
        require_count("model.classifier.hidden", hidden)
        self.inner, self.outer = (
            nn.Linear(math.prod(shape), hidden),
            nn.Linear(hidden, max(2, outputs)),
        )
        self.outputs = outputs
        for layer in (self.inner, self.outer):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)

    def input_layer(self) -> nn.Linear:
        return self.inner

    def forward(self, examples: Tensor) -> Tensor:
        if self.outputs > 1:
            return self.outer(self.inner(examples.flatten(1)).relu())
        # A two-way softmax depends only on the difference of its inputs.
        readout, offset = self.outer.weight.diff(dim=0)[0], self.outer.bias.diff()
        hidden = self.inner
        return _HiddenLayer.apply(examples.flatten(1), hidden.weight, hidden.bias, readout) + offset


class _HiddenLayer(torch.autograd.Function):
    """relu(x W' + b) v, whose backward pass skips the rows that have no gradient.

    As L-BFGS converges, those are most of the frames.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, readout: Tensor) -> Tensor:
        hidden = (inputs @ weight.T).add_(bias).relu_()
        ctx.save_for_backward(inputs, hidden, weight, bias, readout)
        return hidden @ readout

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, Tensor]:
        inputs, hidden, weight, bias, readout = ctx.saved_tensors
        by_inputs = None
        if ctx.needs_input_grad[0]:
            by_inputs = (hidden.sign() * gradient[:, None] * readout) @ weight
        # On a GPU, waiting to learn which rows would cost more than it saves.
        if gradient.is_cpu and len(rows := gradient.nonzero()[:, 0]) < 0.7 * len(gradient):
            inputs, hidden, gradient = (t.index_select(0, rows) for t in (inputs, hidden, gradient))
        gated = hidden.sign().to(weight.dtype).mul_(gradient[:, None])
        by_weight, by_bias = gated.T @ inputs, gated.sum(0)
        by_readout = (weight * by_weight).sum(1) + bias * by_bias
        return by_inputs, readout[:, None] * by_weight, readout * by_bias, by_readout
