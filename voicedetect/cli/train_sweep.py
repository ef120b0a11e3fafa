"""Our rules for a sweep of `train`: check all, launch each unfinished fold, and sum up once."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from omegaconf import OmegaConf

from voicedetect.cli.grid import Point, Values
from voicedetect.cli.paper_tables import Row, print_paper_tables
from voicedetect.cli.sweep import Sweep, stop_if_any_failed
from voicedetect.cli.train_job import plan, print_summaries, report_skipped
from voicedetect.corpora.base import TaskMissing
from voicedetect.errors import UserError, require
from voicedetect.experiment.configs import literal, quoted
from voicedetect.experiment.finishing import finish
from voicedetect.experiment.job import Job
from voicedetect.experiment.request import read_out
from voicedetect.storage.owned import require_replaceable

log = logging.getLogger(__name__)


@dataclass
class Plan:
    # Points that differ only in settings without effect are one job.
    jobs: dict[tuple[Path, tuple[int, ...]], tuple[Job, Point]] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)  # of experiments' tables
    skipped: dict[str, None] = field(default_factory=dict)  # why an experiment's tasks are


def conduct(sweep: Sweep) -> None:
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
        outcomes = sweep.launch(waiting[0][1], [_values(job, point) for job, point in waiting])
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
        config = sweep.settings(point, fold=0 if asked == "each" else asked)
        config["fold"] = asked
        for suffix in ("csv", "png") if config["table"] else ():
            require_replaceable(read_out(config) / f"{config['table']['name']}.{suffix}")
        try:
            jobs = plan(config, keys)
        except TaskMissing as missing:
            if not config["table"]:
                raise
            planned.rows.append(Row(config, point.typed, None))
            planned.skipped[str(missing)] = None
            continue
        planned.rows.append(Row(config, point.typed, jobs[0]))
        if asked == "each":
            jobs = [plan(sweep.settings(point, fold=job.fold), keys)[0] for job in jobs]
        for job in jobs:
            devices = job.options.settings.get("devices", 1)
            require(
                sweep.is_sequential or sweep.runs_elsewhere or devices == 1,
                "On a shared node, jobs get one device. Remove trainer.devices or the launcher.",
            )
            planned.jobs.setdefault((job.folder(), job.mp3_rates), (job, point))
    require(planned.jobs, " ".join(["Every task of the experiment is skipped.", *planned.skipped]))
    return planned


def _values(job: Job, point: Point) -> Values:
    values = point.values | {"fold": str(job.fold)}
    if OmegaConf.is_interpolation(point.config, "out"):  # it may hold the time, or the job's number
        values["out"] = quoted(literal(str(job.out)))
    return values
