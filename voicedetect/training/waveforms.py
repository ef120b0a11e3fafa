"""Prepared waveforms, streamed in batches of similar length."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from voicedetect.audio.prepare import Preparation
from voicedetect.audio.store import AudioStore

Effect = Callable[[np.ndarray, str], np.ndarray]  # of a recording's samples and its digest


class WaveformBatch(NamedTuple):
    rows: list[int]
    waveforms: Tensor  # (B, samples), padded with zeros
    lengths: list[int]

    def unpadded(self, device: torch.device) -> list[Tensor]:
        waveforms = self.waveforms.to(device)
        return [row[:length] for row, length in zip(waveforms, self.lengths, strict=True)]


class Waveforms(Dataset):
    """An `effect`, such as MP3 coding, happens to a recording before it is prepared."""

    def __init__(
        self,
        table: pd.DataFrame,
        audio: AudioStore,
        preparation: Preparation,
        effect: Effect | None = None,
    ) -> None:
        self.paths, self.digests = table["path"].tolist(), table["digest"].tolist()
        self.durations = table["duration"].tolist()
        self.audio, self.preparation, self.effect = audio, preparation, effect

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> tuple[int, Tensor]:
        samples = self.audio.samples(self.paths[row], self.digests[row])
        if self.effect:
            samples = self.effect(samples, self.digests[row])
        return row, torch.from_numpy(self.preparation(samples))

    def batches(self, seconds: float) -> list[list[int]]:
        """Rows in order of length, cut so that no padded batch exceeds `seconds` of audio."""
        batches: list[list[int]] = []
        for row in sorted(range(len(self)), key=lambda r: (self.durations[r], self.digests[r])):
            if not batches or (len(batches[-1]) + 1) * self.durations[row] > seconds:
                batches.append([])
            batches[-1].append(row)
        return batches

    def loader(self, batches: Iterable[list[int]]) -> DataLoader:
        # Its own generator, or a cold cache would use up random numbers that a warm one does not.
        return DataLoader(
            self, batch_sampler=batches, collate_fn=_collate, generator=torch.Generator()
        )


def _collate(items: list[tuple[int, Tensor]]) -> WaveformBatch:
    rows, waveforms = zip(*items, strict=True)
    padded = waveforms[0][None] if len(items) == 1 else pad_sequence(list(waveforms), True)
    return WaveformBatch(list(rows), padded, [len(waveform) for waveform in waveforms])
