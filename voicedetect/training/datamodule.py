"""Streams the waveforms of a split's sides, as whole recordings, segments or random crops."""

import math
import random
from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from voicedetect.audio.augment import Augmentation, Augmented, Effect
from voicedetect.components import describe
from voicedetect.protocol.folds import Split
from voicedetect.storage.digests import digest_of
from voicedetect.training.crops import Crops, augment
from voicedetect.training.features import Batch, Clip, ExampleMemory, Extractor


class Recordings(Dataset):
    """Gives a `Batch` of whole recordings, and decodes only those whose features are not cached."""

    def __init__(self, clips: Sequence[Clip], extractor: Extractor) -> None:
        self.clips, self.extractor = clips, extractor

    def __len__(self) -> int:
        return len(self.clips)

    def __getitems__(self, rows: list[int]) -> Batch:
        clips = [self.clips[row] for row in rows]
        needed = {clip.key: clip for clip in clips if self.extractor.needs_waveform(clip)}
        read = dict(zip(needed, self.extractor.waveforms([*needed.values()]), strict=True))
        truth = torch.tensor([clip.truth for clip in clips], dtype=torch.float32)
        return Batch(list(rows), clips, [read.get(clip.key) for clip in clips], truth)


class ByLength(Dataset):
    """Whole batches of recordings of similar length: at most `seconds` of audio, or one."""

    def __init__(self, recordings: Recordings, seconds: float) -> None:
        self.recordings, clips = recordings, recordings.clips
        self.batches: list[list[int]] = []
        for row in sorted(range(len(clips)), key=lambda row: clips[row].seconds):
            if not self.batches or (len(self.batches[-1]) + 1) * clips[row].seconds > seconds:
                self.batches.append([])
            self.batches[-1].append(row)

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Batch:
        return self.recordings.__getitems__(self.batches[index])


class Segments(Dataset):
    """An item per example. It brings its whole waveform, which the front end needs as context."""

    def __init__(self, recordings: Recordings, counts: Sequence[int]) -> None:
        self.recordings = recordings
        self.items = [(row, (at, n)) for row, n in enumerate(counts) for at in range(n)]

    def __len__(self) -> int:
        return len(self.items)

    def __getitems__(self, indices: list[int]) -> Batch:
        rows, segments = zip(*(self.items[index] for index in indices), strict=True)
        batch = self.recordings.__getitems__(list(rows))
        batch.segments = list(segments)
        return batch


_BATCH_SECONDS = {"cpu": 120, "cuda": 2000}
_FEWEST_RECORDINGS = 4  # in a minibatch, so that it usually has every class


class VoiceDataModule(LightningDataModule):
    """Every loader gives `Batch`es. With no `batch_size`, training gets each recording once.

    With one, training gets shuffled minibatches of that many examples. If the front end learns,
    they are whole recordings with about that many, since each costs a pass of the front end.
    With `crop_s` too, they are fresh random crops of that length, augmented on the device.
    """

    def __init__(
        self,
        split: Split,
        extractor: Extractor,
        batch_size: int | None = None,
        crop_s: float | None = None,
        augmentation: Augmentation | None = None,
        test_effect: Effect | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.split, self.extractor, self.batch_size = split, extractor, batch_size
        self.augmentation, self.test_effect, self.seed = augmentation, test_effect, seed
        self.crop_s, self._waveforms = crop_s, ExampleMemory()
        self.example_counts: list[int] = []  # of each training clip, once they have been seen

    def train_dataloader(self) -> DataLoader:
        if not self.batch_size:
            return self.each_training_clip()
        assert self.trainer is not None
        epoch, size = self.trainer.current_epoch, self.batch_size
        recordings = self._training(epoch)
        items: Recordings | Segments | Crops = Segments(recordings, self.example_counts)
        if self.crop_s:
            sources = self.extractor, self._waveforms, self.augmentation
            items = Crops(recordings.clips, self.crop_s, *sources, seed=(self.seed, epoch))
        elif self.extractor.network.frontend.learns:
            size = max(min(size, _FEWEST_RECORDINGS), size * len(recordings) // len(items))
            items = recordings
        ranks, rank = self.trainer.world_size, self.trainer.global_rank
        sampler: DistributedSampler = DistributedSampler(items, ranks, rank, seed=self.seed)
        return DataLoader(items, max(1, size // ranks), sampler=sampler, collate_fn=_as_is)

    def each_training_clip(self) -> DataLoader:
        """In an order that differs between jobs, which then fill a cold cache for each other."""
        assert self.trainer is not None
        batches = self._by_length(self._training(epoch=0))
        job = [describe(self.extractor.network.classifier).to_dict(), self.trainer.global_rank]
        random.Random(digest_of(job, self.split.train["digest"].tolist())).shuffle(batches.batches)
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

    def on_after_batch_transfer(self, batch: Batch, _: int) -> Batch:
        if batch.crops is not None and self.augmentation:
            batch.crops = augment(batch.crops, self.augmentation, self.extractor.model.preparation)
            batch.waveforms = list(batch.crops)
        return batch

    def _training(self, epoch: int) -> Recordings:
        """The recordings as they are, then this epoch's augmented copies."""
        clips = plain = self._clips(self.split.train)
        if (augmentation := self.augmentation) and not self.crop_s:
            copies = range(epoch * augmentation.copies, (epoch + 1) * augmentation.copies)
            effects = [Augmented(augmentation, self.seed, copy) for copy in copies]
            clips = plain + [clip._replace(effect=effect) for effect in effects for clip in plain]
        return Recordings(clips, self.extractor)

    def _clips(self, table: pd.DataFrame, effect: Effect | None = None) -> list[Clip]:
        speakers = pd.factorize(table["speaker"])[0].tolist()
        taught = [self.extractor.model.target.truth(table).tolist()]
        for name, otherwise in {"weight": 1.0, "levelled_age": math.nan}.items():
            taught.append(table[name].tolist() if name in table else [otherwise] * len(table))
        columns = [table[name].tolist() for name in ("path", "digest", "duration")]
        return [Clip._make((*row, effect)) for row in zip(*columns, speakers, *taught, strict=True)]

    def _in_order(self, clips: list[Clip]) -> DataLoader:
        return DataLoader(
            self._by_length(Recordings(clips, self.extractor)), None, collate_fn=_as_is
        )

    def _by_length(self, recordings: Recordings) -> ByLength:
        device = self.extractor.network.device.type
        return ByLength(recordings, _BATCH_SECONDS.get(device, _BATCH_SECONDS["cpu"]))


def _as_is(batch: Any) -> Any:
    return batch
