"""Runs jobs in this process."""

import logging
import time
import warnings

from lightning_fabric.utilities.rank_zero import rank_zero_only
from lightning_fabric.utilities.warnings import PossibleUserWarning

from voicedetect.analysis.results import read_record
from voicedetect.analysis.wording import figure
from voicedetect.errors import UserError
from voicedetect.training.job import Job
from voicedetect.training.team import Team

log = logging.getLogger(__name__)


def quieten_lightning() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", "You passed in a `val_dataloader`")
    warnings.filterwarnings("ignore", category=FutureWarning, module="pytorch_lightning")
    if rank_zero_only.rank:  # type: ignore[attr-defined]
        logging.getLogger("voicedetect").setLevel(logging.WARNING)


def run_job(job: Job, team: Team, position: str) -> str | None:
    """Returns why the job failed, if it did, so that the rest of the sweep can go on."""
    try:
        _run(job, team, position)
    except UserError as failure:
        log.info("[%s] %s: failed", position, job)
        return str(failure)
    return None


def _run(job: Job, team: Team, position: str) -> None:
    if not team.is_leader:
        if team.agree(False):
            job.fit()
        return
    started = time.perf_counter()
    with job.lock():
        pending = job.pending()
        team.agree(None in pending and job.system.distributes)
        if pending:
            job.run(pending)
    took = f"{time.perf_counter() - started:.0f} s" if pending else "skipped, already finished"
    log.info("[%s] %s: %s (%s)", position, job, outcome(job), took)


def outcome(job: Job) -> str:
    folder = job.system.folder(job.fold)
    if job.fold == "all":
        return f"final detector in {folder / 'model.ckpt'}"
    return f"accuracy {figure(read_record(folder)['accuracy'])}%"
