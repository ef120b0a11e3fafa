"""Measures each file once. Samples are held only in memory, since they are patients' voices."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import av
import numpy as np
import soxr

from voicedetect.audio import RATE
from voicedetect.audio.augment import Compressed, Effect
from voicedetect.audio.decode import content_digest, decode
from voicedetect.audio.duplicates import landmarks, signature
from voicedetect.audio.prepare import Preparation, check_usable, level_dbfs, trimmed
from voicedetect.audio.sound_classifier import WEIGHTS
from voicedetect.audio.stats import SignalStats
from voicedetect.audio.workers import allowed_cores, in_threads, in_workers
from voicedetect.errors import UnusableAudio, UserError
from voicedetect.progress import progress
from voicedetect.storage.cache import STATS_FOLDER, Cache, read_record, write_record
from voicedetect.storage.digests import digest_of

VERSION = 4  # raise when decoding, preparation or an effect changes
_STATS_VERSION = 6  # and this when a measurement does
DECODERS = {"av": av.__version__, "soxr": soxr.__version__}
COLUMNS = [
    *("digest", "signature", "landmarks", "rate", "duration", "level", "clipped"),
    *("stats", "remark", "problem", "code"),
]
_HELD_BYTES = 256 * 2**20


class AudioStore:
    """Gives a corpus's signal statistics from the cache, and its samples from the files."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._held: dict[str, np.ndarray] = {}
        self._bytes = 0

    def __reduce__(self) -> tuple[type, tuple[Cache]]:
        return AudioStore, (self.cache,)  # another process starts empty

    def survey(self, paths: list[str]) -> list[dict[str, Any]]:
        """Returns the `COLUMNS` of each file, or only `problem` and `code` if it is unusable."""
        self.cache.remove_retired()
        folder, cores = self._folder(), allowed_cores()
        tasks = [(Path(path).absolute(), folder) for path in paths]
        known = _with_progress(in_threads(_cached_row, tasks, cores), len(tasks))
        fresh = [entry for entry in known if not isinstance(entry, dict)]
        measured = iter(_with_progress(in_workers(_measure_row, fresh, cores), len(fresh)))
        rows = [entry if isinstance(entry, dict) else next(measured) for entry in known]
        return [
            row if row["problem"] else row | {"stats": SignalStats.from_dict(row["stats"])}
            for row in rows
        ]

    def stats_under(
        self, effect: Effect, paths: Iterable[str], digests: Iterable[str]
    ) -> list[SignalStats]:
        """Returns the statistics that surveyed recordings would have after the effect."""
        found, folder = [], self._folder()
        coding = ("mp3", float(effect.kbps)) if isinstance(effect, Compressed) else ("", 0.0)
        for path, digest in zip(paths, digests, strict=True):
            if (fields := read_record(file := folder / f"{digest}-{effect.key}.json")) is None:
                voice = trimmed(effect(self.samples(path, digest), digest))
                fields = SignalStats.measure(voice, *coding).to_dict()
                write_record(file, fields)
            found.append(SignalStats.from_dict(fields))
        return found

    def prepared(
        self, path: str, digest: str, effect: Effect | None, preparation: Preparation, hold: bool
    ) -> np.ndarray:
        """Returns a recording's samples after the effect, if any, and the preparation."""
        samples = self.samples(path, digest, hold)
        return preparation(effect(samples, digest) if effect else samples)

    def samples(self, path: str, digest: str, hold: bool = False) -> np.ndarray:
        """Decodes a surveyed file. `hold` keeps the samples in memory, so do not change them."""
        if digest in self._held:
            return self._held[digest]
        try:
            audio = decode(Path(path))
        except UnusableAudio as problem:
            raise UserError(f"{path} is now {problem}. Run the command again.") from problem
        if audio.digest != digest:
            raise UserError(f"{path} changed during the run. Run the command again.")
        if hold and self._bytes + audio.samples.nbytes <= _HELD_BYTES:
            self._held[digest] = audio.samples
            self._bytes += audio.samples.nbytes
        return audio.samples

    def _folder(self) -> Path:
        classifier = zlib.crc32(WEIGHTS.read_bytes())
        version = digest_of(VERSION, _STATS_VERSION, DECODERS, classifier)[:8]
        return self.cache.subfolder(STATS_FOLDER) / version


def _with_progress(rows: Iterable[Any], count: int) -> list[Any]:
    return list(progress(rows, "checking audio", total=count, unit="files"))


def _cached_row(path: Path, folder: Path) -> dict[str, Any] | tuple[Path, Path]:
    """Returns the file's cached row, or else the arguments of `_measure_row`."""
    try:
        record = folder / f"{content_digest(path)}.json"
    except UnusableAudio as problem:
        return {"problem": str(problem), "code": problem.code}
    return read_record(record) or (path, record)


def _measure_row(path: Path, record: Path) -> dict[str, Any]:
    try:
        audio = decode(path)
        voice = check_usable(audio.samples)
    except UnusableAudio as problem:
        return {"problem": str(problem), "code": problem.code}
    row = {
        "digest": audio.digest,
        "signature": signature(audio.samples),
        "landmarks": landmarks(audio.samples),
        "rate": audio.source_rate,
        "duration": round(len(audio.samples) / RATE, 4),
        "level": round(level_dbfs(audio.samples), 2),
        "clipped": audio.clipped,
        "stats": SignalStats.measure(voice, audio.codec, audio.kbps).to_dict(),
        "remark": audio.remark,
        "problem": "",
    }
    write_record(record, row)
    return row
