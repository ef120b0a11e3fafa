"""Clips as datasets of waveforms: whole recordings, or one segment of one at a time."""

from collections.abc import Sequence

import torch
from torch.utils.data import Dataset

from voicedetect.training.clips import Batch, Clip
from voicedetect.training.extractor import Extractor


class Recordings(Dataset):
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
