"""Full-batch L-BFGS, with a preconditioned first layer.

Neighbouring scattering paths nearly repeat each other, so the loss is very steep in a few
directions. With C the inputs' covariance, the weights become W = U (I + C)^-1/2, which flattens
those alone and takes a third of the steps. Whitening the faint directions too would be quicker
still, but overfits. The network, its first weights and its loss stay as they are.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from voicedetect.errors import require, require_between, require_count
from voicedetect.progress import progress
from voicedetect.training.whole_set import WholeSet, WholeSetFit

_CHUNK_ROWS = {"cpu": 4096, "cuda": 1 << 18}  # activations stay in cache; a few GB on a GPU
_ROWS_PER_INPUT = 10  # with fewer, decomposing their covariance would not pay


class FullBatch(WholeSetFit):
    """The exact mean loss over all examples, summed chunk by chunk and over processes."""

    def __init__(
        self,
        max_iterations: int = 1000,
        gradient_tolerance: float = 1e-6,
        history: int = 10,
        chunk_rows: int | None = None,
        precondition: bool = True,
    ) -> None:
        super().__init__()
        require_count("model.fit.max_iterations", max_iterations)
        require_between("model.fit.gradient_tolerance", gradient_tolerance, 0, 1)
        require_count("model.fit.history", history)
        if chunk_rows is not None:
            require_count("model.fit.chunk_rows", chunk_rows)
        self.max_iterations, self.gradient_tolerance = max_iterations, gradient_tolerance
        require(isinstance(precondition, bool), "model.fit.precondition must be true or false.")
        self.history, self.chunk_rows, self.precondition = history, chunk_rows, precondition

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.LBFGS(
            self._fitted_parameters(),
            max_iter=self.max_iterations,
            max_eval=25 * self.max_iterations,  # so that iterations alone set the limit
            tolerance_grad=self.gradient_tolerance,
            history_size=self.history,
            line_search_fn="strong_wolfe",
        )

    def fit_whole(self, data: WholeSet) -> None:
        rows, losses = self._rows(self.device), list[float]()
        is_hidden = not self.trainer.is_global_zero
        bar = progress(
            None, "L-BFGS", "steps at most", total=self.max_iterations, disable=is_hidden
        )

        def closure() -> float:
            losses.append(self.loss_and_gradient(data, rows).item())
            # Past `self.log`, which keeps one value a step, and all of this is one step.
            for logger in self.loggers:
                point = {"evaluation": len(losses), "train_loss": losses[-1]}
                logger.log_metrics(point, step=len(losses))
            bar.set_postfix({"loss": losses[-1]}, refresh=False)
            bar.update()
            return losses[-1]

        optimizer: Any = self.optimizers()
        layer, (settings,) = self.network.classifier.input_layer(), optimizer.param_groups
        with bar:
            if (
                self.precondition
                and layer
                and len(data.inputs) >= _ROWS_PER_INPUT * layer.in_features
            ):
                with preconditioned(layer, data.inputs):
                    optimizer.step(closure)
                # The rest is in the network's own weights, so that the stopping rule is of them.
                settings["max_iter"] -= optimizer.state.pop(settings["params"][0])["n_iter"]
            if settings["max_iter"]:
                optimizer.step(closure)
        self.log("train_loss", losses[-1], logger=False, batch_size=len(data.truth))

    def outcome(self, curve: pd.DataFrame, device: torch.device) -> dict[str, Any]:
        loss = float(curve["train_loss"].iloc[-1])
        return {"evaluations": len(curve), "loss": loss, "chunk_rows": self._rows(device)}

    def loss_and_gradient(self, data: WholeSet, rows: int) -> Tensor:
        """Returns the loss, and leaves its gradient in each parameter."""
        parameters = self._fitted_parameters()
        sizes = [1, *(parameter.numel() for parameter in parameters)]
        total = data.inputs.new_zeros(sum(sizes))
        loss, *gradients = total.split(sizes)
        for start in range(0, len(data.inputs), rows)[self.global_rank :: self.trainer.world_size]:
            chunk = slice(start, start + rows)
            outputs = self.network.classifier(data.inputs[chunk])
            losses = self.target.settling_loss(outputs, data.truth[chunk])
            losses = losses if data.weights is None else losses * data.weights[chunk]
            share = losses.sum() / len(data.inputs)
            loss += share.detach()
            parts = torch.autograd.grad(share, parameters, materialize_grads=True)
            for gradient, part in zip(gradients, parts, strict=True):
                gradient += part.flatten()
        # Every process must see the same loss, or their line searches part ways.
        loss, *gradients = self.trainer.strategy.reduce(total, reduce_op="sum").split(sizes)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return loss

    def _fitted_parameters(self) -> list[torch.nn.Parameter]:
        return [p for p in self.network.classifier.parameters() if p.requires_grad]

    def _rows(self, device: torch.device) -> int:
        return self.chunk_rows or _CHUNK_ROWS.get(device.type, _CHUNK_ROWS["cpu"])


_ROWS = 4096


class _Flattened(nn.Module):
    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        products = sum((chunk.T @ chunk).double() for chunk in inputs.split(_ROWS))
        variances, axes = torch.linalg.eigh(products / len(inputs))
        gains = (1 + variances).rsqrt()
        self.there, self.back = ((axes * scale @ axes.T).to(inputs) for scale in (gains, 1 / gains))

    def forward(self, free: Tensor) -> Tensor:
        return free @ self.there

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight @ self.back


@contextmanager
def preconditioned(layer: nn.Linear, inputs: Tensor) -> Iterator[None]:
    """Within it, the layer's weights have coordinates in which L-BFGS needs fewer steps."""
    parametrize.register_parametrization(layer, "weight", _Flattened(inputs.flatten(1)))
    try:
        yield
    finally:
        parametrize.remove_parametrizations(layer, "weight")
