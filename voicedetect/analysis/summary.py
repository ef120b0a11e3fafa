"""The tables that sum up a results folder."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from voicedetect.analysis.comparisons import compare_all
from voicedetect.analysis.intervals import bootstrap
from voicedetect.analysis.rates import METRICS
from voicedetect.analysis.results import StudyResults, SystemResult, load_results
from voicedetect.analysis.spreadsheet import write_csv
from voicedetect.analysis.subgroups import subgroups
from voicedetect.components import without_local_paths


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


def summarise(out: Path) -> list[Summary]:
    return [
        Summary(results, ranking(results), compare_all(results), subgroups(results.systems))
        for results in load_results(out)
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
    return pd.concat([getattr(s, table).assign(study=s.study["id"][:8]) for s in summaries])


def ranking(results: StudyResults) -> pd.DataFrame:
    """Systems, then controls: each metric's mean over folds, its SD and its interval."""
    study, variants = results.study, _variants(results.systems)
    rows = []
    for result in results.systems + results.controls:
        means = {name: result.mean(name) for name in METRICS}
        row = {
            "system": result.name,
            "feature": result.record.get("feature", ""),
            "model": result.record.get("model", ""),
            "folds": len(result.metrics),
            **means,
        }
        for name, interval in bootstrap(result.predictions).items():
            row[f"{name}_sd"] = result.metrics[name].std(skipna=False)
            row[f"{name}_low"], row[f"{name}_high"] = (
                (np.nan, np.nan) if np.isnan(means[name]) else interval
            )
        missing = [fold for fold in study["folds"] if fold not in result.metrics.index]
        row |= {
            "missing_folds": " ".join(map(str, missing)),
            "variant": variants.get(result.name, ""),
            "mp3_kbps": result.record.get("mp3_kbps"),
            "speakers": result.predictions["speaker"].nunique(),
            "recordings": len(result.predictions),
            **{key: study[key] for key in ("corpus", "task", "cohort", "synthetic")},
        }
        rows.append(row)
    return pd.DataFrame(rows)


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _variants(systems: list[SystemResult]) -> dict[str, str]:
    """The settings that tell apart systems with the same front end and classifier."""
    kinds: dict[tuple[str, str], dict[str, dict[str, Any]]] = defaultdict(dict)
    for system in systems:
        record = system.record
        kinds[record["feature"], record["model"]][system.name] = flatten(
            without_local_paths(record["settings"])
        )
    variants = {}
    for alike in kinds.values():
        for name, settings in alike.items():
            variants[name] = " ".join(
                f"{key}={value}".replace(" ", "")
                for key, value in settings.items()
                if value is not None
                and not key.endswith("_target_")
                and any(other.get(key) != value for other in alike.values())
            )
    return variants
