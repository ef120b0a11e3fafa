"""Weights & Biases, told only what is listed here: no audio, file name, path or speaker ID."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from voicedetect.analysis.charts import confusion_chart, roc_chart
from voicedetect.analysis.rates import METRICS
from voicedetect.components import without_local_paths
from voicedetect.errors import UserError, require
from voicedetect.training.tracking import Tracker

_STUDY_KEYS = ("id", "corpus", "synthetic", "cohort", "scheme", "speakers", "recordings")
_TRAINER_KEYS = ("max_epochs", "precision", "devices")
# By default the client also sends the command line, the host, the code and all console output.
_SILENCE: dict[str, Any] = {
    "console": "off",
    "host": "unnamed",
    "username": "unnamed",
    "program": "voicedetect",
    "program_abspath": "voicedetect",
    "program_relpath": "voicedetect",
    "disable_git": True,
    "disable_code": True,
    "save_code": False,
    "disable_job_creation": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "quiet": True,
}


class WandbTracker(Tracker):
    def __init__(self, run: Any) -> None:
        self.run = run

    def curve(self, point: dict[str, float]) -> None:
        self.run.log(point)

    def result(self, record: dict[str, Any], predictions: pd.DataFrame | None) -> None:
        import wandb

        if predictions is None:
            return
        side = f"mp3_{record['mp3_kbps']}" if record["mp3_kbps"] else "test"
        logged = {name: record[name] for name in METRICS if record[name] is not None}
        # Pictures and HTML, because a W&B table goes through a staging folder and logs its path.
        logged["confusion_matrix"] = wandb.Image(confusion_chart(predictions))
        if record["auc"] is not None:
            logged["roc"] = wandb.Image(roc_chart(predictions))
        self.run.log({f"{side}/{name}": value for name, value in logged.items()})


@contextmanager
def track_job(logger: dict[str, Any], out: Path, job: dict[str, Any]) -> Iterator[Tracker]:
    settings = without_local_paths(job["settings"])
    trainer = {key: settings["trainer"][key] for key in _TRAINER_KEYS}
    study = {key: job["study"][key] for key in _STUDY_KEYS}
    config = {**settings, "trainer": trainer, "study": study, "fold": job["fold"]}
    name = f"{job['system']}/fold{job['fold']}"
    with _run(logger, out, name=name, group=job["system"], job_type="fold", config=config) as run:
        yield WandbTracker(run)


def log_summary(logger: dict[str, Any], out: Path, ranking: pd.DataFrame) -> None:
    import wandb

    table = ranking.drop(columns="task")  # a manifest's task is the user's own text
    page = table.to_html(index=False, float_format="{:.3f}".format, na_rep="")
    with _run(logger, out, name="summary", job_type="summary") as run:
        run.log({"summary": wandb.Html(page, data_is_not_path=True)})


@contextmanager
def _run(logger: dict[str, Any], out: Path, **identity: Any) -> Iterator[Any]:
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    require(logger["mode"] in (None, "online", "offline"), "logger.mode must be online or offline.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        run = wandb.init(
            **{key: logger[key] for key in ("project", "entity", "mode")},
            **identity,
            dir=out,
            settings=wandb.Settings(**_SILENCE),
        )
    except wandb.Error as error:
        way_out = "Check the logger settings, and `wandb login` unless logger.mode=offline."
        raise UserError(f"W&B: {error}\n{way_out}") from error
    with run:  # or the next job would land in the same run
        yield run
