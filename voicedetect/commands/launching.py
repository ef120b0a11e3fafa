"""Hands jobs to one of Hydra's launchers: joblib on this node, or submitit for Slurm."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from joblib import cpu_count, effective_n_jobs
from omegaconf import DictConfig
from submitit.core.utils import FailedJobError, UncompletedJobError
from threadpoolctl import threadpool_limits

from voicedetect.commands.main import log_to_standard_error
from voicedetect.commands.memory import reuse_freed_memory
from voicedetect.commands.planning import Planner
from voicedetect.commands.running import outcome, quieten_lightning, run_job
from voicedetect.commands.settings import hydra_session
from voicedetect.devices import choose_device
from voicedetect.errors import UserError, require
from voicedetect.training.job import Job
from voicedetect.training.team import Team

log = logging.getLogger(__name__)
_planners: dict[str, Planner] = {}  # a worker reads each corpus once per launch


def launch(jobs: list[Job], overrides: list[str]) -> list[str]:
    """Returns the reasons of the jobs that failed."""
    require(
        all(jobs[0].system.config["trainer"].get(key, 1) == 1 for key in ("devices", "num_nodes")),
        "Under a launcher each job gets one device. Remove trainer.devices or the launcher.",
    )
    waiting = [job for job in jobs if job.pending()]
    if finished := len(jobs) - len(waiting):
        log.info("%d of %d jobs are skipped, already finished.", finished, len(jobs))
    if not waiting:
        return []
    logs = Path(jobs[0].system.config["out"]).expanduser().absolute() / ".launcher"
    logs.mkdir(parents=True, exist_ok=True)
    with hydra_session(), tempfile.TemporaryDirectory(dir=logs) as seats:
        loader = GlobalHydra.instance().config_loader()
        config = loader.load_configuration("launch", overrides, RunMode.MULTIRUN)
        config.hydra.sweep.dir = str(logs)
        task = _Task([(job.system.config, job.fold) for job in waiting], os.getcwd(), seats)
        if "n_jobs" in config.hydra.launcher:
            workers = min(effective_n_jobs(config.hydra.launcher.n_jobs), len(waiting))
            config.hydra.launcher.n_jobs = workers
            task.threads = int(os.environ.get("OMP_NUM_THREADS", max(1, cpu_count() // workers)))
        launcher = Plugins.instance().instantiate_launcher(
            HydraContext(loader, Callbacks(config)), task, config
        )
        log.info("Launching %d job(s).", len(waiting))
        try:
            results = launcher.launch([[f"job={number}"] for number in range(len(waiting))], 0)
        except (FailedJobError, UncompletedJobError) as error:
            raise UserError(
                f"A job was refused or stopped. Its logs are in {logs}.\n{error}"
            ) from error
    failures = [result.return_value for result in results]
    for job, failure in zip(waiting, failures, strict=True):
        if not failure and task.threads is None:  # jobs on this node have said so themselves
            log.info("%s: %s", job, outcome(job))
    return list(filter(None, failures))


@dataclass
class _Task:
    """What a launcher calls, in another process, with a job's number."""

    jobs: list[tuple[dict[str, Any], int | str]]
    folder: str
    seats: str
    threads: int | None = None  # set when the jobs share one node

    def __call__(self, launched: DictConfig) -> str | None:
        os.chdir(self.folder)
        reuse_freed_memory()
        quieten_lightning()
        config, fold = self.jobs[launched.job]
        log_to_standard_error(logging.WARNING)  # the corpus has been described already
        system = _planners.setdefault(self.seats, Planner()).system(config)
        log_to_standard_error()
        with self._share_of_node(config) as gpu:
            job = Job(system, fold, gpu)
            return run_job(job, Team(config["trainer"]), f"{launched.job + 1}/{len(self.jobs)}")

    @contextmanager
    def _share_of_node(self, config: dict[str, Any]) -> Iterator[int | None]:
        """Limits the threads, and yields a GPU: each running job holds a numbered seat."""
        if self.threads is None:
            yield None
            return
        torch.set_num_threads(self.threads)
        uses_gpu = choose_device(config["trainer"]["accelerator"]) == "cuda"
        with threadpool_limits(self.threads), free_seat(Path(self.seats)) as seat:
            yield seat % torch.cuda.device_count() if uses_gpu else None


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
