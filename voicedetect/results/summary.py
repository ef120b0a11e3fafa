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
from voicedetect.results.folder import StudyResults, SystemResult, load_results
from voicedetect.results.intervals import bootstrap
from voicedetect.results.subgroups import adjusted_figures, subgroups, weights_by_row
from voicedetect.storage.files import is_written, require_replaceable, retire, write_owned
from voicedetect.storage.spreadsheet import csv_bytes

log = logging.getLogger(__name__)

REPORT_MARK = b"<footer>Made by voicedetect "
_REPORT_TABLES = (
    "cohort-",
    "ranking-",
    "comparisons-",
    "subgroups-",
    "classes-",
    "adjusted-",
    "operating_points-",
    "visit_",
)
_KEYS = {
    "ranking": ["system"],
    "comparisons": ["system", "against"],
    "subgroups": ["system", "by", "group"],
}
_OF_THE_SYSTEM = [
    *("feature", "model", "folds", "missing_folds", "name", "variant", "mp3_kbps", "speakers"),
    *("target", "corpus", "task", "cohort", "synthetic", "picked_on_test", "runs"),
]
# Each file's table, and the start of its header.
_FILES = {
    "summary.csv": ("ranking", b"system,feature,model,folds,accuracy,balanced_accuracy,"),
    "comparisons.csv": ("comparisons", b"system,against,speakers,difference,low,high,p,p_holm,"),
    "subgroups.csv": ("subgroups", b"system,by,group,recordings,accuracy,"),
}


@dataclass(frozen=True)
class Summary:
    """The ranking, comparisons and subgroups of one study."""

    results: StudyResults
    ranking: pd.DataFrame
    comparisons: pd.DataFrame
    subgroups: pd.DataFrame
    visits: "Summary | None"
    unadjusted: str  # why there are no figures adjusted for age and sex, if a target has them

    def row(self, system: str) -> pd.Series:
        """Returns a system's row of the ranking."""
        return self.ranking.set_index("system").loc[system]

    @property
    def study(self) -> dict[str, Any]:
        """The study's description, as `Study.account` gave it."""
        return self.results.study

    @property
    def target(self) -> Target:
        """What the systems predict."""
        return self.results.target


def summarise(*outs: Path, only: Container[str] | None = None) -> list[Summary]:
    """Summarises every system under the folders, or `only` those with these folder names."""
    return [_summary(results) for results in load_results(*outs, only=only)]


def _summary(results: StudyResults) -> Summary:
    by_group = subgroups(results.systems, results.target)
    visits = _summary(results.visits) if results.visits else None
    ranked, obstacle = ranking(results), ""
    if results.target.adjusted_metrics:
        weights, obstacle = weights_by_row(results.recordings, results.study.get("pooled", False))
        everyone = results.systems + results.controls
        figures = [adjusted_figures(r.predictions, weights, results.target) for r in everyone]
        ranked = ranked.join(pd.DataFrame(figures))
    return Summary(results, ranked, compare_all(results), by_group, visits, obstacle)


def require_room_for_summaries(out: Path) -> None:
    """Stops if a summary table would replace a file of the user's."""
    for file, (_, mark) in _FILES.items():
        require_replaceable(out / file, mark)


def write_summaries(out: Path) -> list[Summary]:
    """Writes summary.csv, comparisons.csv and subgroups.csv, and returns the summaries."""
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
    """Joins one table of all studies. Figures per visit are in columns that start with `visit_`."""
    parts = []
    for summary in summaries:
        rows = getattr(summary, table).assign(study=summary.study["id"][:8])
        if summary.visits:
            keys, by_visit = _KEYS[table], getattr(summary.visits, table)
            figures = by_visit.set_index(keys).drop(columns=_OF_THE_SYSTEM, errors="ignore")
            rows = rows.join(
                figures.rename(columns={"recordings": "count"}).add_prefix("visit_"), on=keys
            )
        parts.append(rows)
    return pd.concat(parts, ignore_index=True)


def ranking(results: StudyResults) -> pd.DataFrame:
    """Systems, then controls: each metric's mean over folds, its SD and its interval."""
    study, target, rows = results.study, results.target, list[dict[str, Any]]()
    for result in results.systems + results.controls:
        means = {name: result.mean(name) for name in target.metrics}
        row = {
            "system": result.name,
            "feature": result.record.get("feature", ""),
            "model": result.record.get("model", ""),
            "folds": len(result.folds),
            **means,
        }
        predictions, runs = result.by_split(), len(result.each_run)
        for name, interval in bootstrap(predictions, target, means).items():
            row[f"{name}_sd"] = result.fold_sd(name)
            row[f"{name}_low"], row[f"{name}_high"] = (
                (np.nan, np.nan) if np.isnan(means[name]) else interval
            )
        refused = (
            round((predictions["status"] != "ok").sum() / runs) if "status" in predictions else None
        )
        row |= {
            "missing_folds": " ".join(map(str, result.missing)),
            "name": result.title,
            "variant": result.title.partition(", ")[2],
            "mp3_kbps": result.record.get("mp3_kbps"),
            "speakers": predictions["speaker"].nunique(),
            "recordings": predictions["row"].nunique(),
            "refused": refused,
            "target": target.column or "pathology",
            **{key: study[key] for key in ("corpus", "task", "cohort", "synthetic")},
            "picked_on_test": not rows and len(contenders(results)) > 1,
            "runs": runs,
            **{f"{name}_run_sd": result.run_sd(name) for name in target.metrics},
        }
        rows.append(row)
    return pd.DataFrame(rows)


def contenders(results: StudyResults) -> list[SystemResult]:
    """The systems that the ranking chooses among. A test under MP3 is no other system."""
    return [system for system in results.systems if not system.record["mp3_kbps"]]
