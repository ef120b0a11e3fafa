"""The work of `train`: each Hydra job, and a sweep that checks all first and sums up once."""

import logging
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from voicedetect.cli import hydra_app
from voicedetect.cli.gpu_slots import gpu_for
from voicedetect.cli.hydra_app import note_folder
from voicedetect.cli.paper_tables import Row, print_paper_tables
from voicedetect.cli.sweep import Point, Sweep, Values, stop_if_any_failed
from voicedetect.components.registry import find
from voicedetect.corpora.base import TaskMissing
from voicedetect.errors import UserError, require
from voicedetect.experiment import compose
from voicedetect.experiment.compose import literal, quoted
from voicedetect.experiment.config import TrainConfig
from voicedetect.experiment.finishing import finish, log_to_wandb, objective_of
from voicedetect.experiment.job import Job
from voicedetect.experiment.system import Mismatch
from voicedetect.experiment.workspace import Workspace
from voicedetect.models.views import View
from voicedetect.progress import stage
from voicedetect.results import terminal
from voicedetect.results.summary import Summary, summarise
from voicedetect.storage.files import require_replaceable
from voicedetect.training.loggers import AgentRun

log = logging.getLogger(__name__)

workspace = cache(Workspace)  # one for each process of a command
_seconds: list[float] = []  # of each job that it has run


def train(config: DictConfig) -> float | None:
    """Returns the objective, a score from training speakers, if anything asks for one."""
    hydra = HydraConfig.get()
    keys = [override.partition("=")[0] for override in hydra.overrides.task]
    planned, searched = hydra_app.in_our_sweep(), hydra_app.in_another_sweep()
    with hydra_app.where_typed():
        jobs = plan(TrainConfig.of(config), keys, quiet=planned, needs_objective=searched)
    # Our sweeper launches one fold at a time, and says how many there are.
    first, total = (hydra.job.num, hydra.sweeper.jobs) if planned else (0, len(jobs))
    outcomes = [_run(job, first + at + 1, total) for at, job in enumerate(jobs)]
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
    config: TrainConfig, keys: Sequence[str], quiet: bool = False, needs_objective: bool = False
) -> list[Job]:
    """Checks one config, in which the user set the `keys`, and returns a job for each fold."""
    try:
        jobs = workspace().jobs(config, [key.lstrip("+") for key in keys], quiet=quiet)
    except Mismatch as mismatch:
        models = compose.shipped("model").items()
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
    if summaries:
        print(f"\n{terminal.summary_text(summaries)}")


def report_skipped(job: Job) -> None:
    log.info("%s: %s (skipped, already finished)", job, job.outcome())


def _run(job: Job, number: int, total: int) -> UserError | None:
    """Returns why the fold failed, if it did, so that the others can go on."""
    started, place = time.perf_counter(), f"job {number} of {total}"
    try:
        accelerator = job.options.settings.get("accelerator", "auto")
        with gpu_for(accelerator, job.out, HydraConfig.get().launcher) as gpu, stage(place):
            worked = replace(job, gpu=gpu).run()
    except UserError as failure:
        log.info("%s: %s: failed", place, job)
        return failure
    if worked:
        _seconds.append(time.perf_counter() - started)
        # The first job of a process also computes the features that the others reuse.
        left = (total - number) * statistics.median(_seconds[1:] or [0]) / 60
        is_sequential = HydraConfig.get().runtime.choices["hydra/launcher"] == "basic"
        rest = f"; about {left:.0f} min left" if left >= 1 and is_sequential else ""
        log.info("%s: %s: %s (%.0f s%s)", place, job, job.outcome(), _seconds[-1], rest)
    else:
        report_skipped(job)
    return None


@dataclass
class Plan:
    """All jobs of a sweep, checked before the first one runs."""

    # Points that differ only in settings without effect are one job.
    jobs: dict[tuple[Path, tuple[int, ...]], tuple[Job, Point]] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)  # of experiments' tables
    skipped: dict[str, None] = field(default_factory=dict)  # why an experiment's tasks are


def conduct(sweep: Sweep) -> None:
    """Plans a sweep, launches its unfinished jobs, and prints the results."""
    planned = make_plan(sweep)
    jobs, waiting = [job for job, _ in planned.jobs.values()], []
    for job, point in planned.jobs.values():
        if job.is_finished():
            report_skipped(job)
        else:
            waiting.append((job, point))
    outcomes = []
    if waiting:
        log.info("%d of %d jobs to run.", len(waiting), len(jobs))
        outcomes = sweep.launch(waiting[0][1], [_values(*pair, len(waiting)) for pair in waiting])
    for (job, _), outcome in zip(waiting, outcomes, strict=True):
        if sweep.runs_elsewhere and not isinstance(outcome, UserError):
            log.info("%s: %s", job, job.outcome())
    for out in dict.fromkeys(job.out for job in jobs):
        summaries = finish(out, [job for job in jobs if job.out == out])
        print_summaries(summaries)
        print_paper_tables(planned.rows, list(planned.skipped), summaries, out)
    stop_if_any_failed(outcomes)


def make_plan(sweep: Sweep) -> Plan:
    planned = Plan()
    for point in sweep.points:
        asked, keys = point.config.fold, list(point.values)
        # Other settings may refer to the fold, so each is resolved by itself.
        given = sweep.settings(point, TrainConfig, fold=0 if asked == "each" else asked)
        config = TrainConfig.of(given | {"fold": asked})
        for suffix in ("csv", "png") if config.table else ():
            require_replaceable(config.folder / f"{config.table['name']}.{suffix}")
        try:
            jobs = plan(config, keys)
        except TaskMissing as missing:
            if not config.table:
                raise
            planned.rows.append(Row(config.given, point.typed, None))
            planned.skipped[str(missing)] = None
            continue
        planned.rows.append(Row(config.given, point.typed, jobs[0]))
        if asked == "each":
            jobs = [plan(TrainConfig.of(sweep.settings(point, fold=j.fold)), keys)[0] for j in jobs]
        for job in jobs:
            devices = job.options.settings.get("devices", 1)
            require(
                sweep.is_sequential or sweep.runs_elsewhere or devices == 1,
                "On a shared node, jobs get one device. Remove trainer.devices or the launcher.",
            )
            planned.jobs.setdefault((job.folder(), job.config.mp3_rates), (job, point))
    require(planned.jobs, " ".join(["Every task of the experiment is skipped.", *planned.skipped]))
    return planned


def _values(job: Job, point: Point, total: int) -> Values:
    values = point.values | {"fold": str(job.fold), "hydra.sweeper.jobs": str(total)}
    if OmegaConf.is_interpolation(point.config, "out"):  # it may hold the time, or the job's number
        values["out"] = quoted(literal(str(job.out)))
    return values
