"""A batch's way from waveforms to examples, and the caches that spare a fixed front end."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor

from voicedetect.audio import store
from voicedetect.audio.augment import Augmented, Effect
from voicedetect.audio.prepare import Preparation
from voicedetect.audio.workers import in_workers
from voicedetect.components import describe
from voicedetect.components.code import code_digest, has_source
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.frontends.batching import in_batches, regrouped, to_device, to_host
from voicedetect.frontends.provenance import nested, provenance
from voicedetect.runtime.model import TaskModel, chunks
from voicedetect.storage.cache import Cache, read_arrays, write_arrays
from voicedetect.storage.digests import digest_of

_CPU_BYTES = 512 * 2**20
_GPU_SHARE = 0.1  # of its memory, as other jobs may use it too


class Clip(NamedTuple):
    """A recording, and what happens to it before it is prepared."""

    path: str
    digest: str
    seconds: float
    speaker: int
    truth: float | list[float]
    weight: float  # in a fit
    age: float  # NaN unless the weights adjust for it
    effect: Effect | None

    @property
    def key(self) -> tuple[str, str]:
        return self.digest, self.effect.key if self.effect else ""


@dataclass
class Batch:
    """What every loader of the `VoiceDataModule` gives."""

    rows: list[int]  # positions among the loader's clips
    clips: list[Clip]
    waveforms: list[Tensor | None]  # at 16 kHz; None where the cache makes it needless to read one
    truth: Tensor
    # Which one example of each clip is meant, as (index, of how many). Otherwise all are.
    segments: list[tuple[int, int]] | None = None
    crops: Tensor | None = None  # (B, samples), which then stand for the waveforms

    def to(self, device: torch.device) -> Self:
        truth = to_device(self.truth, device)
        if self.crops is not None:
            crops = to_device(self.crops, device)
            return replace(self, waveforms=list(crops), truth=truth, crops=crops)
        waveforms = [w if w is None else to_device(w, device) for w in self.waveforms]
        return replace(self, waveforms=waveforms, truth=truth)


class ExampleMemory:
    """The tensors that were used last, up to a budget. The jobs of one process share it."""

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
        if examples.untyped_storage().nbytes() > examples.nbytes:
            examples = examples.clone()  # or it would keep its whole batch
        self._held[key] = examples
        self._bytes += examples.nbytes
        budget: float = _CPU_BYTES
        if examples.is_cuda:
            budget = _GPU_SHARE * torch.cuda.get_device_properties(examples.device).total_memory
        while self._bytes > budget:
            self._bytes -= self._held.popitem(last=False)[1].nbytes

    def clear(self) -> None:
        self._held.clear()
        self._bytes = 0


class FeatureFiles:
    """One front end's features on disk, named by the audio's content, the settings and the code."""

    def __init__(
        self, cache: Cache, frontend: FrontEnd, preparation: Preparation, device_type: str
    ) -> None:
        made_by = [
            describe(frontend).to_dict(),
            provenance(frontend),
            store.VERSION,
            store.DECODERS,
        ]
        self.key = digest_of(made_by, asdict(preparation), device_type)
        self.folder: Path | None = None
        is_playable = frontend.audible or frontend.output is Output.SAMPLES
        is_known = all(has_source(type(module)) for module in nested(frontend))
        if is_known and not frontend.learns and not is_playable:
            self.folder = cache.subfolder("features-v2") / self.key
            self.folder.mkdir(exist_ok=True)
            self.folder.touch()  # what was used longest ago is pruned first

    def has(self, clip: Clip) -> bool:
        file = self._file(clip)
        return file is not None and file.is_file()

    def read(self, clip: Clip) -> list[Tensor]:
        """The features of each chunk of the recording. Empty if they are not there."""
        file = self._file(clip)
        return [torch.from_numpy(array) for array in read_arrays(file)] if file else []

    def write(self, computed: list[tuple[Clip, list[Tensor]]]) -> None:
        kept = [(file, parts) for clip, parts in computed if (file := self._file(clip))]
        fetched = regrouped(to_host([t for _, parts in kept for t in parts]), [p for _, p in kept])
        for (file, _), parts in zip(kept, fetched, strict=True):
            write_arrays(file, [part.numpy(force=True) for part in parts])

    def _file(self, clip: Clip) -> Path | None:
        if self.folder is None or (clip.effect and not clip.effect.recurs):
            return None
        return self.folder / f"{'-'.join(filter(None, clip.key))}.npy"


class Extractor:
    """Runs a model's route from a clip to its examples, except where a cache has the result."""

    def __init__(
        self, model: TaskModel, cache: Cache, device_type: str, memory: ExampleMemory | None
    ) -> None:
        self.model, self.network, self.audio = model, model.network, store.AudioStore(cache)
        frontend, view = self.network.frontend, self.network.view
        self.files = [
            (piece, FeatureFiles(cache, piece, model.preparation, device_type))
            for piece in frontend.pieces()
        ]
        self.memory = None if frontend.learns else memory
        cut_by = [describe(view).to_dict(), code_digest(type(view))]
        self.key = digest_of([files.key for _, files in self.files], cut_by)

    def needs_waveform(self, clip: Clip) -> bool:
        if self.memory is not None and (self.key, *clip.key) in self.memory:
            return False
        return not all(files.has(clip) for _, files in self.files)

    def waveforms(self, clips: list[Clip]) -> list[Tensor]:
        """Decodes and prepares the clips."""
        tasks = []
        for clip in clips:
            again = self.network.frontend.learns or isinstance(clip.effect, Augmented)
            path = str(Path(clip.path).absolute())
            tasks.append((path, clip.digest, clip.effect, self.model.preparation, again))
        prepared = in_workers(self.audio.prepared, tasks, torch.get_num_threads())
        return list(map(torch.from_numpy, prepared))

    def __call__(self, batch: Batch) -> list[Tensor]:
        """All the examples of each of the batch's clips."""
        keys = [(self.key, *clip.key) for clip in batch.clips]
        found = {} if self.memory is None else {key: self.memory.get(key) for key in keys}
        absent = {key: at for at, key in enumerate(keys) if found.get(key) is None}
        features = self._features(batch, [*absent.values()])
        cut = in_batches(self._examples, list(chain(*features)))
        for key, parts in zip(absent, regrouped(cut, features), strict=True):
            examples = found[key] = torch.cat(parts) if len(parts) > 1 else parts[0]
            if self.memory is not None:
                self.memory.put(key, examples)
        return [found[key] for key in keys]  # type: ignore[misc]

    def _examples(self, features: Tensor, frames: Tensor) -> Sequence[Tensor]:
        examples, counts = self.network.examples(features, frames)
        return examples.split(counts.tolist())

    def _features(self, batch: Batch, wanted: list[int]) -> list[list[Tensor]]:
        """(channels, frames) for each chunk of the clips at these positions."""
        device, by_piece = self.network.device, []
        for piece, files in self.files:
            found = {at: files.read(batch.clips[at]) for at in wanted}
            if absent := {at: chunks(self._waveform(batch, at)) for at in found if not found[at]}:
                computed = regrouped(piece.each(list(chain(*absent.values()))), [*absent.values()])
                found |= dict(zip(absent, computed, strict=True))
                files.write([(batch.clips[at], found[at]) for at in absent])
            by_piece.append([[to_device(part, device) for part in found[at]] for at in wanted])
        return [
            [torch.cat(pieces) for pieces in zip(*of_clip, strict=True)]
            for of_clip in zip(*by_piece, strict=True)
        ]

    def _waveform(self, batch: Batch, at: int) -> Tensor:
        if (waveform := batch.waveforms[at]) is None:  # the cache's entry was damaged or removed
            (read,) = self.waveforms([batch.clips[at]])
            waveform = batch.waveforms[at] = read.to(self.network.device)
        return waveform
