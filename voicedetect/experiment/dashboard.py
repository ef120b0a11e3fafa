"""What W&B is told, and all that it is told: no audio, file name, local path or speaker ID."""

import math
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from voicedetect.components.settings import flatten, without_local_paths
from voicedetect.corpora.base import TASKS
from voicedetect.protocol.targets.metrics import ENDS, weighted_roc
from voicedetect.results.folder import CONTROL_PREFIX, SystemResult
from voicedetect.results.summary import Summary
from voicedetect.storage.digests import digest_of
from voicedetect.training.loggers import AgentRun, Wandb

_STUDY_KEYS = ("id", "corpus", "synthetic", "cohort", "scheme", "speakers", "recordings")
_ROC_STEPS = 50


def run_config(record: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's settings, flat and under the keys that set them, for W&B to sort by."""
    settings = flatten(without_local_paths(record["settings"]))
    config = {key.removesuffix(".name"): value for key, value in settings.items()}
    config |= {"system": record["system"], "mp3_kbps": record.get("mp3_kbps"), **record["protocol"]}
    return config | _study_config(record["study"])


def log_system(
    wandb: Wandb,
    out: Path,
    summary: Summary,
    result: SystemResult,
    objective: float | None = None,
    agent: AgentRun | None = None,
) -> None:
    """One run per system or control, which later folds in the same `out` bring up to date."""
    study, rows = summary.study, summary.ranking.set_index("system")
    identity: dict[str, Any] = {"name": result.title, "job_type": "system"}
    if result.is_control:
        identity |= {"job_type": "control", "config": _study_config(study)}
    else:
        identity["config"] = run_config(result.record)
    if not agent:
        identity["id"] = digest_of(_salt(out), study.get("family", study["id"]), result.kind)[:16]
        identity["resume"] = None if wandb.is_offline else "allow"

    numbers = {
        f"cv/{key}": value for key, value in _figures(summary, rows.loc[result.name]).items()
    }
    if summary.visits:
        numbers |= {
            f"visits/{k}": v for k, v in _figures(summary, summary.visits.row(result.name)).items()
        }
    numbers |= {"cv/folds": len(result.folds), "objective": objective}
    for control in [] if result.is_control else summary.results.controls:
        variable, headline = control.name.removeprefix(CONTROL_PREFIX), summary.target.headline
        for end in ENDS:
            numbers[f"control/{variable}/{headline}{end}"] = rows[headline + end][control.name]
    with wandb.run(out, agent, **identity) as logger:
        _log_charts(logger.experiment, summary, result)
        defined = {k: float(v) for k, v in numbers.items() if v is not None and not math.isnan(v)}
        logger.log_metrics(defined)


def _study_config(study: Mapping[str, Any]) -> dict[str, Any]:
    # A manifest's task may be the user's own text.
    task = {"data.task": study["task"]} if study["task"] in TASKS else {}
    return flatten({"study": {key: study[key] for key in _STUDY_KEYS}}) | task


def _figures(summary: Summary, row: pd.Series) -> dict[str, Any]:
    metrics = (*summary.target.metrics, *summary.target.adjusted_metrics)
    names = [name + end for name in metrics for end in (*ENDS, "_sd")]
    return {name: row[name] for name in names if name in row}


def _log_charts(run: Any, summary: Summary, result: SystemResult) -> None:
    import wandb

    target, predictions = summary.target, result.predictions
    truth, answers = predictions["label"], predictions["prediction"]
    if "curves" in target.charts and truth.nunique() > 1:
        scores = predictions["score"].to_numpy()
        fpr, tpr = weighted_roc(target.encode(truth) > 0, scores, np.ones((1, len(truth))))
        run.define_metric("roc/false_positive_rate", hidden=True, summary="none")
        run.define_metric("roc/sensitivity", step_metric="roc/false_positive_rate", summary="none")
        for rate in np.linspace(0, 1, _ROC_STEPS + 1):
            found = np.interp(rate, fpr[0], tpr[0])
            run.log({"roc/false_positive_rate": float(rate), "roc/sensitivity": float(found)})

    headline = target.headline
    beside = [result, *(control for control in summary.results.controls if control is not result)]
    bars = wandb.Table(["name", headline], [[r.title, r.mean(headline)] for r in beside])
    charts = {
        "beside_controls": wandb.plot.bar(bars, "name", headline, title="Beside the controls")
    }
    if "agreement" in target.charts:
        # Sorted, so that not even the rows' order tells of a speaker.
        pairs = sorted(zip(truth.round(1).tolist(), answers.round(1).tolist(), strict=True))
        points = wandb.Table(["rated", "predicted"], list(map(list, pairs)))
        charts["scatter"] = wandb.plot.scatter(points, "rated", "predicted")
    if "confusion" in target.charts:
        charts["confusion_matrix"] = wandb.plot.confusion_matrix(
            y_true=target.encode(truth).tolist(),
            preds=target.encode(answers).tolist(),
            class_names=target.classes,
        )
    for key, chart in charts.items():
        # As a file of the run. Otherwise it becomes an artifact, whose record has a local path.
        chart.table.bind_to_run(run, f"{key}_table", run.step)
    run.log(charts)


def _salt(out: Path) -> str:
    """Keeps the runs of two results folders apart."""
    file = out / "wandb" / "folder-id"
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            file.write_text(uuid.uuid4().hex)
        return file.read_text()
