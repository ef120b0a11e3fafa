"""Features on disk, keyed by the audio's content, the settings and the code's version."""

from collections.abc import Sequence
from pathlib import Path

import torch
from filelock import FileLock
from torch import Tensor

from voicedetect.audio import store
from voicedetect.cache import Cache, read_array, write_array
from voicedetect.components import describe, fingerprint
from voicedetect.errors import UserError
from voicedetect.frontends.base import FrontEnd


def code_versions(frontend: FrontEnd) -> list[object]:
    return [store.VERSION, *([p.version, p.library_version()] for p in frontend.pieces())]


class FeatureMemo:
    """One front end's features of audio treated in one way, which `treatment` describes."""

    def __init__(self, cache: Cache, frontend: FrontEnd, treatment: object) -> None:
        room = cache.room("features")
        self.folders = {
            piece: room / fingerprint(describe(piece), code_versions(piece), treatment)
            for piece in frontend.pieces()
        }
        self._locks = cache.room("locks")

    def has(self, digest: str) -> bool:
        return all(read_array(file) is not None for file in self._files(digest))

    def fill(self, digests: Sequence[str], waveforms: Sequence[Tensor]) -> None:
        for piece, folder in self.folders.items():
            files = [folder / f"{digest}.npy" for digest in digests]
            absent = [at for at, file in enumerate(files) if read_array(file) is None]
            if absent:
                computed = piece.each([waveforms[at] for at in absent])
                for at, features in zip(absent, computed, strict=True):
                    write_array(files[at], features.cpu().numpy())

    def read(self, digest: str) -> Tensor:
        parts = []
        for file in self._files(digest):
            if (array := read_array(file)) is None:
                raise UserError(f"{file} left the cache during the run. Run the command again.")
            parts.append(torch.from_numpy(array))
        # A mapping holds its file open, so callers copy what they keep.
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def lock(self, digest: str) -> FileLock:
        """Lets concurrent jobs share out the work. Entries are whole without it."""
        name = fingerprint([folder.name for folder in self.folders.values()], digest)
        return FileLock(self._locks / f"{name[:3]}.lock")

    def _files(self, digest: str) -> list[Path]:
        return [folder / f"{digest}.npy" for folder in self.folders.values()]
