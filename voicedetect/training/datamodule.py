"""From a split's recordings to what Lightning trains on."""

from typing import Any

import pandas as pd
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler

from voicedetect.audio.augment import Augmentation
from voicedetect.detector import Detector
from voicedetect.protocol.folds import Split
from voicedetect.training.examples import Examples
from voicedetect.training.extraction import Extractor

_STANDARDISE_ROWS = 4096


class VoiceDataModule(LightningDataModule):
    """Streams waveforms through the front end, and fits the standardiser on the training side.

    With no `batch_size`, the one training batch is a `WholeSet`, already standardised.
    """

    def __init__(
        self,
        split: Split,
        detector: Detector,
        extractor: Extractor,
        batch_size: int | None,
        augmentation: Augmentation | None,
        seed: int,
    ) -> None:
        super().__init__()
        self.split, self.detector, self.extractor = split, detector, extractor
        self.batch_size, self.augmentation, self.seed = batch_size, augmentation, seed

    def setup(self, stage: str) -> None:
        # All sides in one pass, so that batches and their rounding do not depend on the fold.
        everyone = pd.concat([self.split.train, self.split.validation, self.split.test])
        self.features = dict(zip(everyone.index, self.extractor.features(everyone), strict=True))
        self.training = self._training_examples(epoch=0)
        standardiser = self.detector.standardiser
        if self.batch_size:
            standardiser.fit(self.training.by_recording())
            return
        self.whole = self.training.whole()
        chunks = self.whole.inputs.split(_STANDARDISE_ROWS)
        standardiser.fit(chunks)
        for chunk in chunks:
            chunk.copy_(standardiser(chunk))

    def train_dataloader(self) -> DataLoader:
        if not self.batch_size:
            return DataLoader([self.whole], batch_size=None, collate_fn=_as_is)  # type: ignore[arg-type]
        assert self.trainer is not None
        if self.augmentation and self.trainer.current_epoch:
            self.training = self._training_examples(self.trainer.current_epoch)
        ranks, rank = self.trainer.world_size, self.trainer.global_rank
        sampler: DistributedSampler = DistributedSampler(self.training, ranks, rank, seed=self.seed)
        batch_size = max(1, self.batch_size // ranks)
        return DataLoader(self.training, batch_size, sampler=sampler, collate_fn=_as_is)

    def val_dataloader(self) -> DataLoader:
        # Every process validates on all of it, so none is padded with repeats.
        table = self.split.validation
        features = [self.features[row] for row in table.index]
        examples = Examples(table, features, self.detector, hold=True)
        return DataLoader(examples, self.batch_size, collate_fn=_as_is)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # examples are cut on the device

    def _training_examples(self, epoch: int) -> Examples:
        table = self.split.train
        features = [self.features[row] for row in table.index]
        copies = self.augmentation.copies if self.augmentation else 0
        for copy in range(epoch * copies, (epoch + 1) * copies):
            assert self.augmentation is not None
            features += self.extractor.augmented(
                table, self.augmentation, self.seed, copy, keep=not self.batch_size
            )
        repeated = pd.concat([table] * (1 + copies))
        return Examples(repeated, features, self.detector, hold=bool(self.batch_size))


def _as_is(batch: Any) -> Any:
    return batch
