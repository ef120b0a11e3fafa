"""What the benchmarks share: the corpus, alternating clocks, and whole processes."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch

from voicedetect.cli.overrides import for_hydra
from voicedetect.errors import require
from voicedetect.experiment import compose
from voicedetect.experiment.config import TrainConfig
from voicedetect.experiment.job import Job
from voicedetect.experiment.workspace import Workspace

VOICEDETECT = str(Path(sys.executable).with_name("voicedetect"))
# A child inherits its parent's peak memory, so a small process of its own starts and measures it.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
if subprocess.run(sys.argv[1:]).returncode:
    sys.exit(1)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mb: float
    output: str


@dataclass(frozen=True)
class Bench:
    table: pd.DataFrame
    device: str
    rounds: int
    recordings: int
    scratch: Path
    against: str | None  # another release's command
    systems: list[str]

    def seconds(self, work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started

    def alternate(self, *contenders: Callable[[], object], rounds: int = 0) -> list[float]:
        """Each one's median time, taking turns so that a slow spell hits all alike."""
        times = [[self.seconds(work) for work in contenders] for _ in range(rounds or self.rounds)]
        return [statistics.median(column) for column in zip(*times, strict=True)]

    def manifest(self, table: pd.DataFrame) -> Path:
        file = self.scratch / f"manifest{len(table)}.csv"
        table[["path", "speaker", "label", "sex", "age", "fold"]].to_csv(file, index=False)
        return file

    def train(self, table: pd.DataFrame, *settings: str) -> tuple[Finished, Path]:
        """A whole process, with an empty cache and an empty results folder."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        places = [f"data.path={self.manifest(table)}", f"out={folder}", f"cache_dir={folder}/cache"]
        device = f"trainer.accelerator={self.device}"
        command = [sys.executable, "-m", "voicedetect", "train", "data=manifest"]
        return process(*command, *places, device, *settings), folder


def job_of(*settings: str) -> Job:
    overrides = [word for word in for_hydra(list(settings)) if word != "--multirun"]
    config = compose.compose_config("train", overrides)
    return Workspace().jobs(TrainConfig.of(config))[0]


def process(*command: object) -> Finished:
    done = subprocess.run(
        [sys.executable, "-c", _METER, *map(str, command)], capture_output=True, text=True
    )
    require(not done.returncode, f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    output, _, measured = done.stdout.rstrip().rpartition("\n")
    seconds, peak_kb = map(float, measured.split())
    return Finished(seconds, peak_kb / 1024, output)
