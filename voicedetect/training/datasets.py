"""Clips as datasets of waveforms: whole recordings, or one segment of one at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.data import Dataset

from voicedetect.training.clips import Batch, Clip
from voicedetect.training.extractor import Extractor


class Recordings(Dataset):
    def __init__(self, clips: Sequence[Clip], extractor: Extractor) -> None:
        self.clips, self.extractor = clips, extractor

    def __len__(self) -> int:
        return len(self.clips)

    def __getitems__(self, rows: list[int]) -> Batch:
        clips, read = [self.clips[row] for row in rows], dict[tuple[str, str], Tensor]()
        for clip in clips:
            if clip.key not in read and self.extractor.needs_waveform(clip):
                read[clip.key] = self.extractor.waveform(clip)
        truth = torch.tensor([clip.truth for clip in clips], dtype=torch.float32)
        return Batch(list(rows), clips, [read.get(clip.key) for clip in clips], truth)

    def by_length(self, seconds: float) -> list[list[int]]:
        """Batches of rows of similar length, each with at most `seconds` of audio or one row."""
        batches: list[list[int]] = []
        for row in sorted(range(len(self)), key=lambda row: self.clips[row].seconds):
            if not batches or (len(batches[-1]) + 1) * self.clips[row].seconds > seconds:
                batches.append([])
            batches[-1].append(row)
        return batches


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
