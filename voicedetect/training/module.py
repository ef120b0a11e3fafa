"""A task's model as a LightningModule, and what all ways of fitting it have in common."""

from typing import Any, ClassVar, Self

import pandas as pd
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanAbsoluteError, MetricCollection, PearsonCorrCoef
from torchmetrics import classification as tm

from voicedetect.components import Component
from voicedetect.frontends.batching import to_host
from voicedetect.protocol.targets.base import Decision, Target
from voicedetect.training.features import Batch, Extractor


class DetectorModule(LightningModule):
    """Validates and tests. Losses are per example; decisions and metrics are per recording."""

    def attach(self, extractor: Extractor, test_prefix: str = "test/") -> Self:
        """Takes the network of the extractor's model. Call it before giving this to a Trainer."""
        self.extractor, self.network = extractor, extractor.network
        self.target = extractor.model.target
        self.validation_metrics = _running_metrics(self.target, "validation_", every=False)
        self.test_metrics = _running_metrics(self.target, test_prefix, every=True)
        self.decisions: dict[int, Decision] = {}  # of the last test, by row
        self._validation_losses: list[Tensor] = []
        return self

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Runs the `Network`, with no cache on the way."""
        return self.network(waveforms, lengths)

    def validation_step(self, batch: Batch) -> None:
        outputs, counts = self.outputs(batch)
        self._validation_losses.append(self.losses(batch, outputs, counts))
        self._update(self.validation_metrics, self._decide(list(outputs.split(counts))), batch)

    def on_validation_epoch_end(self) -> None:
        loss = torch.cat(self._validation_losses).mean()
        self._validation_losses.clear()
        self.log("validation_loss", loss, sync_dist=True, prog_bar=True)
        for collection in self.validation_metrics.values():
            self.log_dict(collection)

    def test_step(self, batch: Batch) -> dict[str, list[Decision]]:
        decisions = self.predict_step(batch)
        self.decisions.update(zip(batch.rows, decisions, strict=True))
        self._update(self.test_metrics, decisions, batch)
        return {"decisions": decisions}

    def on_test_epoch_end(self) -> None:
        for collection in self.test_metrics.values():
            self.log_dict(collection)

    def predict_step(self, batch: Batch) -> list[Decision]:
        # One at a time, so that not even a score's rounding depends on its batch.
        return self._decide([self.network.classify(examples) for examples in self.extractor(batch)])

    def outputs(self, batch: Batch) -> tuple[Tensor, list[int]]:
        """The outputs for a batch's examples, and how many each clip gave."""
        if batch.crops is not None:
            outputs, counts = self.network(batch.crops)
            return outputs, counts.tolist()
        examples = self.extractor(batch)
        if not batch.segments:
            return self.network.classify(torch.cat(examples)), [len(each) for each in examples]
        # An augmented copy may have more or fewer examples than were counted.
        places = zip(examples, batch.segments, strict=True)
        inputs = torch.stack([each[at * len(each) // count] for each, (at, count) in places])
        return self.network.classify(inputs), [1] * len(examples)

    def losses(self, batch: Batch, outputs: Tensor, counts: list[int]) -> Tensor:
        """One for each example, weighted as its clip is."""
        rows = torch.repeat_interleave(torch.tensor(counts)).to(batch.truth.device)
        weights = batch.truth.new_tensor([clip.weight for clip in batch.clips])
        return self.target.loss(outputs, batch.truth[rows]) * weights[rows]

    def _decide(self, outputs: list[Tensor]) -> list[Decision]:
        return [self.extractor.model.decide(o.double().numpy(force=True)) for o in to_host(outputs)]

    def _update(self, metrics: Any, decisions: list[Decision], batch: Batch) -> None:
        predictions = torch.tensor(self.target.encode(d.prediction for d in decisions))
        answers = {
            "prediction": predictions.float() if predictions.is_floating_point() else predictions,
            "score": torch.tensor([decision.score for decision in decisions]),
        }
        truth = batch.truth.view(len(decisions), -1)[:, 0].to(answers["prediction"].dtype)
        for kind, collection in metrics.items():
            collection.update(answers[kind].to(truth.device), truth)


class Fit(Component, DetectorModule):
    """Fits the network that it is attached to. Subclasses take the keys of `model.fit`."""

    batch_size: int | None = None  # None for the whole training set at once
    crop_s: float | None = None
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


def _running_metrics(target: Target, prefix: str, every: bool) -> Any:
    """For callbacks and loggers: a quick few metrics or `every` one, by what they are of."""
    # Each process sees every recording, so there is nothing to gather from the others.
    unsynced: dict[str, Any] = {"sync_on_compute": False}
    quick: Any = unsynced | {"validate_args": False}
    classes = len(target.classes)
    metrics: dict[str, Any]
    scored: dict[str, Any] = {}
    if target.kind == "regression":
        unit = (target.scale[1] - target.scale[0]) / 4
        metrics = {"mae": MeanAbsoluteError(**unsynced) * unit}
        metrics["pearson"] = PearsonCorrCoef(**unsynced)
    else:
        metrics = {"accuracy": tm.MulticlassAccuracy(classes, average="micro", **quick)}
        metrics[target.headline] = tm.MulticlassRecall(classes, average="macro", **quick)
    if target.kind == "multiclass":
        metrics["macro_f1"] = tm.MulticlassF1Score(classes, average="macro", **quick)
    if target.kind == "binary":
        scored = {"auc": tm.BinaryAUROC(**quick)}
        others = {
            "sensitivity": tm.BinaryRecall,
            "specificity": tm.BinarySpecificity,
            "precision": tm.BinaryPrecision,
            "f1": tm.BinaryF1Score,
            "mcc": tm.BinaryMatthewsCorrCoef,
        }
        metrics |= {name: metric(**quick) for name, metric in others.items() if every}
    by_kind = {"prediction": metrics, "score": scored}
    return nn.ModuleDict(
        {
            k: MetricCollection(m, prefix=prefix, compute_groups=False)
            for k, m in by_kind.items()
            if m
        }
    )
