"""A results folder, read back as studies, systems and controls."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.parts import Spec
from voicedetect.protocol.targets.base import Target
from voicedetect.results.files import RECORD, read_record, read_table
from voicedetect.results.names import readable_names

CONTROL_PREFIX = "control:"
_Folds = dict[int, tuple[Path, dict[str, Any]]]  # each fold's folder and record


@dataclass(frozen=True)
class SystemResult:
    """The finished folds of one system or control."""

    name: str  # of its folder
    title: str  # for people
    record: dict[str, Any]  # the first fold's metrics.json; empty for a control
    metrics: pd.DataFrame  # a row per fold
    predictions: pd.DataFrame
    pooled: dict[str, float] | None = None  # stands in for the means, in a study that asks so

    @property
    def is_control(self) -> bool:
        return self.name.startswith(CONTROL_PREFIX)

    def mean(self, metric: str) -> float:
        """Undefined if it is undefined in any fold."""
        if self.pooled:
            return self.pooled[metric]
        return float(self.metrics[metric].mean(skipna=False))


@dataclass(frozen=True)
class StudyResults:
    """All that was tested on the same recordings in the same folds."""

    study: dict[str, Any]
    target: Target
    systems: list[SystemResult]
    controls: list[SystemResult]

    @property
    def recordings(self) -> pd.DataFrame:
        return pd.concat([s.predictions for s in self.systems]).drop_duplicates("row")


def load_results(out: Path, only: Container[str] | None = None) -> list[StudyResults]:
    """Trained folds and evaluations under `out`, by study, with the best system first."""
    found: dict[str, dict[str, _Folds]] = defaultdict(dict)
    for pattern in (f"*/fold*/{RECORD}", RECORD, f"*/{RECORD}", f"*/mp3_*/{RECORD}"):
        for file in sorted(out.glob(pattern)):
            if file.parent.name.endswith(".partial") or (
                only is not None and file.parents[1].name not in only
            ):
                continue
            record = read_record(file.parent)
            if record and record["fold"] != "all":
                folds = found[record["study"]["id"]].setdefault(record["system"], {})
                folds[record["fold"]] = file.parent, record
    return [_study(systems) for systems in found.values()]


def _study(systems: dict[str, _Folds]) -> StudyResults:
    firsts = {name: folds[min(folds)][1] for name, folds in systems.items()}
    titles, record = readable_names(firsts), next(iter(firsts.values()))
    target: Target = Spec.from_plain(record["settings"]["target"]).build(Target)
    results = []
    any_system: _Folds = {}
    for name, folds in systems.items():
        folds = dict(sorted(folds.items()))
        for fold, (place, own) in folds.items():  # format 1 had fewer controls
            if len(own["controls"]) >= len(any_system.get(fold, (place, own))[1]["controls"]):
                any_system[fold] = place, own
        records = {fold: record for fold, (_, record) in folds.items()}
        tables = [
            _numbered(read_table(folder, "predictions", own)) for folder, own in folds.values()
        ]
        metrics = _by_fold(records, target)
        results.append(SystemResult(name, titles[name], firsts[name], metrics, pd.concat(tables)))

    any_system = dict(sorted(any_system.items()))
    scored = pd.concat([read_table(folder, "controls", own) for folder, own in any_system.values()])
    controls = [
        SystemResult(
            f"{CONTROL_PREFIX}{name}",
            f"{CONTROL_PREFIX}{name}",
            {},
            _by_fold(
                {
                    fold: r["controls"][name]
                    for fold, (_, r) in any_system.items()
                    if name in r["controls"]
                },
                target,
            ),
            _numbered(rows),
        )
        for name, rows in scored.groupby("control", sort=False)
    ]
    for group in (results, controls):
        if record["study"].get("pooled"):
            group[:] = [_pooled(result, target) for result in group]
        group.sort(
            key=lambda r: (
                -r.metrics[target.headline].fillna(0).mean()
                if r.pooled is None
                else -r.mean(target.headline)
            )
        )
    return StudyResults(results[0].record["study"], target, results, controls)


def _pooled(result: SystemResult, target: Target) -> SystemResult:
    predictions = result.predictions
    values = target.measure_resamples(predictions, np.ones((1, len(predictions))))
    return replace(result, pooled={name: float(values[name][0]) for name in target.metrics})


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Adds `row`, which names a recording across systems even if the corpus has been moved."""
    ordered = table.sort_values(["fold", "speaker", "path"])
    take = ordered.groupby("speaker").cumcount().astype(str)
    return ordered.assign(row=take + " " + ordered["speaker"])


def _by_fold(records: dict[int, dict[str, Any]], target: Target) -> pd.DataFrame:
    rows = {fold: [record[name] for name in target.metrics] for fold, record in records.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=list(target.metrics)).astype(float)
