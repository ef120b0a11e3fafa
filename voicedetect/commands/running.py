"""Runs jobs one after another in this process."""

import logging
import time
import warnings

from lightning.fabric.utilities.warnings import PossibleUserWarning

from voicedetect.analysis.results import read_record
from voicedetect.analysis.wording import figure
from voicedetect.training.job import Job

log = logging.getLogger(__name__)


def quieten_lightning() -> None:
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", "You passed in a `val_dataloader`")
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"lightning\.")


def run_job(job: Job, position: str) -> None:
    started = time.perf_counter()
    with job.lock():
        if needed := job.pending():
            job.run()
    folder = job.system.folder(job.fold)
    outcome = (
        f"final detector in {folder / 'model.ckpt'}"
        if job.fold == "all"
        else f"accuracy {figure(read_record(folder)['accuracy'])}%"
    )
    took = f"{time.perf_counter() - started:.0f} s" if needed else "skipped, already finished"
    log.info("[%s] %s: %s (%s)", position, job, outcome, took)


def run_jobs(jobs: list[Job]) -> None:
    for number, job in enumerate(jobs, start=1):
        run_job(job, f"{number}/{len(jobs)}")
