"""The tables that sum up a results folder."""

import logging
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from voicedetect.protocol.targets.base import Target
from voicedetect.results.comparisons import compare_all
from voicedetect.results.folder import StudyResults, load_results
from voicedetect.results.intervals import bootstrap
from voicedetect.results.subgroups import subgroups
from voicedetect.storage.owned import is_written, require_replaceable, retire, write_owned
from voicedetect.storage.spreadsheet import csv_bytes

log = logging.getLogger(__name__)

REPORT_MARK = b"<footer>Made by voicedetect "
_REPORT_TABLES = ("cohort-", "ranking-", "comparisons-", "subgroups-")
# Each file's table, and the start of its header.
_FILES = {
    "summary.csv": ("ranking", b"system,feature,model,folds,accuracy,balanced_accuracy,"),
    "comparisons.csv": ("comparisons", b"system,against,speakers,difference,low,high,p,p_holm,"),
    "subgroups.csv": ("subgroups", b"system,by,group,recordings,accuracy,"),
}


@dataclass(frozen=True)
class Summary:
    """Of one study."""

    results: StudyResults
    ranking: pd.DataFrame
    comparisons: pd.DataFrame
    subgroups: pd.DataFrame

    @property
    def study(self) -> dict[str, Any]:
        return self.results.study

    @property
    def target(self) -> Target:
        return self.results.target


def summarise(out: Path, only: Container[str] | None = None) -> list[Summary]:
    """Of every system under `out`, or `only` of those with these folder names."""
    return [
        Summary(study, ranking(study), compare_all(study), subgroups(study.systems, study.target))
        for study in load_results(out, only)
    ]


def require_room_for_summaries(out: Path) -> None:
    for file, (_, mark) in _FILES.items():
        require_replaceable(out / file, mark)


def write_summaries(out: Path) -> list[Summary]:
    # Locked, or a sweep that read the folder earlier could write its tables later.
    with FileLock(out / ".summary.lock"):
        summaries = summarise(out)
        for file, (table, mark) in _FILES.items() if summaries else []:
            content = csv_bytes(joined(summaries, table))
            if not is_written(out / file, content):
                _remove_report(out)
            write_owned(out / file, content, mark)
    return summaries


def _remove_report(out: Path) -> None:
    tables = out.glob("tables/*-" + "[0-9a-f]" * 8 + ".*")
    stale = [file for file in tables if file.name.startswith(_REPORT_TABLES)]
    stale = [file for file in stale if ".earlier" not in file.name]
    if (page := out / "report.html").is_file() and REPORT_MARK in page.read_bytes():
        stale.append(page)
        log.info("The results have changed, so the old report is removed. Run `report` again.")
    for file in stale:
        retire(file)


def joined(summaries: list[Summary], table: str) -> pd.DataFrame:
    parts = [getattr(s, table).assign(study=s.study["id"][:8]) for s in summaries]
    return pd.concat(parts, ignore_index=True)


def ranking(results: StudyResults) -> pd.DataFrame:
    """Systems, then controls: each metric's mean over folds, its SD and its interval."""
    study, rows = results.study, []
    for result in results.systems + results.controls:
        means = {name: result.mean(name) for name in results.target.metrics}
        row = {
            "system": result.name,
            "feature": result.record.get("feature", ""),
            "model": result.record.get("model", ""),
            "folds": len(result.metrics),
            **means,
        }
        predictions = result.predictions.assign(fold=0) if result.pooled else result.predictions
        for name, interval in bootstrap(predictions, results.target, means).items():
            row[f"{name}_sd"] = np.nan if result.pooled else result.metrics[name].std(skipna=False)
            row[f"{name}_low"], row[f"{name}_high"] = (
                (np.nan, np.nan) if np.isnan(means[name]) else interval
            )
        missing = [fold for fold in study["folds"] if fold not in result.metrics.index]
        row |= {
            "missing_folds": " ".join(map(str, missing)),
            "name": result.title,
            "variant": result.title.partition(", ")[2],
            "mp3_kbps": result.record.get("mp3_kbps"),
            "speakers": result.predictions["speaker"].nunique(),
            "recordings": len(result.predictions),
            "refused": (predictions["status"] != "ok").sum() if "status" in predictions else None,
            **{key: study[key] for key in ("corpus", "task", "cohort", "synthetic")},
        }
        rows.append(row)
    return pd.DataFrame(rows)
