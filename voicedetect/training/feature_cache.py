"""The shortcuts past a fixed front end: its features on disk, and examples in memory."""

from collections import OrderedDict
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from voicedetect.audio import store
from voicedetect.audio.prepare import Preparation
from voicedetect.frontends.base import FrontEnd, Output, provenance
from voicedetect.frontends.transfers import on_host
from voicedetect.parts import describe
from voicedetect.storage.cache import Cache, read_arrays, write_arrays
from voicedetect.storage.digests import fingerprint
from voicedetect.training.clips import Clip

_CPU_BYTES = 512 * 2**20
_GPU_SHARE = 0.1  # of its memory, as other jobs may use it too


class FeatureFiles:
    """One front end's features, named by the audio's content, the settings and the code."""

    def __init__(
        self, cache: Cache, frontend: FrontEnd, preparation: Preparation, device_type: str
    ) -> None:
        made_by = [describe(frontend).plain(), provenance(frontend), store.VERSION, store.DECODERS]
        self.key = fingerprint(made_by, asdict(preparation), device_type)
        self.folder: Path | None = None
        # These would be a playable copy of the recording.
        if not (frontend.learns or frontend.audible or frontend.output is Output.SAMPLES):
            self.folder = cache.subfolder("features-v2") / self.key
            self.folder.mkdir(exist_ok=True)
            self.folder.touch()  # what was used longest ago is pruned first

    def has(self, clip: Clip) -> bool:
        file = self._file(clip)
        return file is not None and file.is_file()

    def read(self, clip: Clip) -> list[Tensor]:
        """For each part of the recording. Empty if they are not there."""
        file = self._file(clip)
        return [torch.from_numpy(array) for array in read_arrays(file)] if file else []

    def write(self, computed: list[tuple[Clip, list[Tensor]]]) -> None:
        kept = [(file, parts) for clip, parts in computed if (file := self._file(clip))]
        fetched = iter(on_host([part for _, parts in kept for part in parts]))
        for file, parts in kept:
            write_arrays(file, [part.numpy(force=True) for part in islice(fetched, len(parts))])

    def _file(self, clip: Clip) -> Path | None:
        if self.folder is None or (clip.effect and not clip.effect.recurs):
            return None
        return self.folder / f"{'-'.join(filter(None, clip.key))}.npy"


class ExampleMemory:
    """The examples that were used last, up to a budget. The jobs of one process share it."""

    def __init__(self) -> None:
        self._held: OrderedDict[tuple[str, ...], Tensor] = OrderedDict()
        self._bytes = 0

    def __contains__(self, key: tuple[str, ...]) -> bool:
        return key in self._held

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ExampleMemory, ()  # another process starts empty

    def get(self, key: tuple[str, ...]) -> Tensor | None:
        if (examples := self._held.get(key)) is not None:
            self._held.move_to_end(key)
        return examples

    def put(self, key: tuple[str, ...], examples: Tensor) -> None:
        self._held[key] = examples
        self._bytes += examples.untyped_storage().nbytes()
        while self._bytes > _budget(examples.device):
            self._bytes -= self._held.popitem(last=False)[1].untyped_storage().nbytes()

    def clear(self) -> None:
        self._held.clear()
        self._bytes = 0


def _budget(device: torch.device) -> float:
    if device.type != "cuda":
        return _CPU_BYTES
    return _GPU_SHARE * torch.cuda.get_device_properties(device).total_memory
