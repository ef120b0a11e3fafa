"""What follows the last job: the tables, the model cards and the dashboard."""

import logging
import statistics
from collections.abc import Sequence
from pathlib import Path

from voicedetect.experiment.cards import update_final_cards
from voicedetect.experiment.dashboard import log_system
from voicedetect.experiment.job import Job
from voicedetect.results.summary import Summary, write_summaries
from voicedetect.training.loggers import AgentRun

log = logging.getLogger(__name__)


def finish(out: Path, jobs: Sequence[Job]) -> list[Summary]:
    """Updates the tables, cards and W&B, and returns the summaries of these jobs' studies."""
    studies = {job.system.study.id for job in jobs}
    summaries = [s for s in sum_up(out) if s.results.ids & studies]
    log_to_wandb(jobs, summaries)
    return summaries


def sum_up(out: Path) -> list[Summary]:
    """Writes the summary tables of a results folder, and updates its model cards."""
    summaries = write_summaries(out) if out.is_dir() else []
    for summary in summaries:
        update_final_cards(out, summary)
    return summaries


def objective_of(jobs: Sequence[Job]) -> float | None:
    """The mean over folds of a score from training speakers, if one was asked for."""
    scores = [job.training_score() for job in jobs if job.objective and job.is_finished()]
    return statistics.fmean(scores) if scores else None


def log_to_wandb(jobs: Sequence[Job], summaries: Sequence[Summary]) -> None:
    """Logs these jobs' systems. Others in the folder may not be meant to leave it."""
    asking = {job.result_name(r): job for job in jobs if job.options.wandb for r in job.tests}
    agent = AgentRun.from_environment()
    if agent and not asking:
        log.warning("The W&B agent gets no result: add logger=wandb to the sweep's command.")
    if offline := [job for job in jobs if job.options.wandb and job.options.wandb.is_offline]:
        log.info("The W&B runs are in %s. Upload them with `wandb sync`.", offline[0].out / "wandb")
    for summary in summaries:
        results = {run.name: s for s in summary.results.systems for run in s.each_run}
        once = {results[n].name: (job, results[n]) for n, job in asking.items() if n in results}
        logged = list(once.values())
        for job, result in logged:
            assert job.options.wandb is not None
            folds = [other for other in jobs if results.get(other.system.name) is result]
            is_agents = results.get(next(iter(asking))) is result
            log_system(
                job.options.wandb,
                job.out,
                summary,
                result,
                objective_of(folds),
                agent if is_agents else None,
            )
        # Under an agent, many processes would write the same controls at once.
        for control in summary.results.controls if logged and not agent else []:
            assert job.options.wandb is not None
            log_system(job.options.wandb, job.out, summary, control)
