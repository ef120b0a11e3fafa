"""A batch's way from waveforms to examples, on the detector's device."""

from itertools import chain, islice
from pathlib import Path

import torch
from torch import Tensor

from voicedetect.audio.effects import Augmented
from voicedetect.audio.store import AudioStore
from voicedetect.audio.workers import in_workers
from voicedetect.detector import Detector
from voicedetect.frontends.transfers import sent
from voicedetect.frontends.windows import parts_of
from voicedetect.parts import describe
from voicedetect.parts.code import code_digest
from voicedetect.storage.cache import Cache
from voicedetect.storage.digests import fingerprint
from voicedetect.training.clips import Batch, Clip
from voicedetect.training.feature_cache import ExampleMemory, FeatureFiles


class Extractor:
    """Runs a detector's front end and view, except where a cache has what they would give."""

    def __init__(
        self, detector: Detector, cache: Cache, device_type: str, memory: ExampleMemory | None
    ) -> None:
        self.detector, self.audio = detector, AudioStore(cache)
        self.files = [
            (piece, FeatureFiles(cache, piece, detector.preparation, device_type))
            for piece in detector.frontend.pieces()
        ]
        self.memory = None if detector.frontend.learns else memory
        view = [describe(detector.view).plain(), code_digest(type(detector.view))]
        self.key = fingerprint([files.key for _, files in self.files], view)

    def needs_waveform(self, clip: Clip) -> bool:
        if self.memory is not None and (self.key, *clip.key) in self.memory:
            return False
        return not all(files.has(clip) for _, files in self.files)

    def waveforms(self, clips: list[Clip]) -> list[Tensor]:
        tasks, preparation = [], self.detector.preparation
        for clip in clips:
            again = self.detector.frontend.learns or isinstance(clip.effect, Augmented)
            path = str(Path(clip.path).absolute())
            tasks.append((path, clip.digest, clip.effect, preparation, again))
        prepared = in_workers(self.audio.prepared, tasks, torch.get_num_threads())
        return list(map(torch.from_numpy, prepared))

    def __call__(self, batch: Batch) -> list[Tensor]:
        """All the examples of each of the batch's clips."""
        keys = [(self.key, *clip.key) for clip in batch.clips]
        found = {} if self.memory is None else {key: self.memory.get(key) for key in keys}
        absent = {key: at for at, key in enumerate(keys) if found.get(key) is None}
        for key, parts in zip(absent, self.features(batch, [*absent.values()]), strict=True):
            first, *others = map(self.detector.cut, parts)
            examples = found[key] = torch.cat([first, *others]) if others else first
            if self.memory is not None:
                self.memory.put(key, examples)
        return [found[key] for key in keys]  # type: ignore[misc]

    def features(self, batch: Batch, wanted: list[int]) -> list[list[Tensor]]:
        """(C, F) for each part of the clips at these positions."""
        device, by_piece = self.detector.device, []
        for piece, files in self.files:
            found = {at: files.read(batch.clips[at]) for at in wanted}
            if absent := {
                at: parts_of(self._on_device(batch, at)) for at in found if not found[at]
            }:
                computed = iter(piece.each(list(chain(*absent.values()))))
                for at, parts in absent.items():
                    found[at] = list(islice(computed, len(parts)))
                files.write([(batch.clips[at], found[at]) for at in absent])
            by_piece.append([[sent(part, device) for part in found[at]] for at in wanted])
        return [
            [torch.cat(pieces) for pieces in zip(*of_clip, strict=True)]
            for of_clip in zip(*by_piece, strict=True)
        ]

    def _on_device(self, batch: Batch, at: int) -> Tensor:
        if (waveform := batch.waveforms[at]) is None:  # the cache's entry was damaged or removed
            (read,) = self.waveforms([batch.clips[at]])
            waveform = batch.waveforms[at] = read.to(self.detector.device)
        return waveform
