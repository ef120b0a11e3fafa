"""One Hydra job of `train`: the folds that its config names."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from voicedetect.cli import hydra_app
from voicedetect.cli.other_sweepers import note_folder
from voicedetect.cli.seats import gpu_for
from voicedetect.cli.sweep import stop_if_any_failed
from voicedetect.errors import UserError
from voicedetect.experiment import configs
from voicedetect.experiment.finishing import finish, log_to_wandb, objective_of
from voicedetect.experiment.job import Job
from voicedetect.experiment.system import Mismatch
from voicedetect.experiment.workspace import Workspace
from voicedetect.models.views import View
from voicedetect.parts.registry import find
from voicedetect.results import wording
from voicedetect.results.summary import Summary, summarise
from voicedetect.training.loggers import AgentRun

log = logging.getLogger(__name__)
workspace = cache(Workspace)  # one for each process of a command


def train(config: DictConfig) -> float | None:
    """Returns the objective, a score from training speakers, if anything asks for one."""
    keys = [override.partition("=")[0] for override in HydraConfig.get().overrides.task]
    planned, searched = hydra_app.in_our_sweep(), hydra_app.in_another_sweep()
    with hydra_app.where_typed():
        jobs = plan(configs.resolved(config), keys, quiet=planned, needs_objective=searched)
    outcomes = [_run(job) for job in jobs]
    if searched:
        note_folder(jobs[0].out)
        if jobs[0].options.wandb:
            log_to_wandb(
                jobs, summarise(jobs[0].out, only={jobs[0].result_name(r) for r in jobs[0].tests})
            )
    elif not planned:
        print_summaries(finish(jobs[0].out, jobs))
    stop_if_any_failed(outcomes)
    objective = objective_of(jobs)
    if objective is not None:
        log.info("Among training speakers, %s is %.4f.", jobs[0].objective, objective)
    return objective


def plan(
    config: dict[str, Any], keys: Sequence[str], quiet: bool = False, needs_objective: bool = False
) -> list[Job]:
    try:
        jobs = workspace().jobs(config, [key.lstrip("+") for key in keys], quiet=quiet)
    except Mismatch as mismatch:
        models = configs.shipped("model").items()
        fitting = [
            n for n, m in models if mismatch.output in find(m["view"]["_target_"], View).accepts
        ]
        raise UserError(f"{mismatch} It works with: {', '.join(fitting)}.") from mismatch
    if needs_objective or AgentRun.from_environment():
        return [
            replace(job, objective=job.objective or job.system.study.target.headline)
            for job in jobs
        ]
    return jobs


def print_summaries(summaries: Sequence[Summary]) -> None:
    for summary in summaries:
        print(f"\n{wording.summary_text(summary)}")


def report_skipped(job: Job) -> None:
    log.info("%s: %s (skipped, already finished)", job, job.outcome())


def _run(job: Job) -> UserError | None:
    """Returns why the fold failed, if it did, so that the others can go on."""
    started = time.perf_counter()
    try:
        accelerator = job.options.settings.get("accelerator", "auto")
        with gpu_for(accelerator, job.out, HydraConfig.get().launcher) as gpu:
            worked = replace(job, gpu=gpu).run()
    except UserError as failure:
        log.info("%s: failed", job)
        return failure
    if worked:
        log.info("%s: %s (%.0f s)", job, job.outcome(), time.perf_counter() - started)
    else:
        report_skipped(job)
    return None
