"""Decodes each file once, and remembers its samples and what was measured on them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count

from voicedetect.audio import RATE
from voicedetect.audio.copies import signature
from voicedetect.audio.decode import content_digest, decode
from voicedetect.audio.prepare import check_usable, level_dbfs
from voicedetect.errors import UnusableAudio, UserError
from voicedetect.progress import progress
from voicedetect.storage.cache import Cache, read_array, read_record, write_array, write_record

VERSION = 1  # raise when decoding, preparation or a measurement changes
FACTS = ["digest", "signature", "rate", "duration", "level", "clipped", "problem"]


class AudioStore:
    def __init__(self, cache: Cache) -> None:
        self.folder = cache.subfolder(f"audio-v{VERSION}")

    def survey(self, paths: list[str]) -> list[dict[str, Any]]:
        """The `FACTS` of each file. An unusable file has only its `problem`."""
        pool = ThreadPoolExecutor(min(cpu_count(), 8))
        try:
            facts = pool.map(self._facts, map(Path, paths))
            return list(progress(facts, "checking audio", total=len(paths), unit="file"))
        finally:
            pool.shutdown(cancel_futures=True)

    def samples(self, path: str, digest: str) -> np.ndarray:
        file = self.folder / f"{digest}.npy"
        if (samples := read_array(file)) is not None:
            return np.asarray(samples)
        try:
            audio = decode(Path(path))
        except UnusableAudio as problem:
            raise UserError(f"{path} is now {problem}. Run the command again.") from problem
        if audio.digest != digest:
            raise UserError(f"{path} changed during the run. Run the command again.")
        write_array(file, audio.samples)
        return audio.samples

    def _facts(self, path: Path) -> dict[str, Any]:
        try:
            file = self.folder / f"{content_digest(path)}.json"
            if (known := read_record(file)) is not None:
                return known
            audio = decode(path)
            check_usable(audio.samples)
        except UnusableAudio as problem:
            return {"problem": str(problem)}
        facts = {
            "digest": audio.digest,
            "signature": signature(audio.samples),
            "rate": audio.source_rate,
            "duration": round(len(audio.samples) / RATE, 4),
            "level": round(level_dbfs(audio.samples), 2),
            "clipped": audio.clipped,
            "problem": "",
        }
        write_array(self.folder / f"{audio.digest}.npy", audio.samples)
        write_record(file, facts)
        return facts
