"""Spreads the jobs that share a node over its GPUs."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from omegaconf import DictConfig

from voicedetect.detector.devices import choose_device
from voicedetect.experiment.job import Job


@contextmanager
def gpu_for(job: Job, launcher: DictConfig) -> Iterator[int | None]:
    """None, unless joblib runs the job beside others on GPUs."""
    accelerator = job.options.settings.get("accelerator", "auto")
    if "n_jobs" not in launcher or choose_device(accelerator) != "cuda":
        yield None
        return
    with free_seat(job.out / ".launcher") as seat:
        yield seat % torch.cuda.device_count()


@contextmanager
def free_seat(folder: Path) -> Iterator[int]:
    """The lowest number that no other running job holds."""
    for seat in count():
        try:
            held = FileLock(folder / f"{seat}.lock").acquire(timeout=0)
        except Timeout:
            continue
        with held:
            yield seat
            return
