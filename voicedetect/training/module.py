"""A detector as a LightningModule, for everything but fitting."""

from collections.abc import Sequence
from typing import Self

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import MetricCollection

from voicedetect.protocol.targets.base import Decision
from voicedetect.training.clips import Batch
from voicedetect.training.extractor import Extractor


class DetectorModule(LightningModule):
    """Losses are per example. Decisions and metrics are per recording, after any vote."""

    def attach(self, extractor: Extractor, test_prefix: str = "test/") -> Self:
        self.extractor, self.detector = extractor, extractor.detector
        target = self.detector.target
        self.validation_metrics = _prefixed(target.running_metrics(every=False), "validation_")
        self.test_metrics = _prefixed(target.running_metrics(every=True), test_prefix)
        self.decisions: dict[int, Decision] = {}  # of the last test, by row
        self._validation_losses: list[Tensor] = []
        return self

    def forward(
        self, waveforms: Tensor | Sequence[Tensor], lengths: Tensor | None = None
    ) -> list[Tensor]:
        """Waveforms to the outputs for each one's examples, with no cache on the way."""
        return self.detector(waveforms, lengths)

    def validation_step(self, batch: Batch) -> None:
        outputs, counts = self.outputs(batch)
        self._validation_losses.append(self.losses(batch, outputs, counts))
        decisions = [self.detector.decide(own) for own in outputs.split(counts)]
        self._update(self.validation_metrics, decisions, batch)

    def on_validation_epoch_end(self) -> None:
        loss = torch.cat(self._validation_losses).mean()
        self._validation_losses.clear()
        self.log("validation_loss", loss, sync_dist=True, prog_bar=True)
        self._log_all(self.validation_metrics)

    def test_step(self, batch: Batch) -> dict[str, list[Decision]]:
        decisions = self.predict_step(batch)
        self.decisions.update(zip(batch.rows, decisions, strict=True))
        self._update(self.test_metrics, decisions, batch)
        return {"decisions": decisions}

    def on_test_epoch_end(self) -> None:
        self._log_all(self.test_metrics)

    def predict_step(self, batch: Batch) -> list[Decision]:
        # One at a time, so that not even a score's rounding depends on its batch.
        detector = self.detector
        return [detector.decide(detector.classify(own)) for own in self.extractor(batch)]

    def outputs(self, batch: Batch) -> tuple[Tensor, list[int]]:
        """The outputs for a batch's examples, and how many each clip gave."""
        examples = self.extractor(batch)
        if batch.segments:
            # An augmented copy may have more or fewer examples than were counted.
            places = zip(examples, batch.segments, strict=True)
            inputs = torch.stack([own[at * len(own) // count] for own, (at, count) in places])
            counts = [1] * len(examples)
        else:
            inputs, counts = torch.cat(examples), [len(own) for own in examples]
        if not self.training:
            return self.detector.classify(inputs), counts
        # In one piece, as batch norm must see the whole batch.
        return self.detector.classifier(self.detector.standardiser(inputs)), counts

    def losses(self, batch: Batch, outputs: Tensor, counts: list[int]) -> Tensor:
        """One for each example, weighted as its clip is."""
        weights = batch.truth.new_tensor([clip.weight for clip in batch.clips])
        repeats = batch.truth.new_tensor(counts, dtype=torch.long)
        truth, weights = torch.stack([batch.truth, weights]).repeat_interleave(
            repeats, 1, output_size=len(outputs)
        )
        return self.detector.target.loss(outputs, truth) * weights

    def _update(self, metrics: nn.ModuleDict, decisions: list[Decision], batch: Batch) -> None:
        target = self.detector.target
        truth = batch.truth if target.numeric else batch.truth.long()
        answers = {
            "prediction": truth.new_tensor(target.encode(d.prediction for d in decisions)),
            "score": batch.truth.new_tensor([d.score for d in decisions]),
        }
        for kind, collection in metrics.items():
            assert isinstance(collection, MetricCollection)
            collection.update(answers[kind], truth)

    def _log_all(self, metrics: nn.ModuleDict) -> None:
        for collection in metrics.values():
            assert isinstance(collection, MetricCollection)
            self.log_dict(collection)


def _prefixed(collections: dict[str, MetricCollection], prefix: str) -> nn.ModuleDict:
    for collection in collections.values():
        collection.prefix = prefix
    return nn.ModuleDict(collections)
