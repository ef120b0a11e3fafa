"""Runs a front end over recordings on the training device, computing each feature once."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
import torch
from filelock import Timeout
from torch import Tensor

from voicedetect.audio.augment import Augmentation
from voicedetect.audio.mp3 import mp3_round_trip
from voicedetect.audio.prepare import Preparation
from voicedetect.audio.store import AudioStore
from voicedetect.cache import Cache
from voicedetect.components import describe, fingerprint
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.frontends.memo import FeatureMemo
from voicedetect.progress import progress
from voicedetect.training.waveforms import Waveforms

Features = Callable[[], Tensor]  # fetches one recording's (C, F) features

_BATCH_SECONDS = {"cpu": 120, "cuda": 2000}
# The folds of one system draw the same augmented copies. Vectors are small enough to keep.
_augmented_vectors: dict[str, dict[tuple[str, int], Tensor]] = {}


class Extractor:
    def __init__(
        self, frontend: FrontEnd, preparation: Preparation, cache: Cache, device: torch.device
    ) -> None:
        self.frontend, self.preparation = frontend.to(device), preparation
        self.cache, self.audio, self.device = cache, AudioStore(cache), device
        self.batch_seconds = _BATCH_SECONDS.get(device.type, _BATCH_SECONDS["cpu"])

    def features(self, table: pd.DataFrame, mp3_kbps: int | None = None) -> list[Features]:
        treatment = [asdict(self.preparation), mp3_kbps, self.device.type]
        memo = FeatureMemo(self.cache, self.frontend, treatment)
        effect = (lambda samples, _: mp3_round_trip(samples, mp3_kbps)) if mp3_kbps else None
        absent = table[[not memo.has(digest) for digest in table["digest"]]]
        waveforms = Waveforms(absent, self.audio, self.preparation, effect)
        with progress(None, "features", total=len(absent), unit="recording") as bar:
            for batch in waveforms.loader(self._claim(waveforms, memo)):
                digests = [waveforms.digests[row] for row in batch.rows]
                memo.fill(digests, batch.unpadded(self.device))
                bar.update(len(digests))
        return [partial(memo.read, digest) for digest in table["digest"]]

    def augmented(
        self, table: pd.DataFrame, augmentation: Augmentation, seed: int, copy: int, keep: bool
    ) -> list[Features]:
        """One random copy of each recording, which never reaches the disk."""

        def effect(samples: np.ndarray, digest: str) -> np.ndarray:
            return augmentation(samples, np.random.default_rng([seed, copy, int(digest, 16)]))

        known: dict[tuple[str, int], Tensor] = {}
        if keep and self.frontend.output is Output.VECTOR:
            recipe = [describe(self.frontend), asdict(self.preparation), asdict(augmentation)]
            key = fingerprint(recipe, seed, self.device.type)
            known = _augmented_vectors.pop(key, known)
            _augmented_vectors.clear()
            _augmented_vectors[key] = known
        absent = table[[(digest, copy) not in known for digest in table["digest"]]]
        waveforms = Waveforms(absent, self.audio, self.preparation, effect)
        batches = waveforms.batches(self.batch_seconds)
        for batch in progress(waveforms.loader(batches), "augmenting", unit="batch"):
            computed = self.frontend.each(batch.unpadded(self.device))
            for row, features in zip(batch.rows, computed, strict=True):
                known[waveforms.digests[row], copy] = features.cpu()
        return [partial(known.__getitem__, (digest, copy)) for digest in table["digest"]]

    def _claim(self, waveforms: Waveforms, memo: FeatureMemo) -> Iterator[list[int]]:
        """Yields batches while holding their locks, and leaves those in others' hands to last."""
        queue = [(rows, 0) for rows in waveforms.batches(self.batch_seconds)]
        for rows, timeout in queue:
            try:
                with memo.lock(waveforms.digests[rows[0]]).acquire(timeout):
                    if absent := [row for row in rows if not memo.has(waveforms.digests[row])]:
                        yield absent
            except Timeout:
                queue.append((rows, -1))
