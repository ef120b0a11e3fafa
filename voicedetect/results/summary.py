"""The tables that sum up a results folder."""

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
from voicedetect.storage.spreadsheet import write_csv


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


def write_summaries(out: Path) -> list[Summary]:
    # Locked, or a sweep that read the folder earlier could write its tables later.
    with FileLock(out / ".summary.lock"):
        summaries = summarise(out)
        if summaries:
            write_csv(joined(summaries, "ranking"), out / "summary.csv")
            write_csv(joined(summaries, "comparisons"), out / "comparisons.csv")
            write_csv(joined(summaries, "subgroups"), out / "subgroups.csv")
    return summaries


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
        for name, interval in bootstrap(result.predictions, results.target).items():
            row[f"{name}_sd"] = result.metrics[name].std(skipna=False)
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
            **{key: study[key] for key in ("corpus", "task", "cohort", "synthetic")},
        }
        rows.append(row)
    return pd.DataFrame(rows)
