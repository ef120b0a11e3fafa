"""How many jobs share a node, and which GPU each gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from joblib import cpu_count
from omegaconf import DictConfig

from voicedetect.backend.devices import choose_device, usable_gpus

_JOBS_PER_GPU = 2  # one can use it while the other decodes or fits an estimator


def jobs_at_once(accelerator: str) -> int:
    """How many jobs `hydra/launcher=node` runs side by side."""
    if choose_device(accelerator) == "cpu":
        return cpu_count()
    return min(cpu_count(), _JOBS_PER_GPU * len(usable_gpus()))


@contextmanager
def gpu_for(accelerator: str, out: Path, launcher: DictConfig) -> Iterator[int | None]:
    """None, unless joblib runs the job beside others on GPUs."""
    if "n_jobs" not in launcher or choose_device(accelerator) != "cuda":
        yield None
        return
    with free_slot(out / ".launcher") as slot:
        gpus = usable_gpus()
        yield gpus[slot % len(gpus)]


@contextmanager
def free_slot(folder: Path) -> Iterator[int]:
    """The lowest number that no other running job holds."""
    for slot in count():
        try:
            held = FileLock(folder / f"{slot}.lock").acquire(timeout=0)
        except Timeout:
            continue
        with held:
            yield slot
            return
