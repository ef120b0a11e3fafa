"""Full-batch L-BFGS."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from voicedetect.errors import require_between, require_count
from voicedetect.progress import progress
from voicedetect.training.examples import WholeSet
from voicedetect.training.fit import Fit

_CHUNK_ROWS = {"cpu": 4096, "cuda": 1 << 18}  # activations stay in cache; a few GB on a GPU
# Past this margin a frame's loss is about 2e-9, far below the gradient tolerance. Holding it
# there spares the frame's backward pass, and keeps slow denormal numbers out.
_SETTLED_MARGIN = 20.0


class FullBatch(Fit):
    """The exact mean cross-entropy over all examples, summed chunk by chunk and over processes."""

    def __init__(
        self,
        max_iterations: int = 1000,
        gradient_tolerance: float = 1e-6,
        history: int = 10,
        chunk_rows: int | None = None,
    ) -> None:
        super().__init__()
        require_count("model.fit.max_iterations", max_iterations)
        require_between("model.fit.gradient_tolerance", gradient_tolerance, 0, 1)
        require_count("model.fit.history", history)
        if chunk_rows is not None:
            require_count("model.fit.chunk_rows", chunk_rows)
        self.max_iterations, self.gradient_tolerance = max_iterations, gradient_tolerance
        self.history, self.chunk_rows = history, chunk_rows
        self.automatic_optimization = False

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.LBFGS(
            self.parameters(),
            max_iter=self.max_iterations,
            max_eval=25 * self.max_iterations,  # so that iterations alone set the limit
            tolerance_grad=self.gradient_tolerance,
            history_size=self.history,
            line_search_fn="strong_wolfe",
        )

    def training_step(self, batch: WholeSet) -> None:
        rows = self.chunk_rows or _CHUNK_ROWS.get(self.device.type, _CHUNK_ROWS["cpu"])
        losses: list[float] = []
        bar = progress(None, "L-BFGS", unit="evaluation", disable=not self.trainer.is_global_zero)

        def closure() -> float:
            losses.append(self.loss_and_gradient(batch, rows).item())
            self.record({"evaluation": len(losses), "train_loss": losses[-1]})
            bar.set_postfix({"loss": losses[-1]}, refresh=False)
            bar.update()
            return losses[-1]

        with bar:
            self.optimizers().step(closure)  # type: ignore[union-attr, arg-type]
        self.outcome = {"evaluations": len(losses), "loss": losses[-1], "chunk_rows": rows}

    def loss_and_gradient(self, data: WholeSet, rows: int) -> Tensor:
        """Returns the loss, and leaves its gradient in each parameter."""
        parameters = list(self.parameters())
        sizes = [1, *(parameter.numel() for parameter in parameters)]
        total = data.inputs.new_zeros(sum(sizes))
        loss, *gradients = total.split(sizes)
        chunks = list(zip(data.inputs.split(rows), (2 * data.labels - 1).split(rows), strict=True))
        for inputs, signs in chunks[self.global_rank :: self.trainer.world_size]:
            margins = (self.classifier(inputs) * signs).clamp(max=_SETTLED_MARGIN)
            share = softplus(-margins).sum() / len(data.inputs)
            loss += share.detach()
            for gradient, part in zip(
                gradients, torch.autograd.grad(share, parameters), strict=True
            ):
                gradient += part.flatten()
        # Every process must see the same loss, or their line searches part ways.
        loss, *gradients = self.trainer.strategy.reduce(total, reduce_op="sum").split(sizes)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return loss
