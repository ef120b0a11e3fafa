"""Streams the waveforms of a split's sides."""

import math
import random
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler

from voicedetect.audio.augment import Augmentation
from voicedetect.audio.effects import Augmented, Effect
from voicedetect.parts import describe
from voicedetect.protocol.folds import Split
from voicedetect.storage.digests import fingerprint
from voicedetect.training.clips import Batch, Clip
from voicedetect.training.datasets import ByLength, Recordings, Segments
from voicedetect.training.extractor import Extractor

_BATCH_SECONDS = {"cpu": 120, "cuda": 2000}
_FEWEST_RECORDINGS = 4  # in a minibatch, so that it usually has every class


class VoiceDataModule(LightningDataModule):
    """Every loader gives `Batch`es. With no `batch_size`, training gets each recording once.

    With one, training gets shuffled minibatches of that many examples. If the front end learns,
    they are whole recordings with about that many, since each costs a pass of the front end.
    """

    def __init__(
        self,
        split: Split,
        extractor: Extractor,
        batch_size: int | None = None,
        augmentation: Augmentation | None = None,
        test_effect: Effect | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.split, self.extractor, self.batch_size = split, extractor, batch_size
        self.augmentation, self.test_effect, self.seed = augmentation, test_effect, seed
        self.example_counts: list[int] = []  # of each training clip, once they have been seen

    def train_dataloader(self) -> DataLoader:
        if not self.batch_size:
            return self.each_training_clip()
        assert self.trainer is not None
        recordings, size = self._training(self.trainer.current_epoch), self.batch_size
        items: Recordings | Segments = Segments(recordings, self.example_counts)
        if self.extractor.detector.frontend.learns:
            size = max(min(size, _FEWEST_RECORDINGS), size * len(recordings) // len(items))
            items = recordings
        ranks, rank = self.trainer.world_size, self.trainer.global_rank
        sampler: DistributedSampler = DistributedSampler(items, ranks, rank, seed=self.seed)
        return DataLoader(items, max(1, size // ranks), sampler=sampler, collate_fn=_as_is)

    def each_training_clip(self) -> DataLoader:
        """In an order that differs between jobs, which then fill a cold cache for each other."""
        assert self.trainer is not None
        batches = self._by_length(self._training(epoch=0))
        job = [describe(self.extractor.detector.classifier).plain(), self.trainer.global_rank]
        random.Random(fingerprint(job, self.split.train["digest"].tolist())).shuffle(
            batches.batches
        )
        # Its own generator, so that this pass draws none of the fit's random numbers.
        return DataLoader(batches, None, collate_fn=_as_is, generator=torch.Generator())

    def val_dataloader(self) -> DataLoader:
        # Every process validates on all of it, so none is padded with repeats.
        return self._in_order(self._clips(self.split.validation))

    def test_dataloader(self) -> DataLoader:
        return self._in_order(self._clips(self.split.test, self.test_effect))

    def predict_dataloader(self) -> DataLoader:
        return self.test_dataloader()

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, _: int) -> Batch:
        return batch.to(device)

    def _training(self, epoch: int) -> Recordings:
        """The recordings as they are, then this epoch's augmented copies."""
        clips = plain = self._clips(self.split.train)
        if augmentation := self.augmentation:
            copies = range(epoch * augmentation.copies, (epoch + 1) * augmentation.copies)
            effects = [Augmented(augmentation, self.seed, copy) for copy in copies]
            clips = plain + [clip._replace(effect=effect) for effect in effects for clip in plain]
        return Recordings(clips, self.extractor)

    def _clips(self, table: pd.DataFrame, effect: Effect | None = None) -> list[Clip]:
        speakers = pd.factorize(table["speaker"])[0].tolist()
        taught = [self.extractor.detector.target.encode(table["label"]).tolist()]
        for name, otherwise in {"weight": 1.0, "levelled_age": math.nan}.items():
            taught.append(table[name].tolist() if name in table else [otherwise] * len(table))
        columns = [table[name].tolist() for name in ("path", "digest", "duration")]
        return [Clip._make((*row, effect)) for row in zip(*columns, speakers, *taught, strict=True)]

    def _in_order(self, clips: list[Clip]) -> DataLoader:
        return DataLoader(
            self._by_length(Recordings(clips, self.extractor)), None, collate_fn=_as_is
        )

    def _by_length(self, recordings: Recordings) -> ByLength:
        device = self.extractor.detector.device.type
        return ByLength(recordings, _BATCH_SECONDS.get(device, _BATCH_SECONDS["cpu"]))


def _as_is(batch: Any) -> Any:
    return batch
