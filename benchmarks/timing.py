"""What the benchmarks share: the corpus, alternating clocks, and whole processes."""

import os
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

VOICEDETECT = str(Path(sys.executable).with_name("voicedetect"))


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
        return process(VOICEDETECT, "train", "data=manifest", *places, device, *settings), folder


def process(*command: object) -> Finished:
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return Finished(time.perf_counter() - started, usage.ru_maxrss / 1024, output)
