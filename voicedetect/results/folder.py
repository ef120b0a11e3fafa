"""A results folder, read back as studies, systems and controls."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.components import Spec
from voicedetect.protocol.targets.base import Target
from voicedetect.results.files import RECORD, read_record, read_table
from voicedetect.results.names import readable_names
from voicedetect.storage.digests import digest_of

CONTROL_PREFIX = "control:"
_SEEDS = ("seed", "split_seed")
_TABLES = {False: ("predictions", "controls"), True: ("visits", "visit_controls")}
_Folds = dict[int, tuple[Path, dict[str, Any]]]  # each fold's folder and record
_Study = dict[str, _Folds]  # by system


@dataclass(frozen=True)
class SystemResult:
    """The results of one system or control, over all runs that differ only in their seeds."""

    name: str  # of its folder, or that of its first run
    title: str  # for people
    record: dict[str, Any]  # the first fold's metrics.json; empty for a control
    metrics: pd.DataFrame  # a row per fold and run
    predictions: pd.DataFrame
    missing: tuple[int, ...] = ()  # the folds that any run lacks
    pooled: dict[str, float] | None = None  # stands in for the means, in a study that asks so
    runs: Sequence["SystemResult"] = ()  # if there are several

    @property
    def is_control(self) -> bool:
        """Whether this is a control, which uses one variable and no voice."""
        return self.name.startswith(CONTROL_PREFIX)

    @property
    def kind(self) -> str:
        """The same for all of its runs. Evaluations and format 1 have none but their name."""
        return f"{self.record.get('kind', self.name)} {self.record.get('mp3_kbps')}"

    @property
    def each_run(self) -> Sequence["SystemResult"]:
        """The runs, of which there is at least one."""
        return self.runs or [self]

    @property
    def folds(self) -> set[int]:
        """Those that every run has finished."""
        return set(self.metrics.index) - set(self.missing)

    def mean(self, metric: str) -> float:
        """Averages a metric over folds and runs. It is NaN if any fold's is."""
        if self.runs:
            return float(np.mean([run.mean(metric) for run in self.runs]))
        if self.pooled:
            return self.pooled[metric]
        return float(self.metrics[metric].mean(skipna=False))

    def fold_sd(self, metric: str) -> float:
        """Returns a metric's SD over folds, averaged over runs."""
        spreads = [run.metrics[metric].std(skipna=False) for run in self.each_run]
        return np.nan if self.pooled else float(np.mean(spreads))

    def run_sd(self, metric: str) -> float:
        """Returns the SD of the runs' means."""
        return (
            float(np.std([run.mean(metric) for run in self.runs], ddof=1)) if self.runs else np.nan
        )

    def standing(self, metric: str) -> float:
        """Returns the value that ranks this system. An undefined figure counts as 0."""
        value = self.mean(metric) if self.pooled else self.metrics[metric].fillna(0).mean()
        return float(np.nan_to_num(value))

    def by_split(self) -> pd.DataFrame:
        """The predictions, with a separate `fold` for each set whose metrics are averaged."""
        return pd.concat(
            run.predictions.assign(
                fold=f"{at} " + ("" if self.pooled else run.predictions["fold"].astype(str))
            )
            for at, run in enumerate(self.each_run)
        ).reset_index(drop=True)


def merge_runs(runs: Sequence[SystemResult]) -> list[SystemResult]:
    """Merges the runs that differ only in their seeds."""
    by_kind = defaultdict(list)
    for run in runs:
        by_kind[run.kind].append(run)
    return [_merged(alike) if len(alike) > 1 else alike[0] for alike in by_kind.values()]


def _merged(runs: list[SystemResult]) -> SystemResult:
    runs.sort(key=lambda run: run.record.get("settings", {}).get("seed") or 0)
    record = runs[0].record
    if record:
        tuned = [choice for run in runs for choice in run.record["tuned_by_fold"]]
        unseeded = record["settings"] | dict.fromkeys(_SEEDS)
        record = record | {"settings": unseeded, "tuned_by_fold": tuned}
    return replace(
        runs[0],
        record=record,
        metrics=pd.concat([run.metrics for run in runs]),
        predictions=pd.concat([run.predictions for run in runs]),
        missing=tuple(sorted({fold for run in runs for fold in run.missing})),
        runs=runs,
    )


@dataclass(frozen=True)
class StudyResults:
    """All that was tested on the same recordings in the same folds, or under other split seeds."""

    study: dict[str, Any]
    ids: set[str]
    target: Target
    systems: list[SystemResult]
    controls: list[SystemResult]
    visits: "StudyResults | None" = None  # the same with one decision for each visit

    @property
    def recordings(self) -> pd.DataFrame:
        """A row for each recording that any system was tested on."""
        return pd.concat([s.predictions for s in self.systems]).drop_duplicates("row")


def load_results(*outs: Path, only: Container[str] | None = None) -> list[StudyResults]:
    """Trained folds and evaluations under the folders, by study, with the best system first.

    A study of several ratings gives one `StudyResults` for each.
    """
    found: dict[str, _Study] = defaultdict(dict)
    families: dict[str, str] = {}
    for folder, record in (pair for out in outs for pair in _records(out, only)):
        study = record["study"]
        found[study["id"]].setdefault(record["system"], {})[record["fold"]] = folder, record
        if "family" in study:  # format 1 has none
            families.setdefault(study["id"], study["family"])
    related = defaultdict(list)
    for name, systems in found.items():
        related[families.get(name, name)].append(systems)
    return [
        _with_visits(studies, at)
        for studies in related.values()
        for at in range(len(_target(studies[0]).singles))
    ]


def _target(systems: _Study) -> Target:
    return Spec.from_dict(_first(systems)["settings"]["target"]).build(Target)


def holds_results(out: Path) -> bool:
    """Whether a folder has any tested fold or evaluation."""
    return any(_records(out, None))


def _records(out: Path, only: Container[str] | None) -> Iterator[tuple[Path, dict[str, Any]]]:
    for pattern in (f"*/fold*/{RECORD}", RECORD, f"*/{RECORD}", f"*/mp3_*/{RECORD}"):
        for folder in sorted(file.parent for file in out.glob(pattern)):
            if not folder.name.endswith(".partial") and (
                only is None or folder.parent.name in only
            ):
                record = read_record(folder)
                if record and record["fold"] != "all":
                    yield folder, record


def _with_visits(studies: list[_Study], rating: int) -> StudyResults:
    studies.sort(key=lambda systems: _first(systems)["protocol"].get("split_seed", 0))
    # Format 1 has no visits.
    visited = [
        {name: folds for name, folds in systems.items() if "visits" in _first({name: folds})}
        for systems in studies
    ]
    results = _study(studies, rating, by_visit=False)
    if not any(visited):
        return results
    visits = _study(list(filter(None, visited)), rating, by_visit=True)
    titles = {system.name: system.title for system in results.systems}
    visits.systems[:] = [replace(s, title=titles.get(s.name, s.title)) for s in visits.systems]
    return replace(results, visits=visits)


def _first(systems: _Study) -> dict[str, Any]:
    folds = next(iter(systems.values()))
    return folds[min(folds)][1]


def _study(studies: list[_Study], rating: int, by_visit: bool) -> StudyResults:
    accounts = [_first(systems)["study"] for systems in studies]
    whole = _target(studies[0])
    target = whole.singles[rating]
    runs = [run for systems in studies for run in _runs(systems, whole, rating, by_visit)]
    merged = merge_runs(runs)
    titles = readable_names({result.name: result.record for result in merged if result.record})
    systems = [replace(r, title=titles[r.name]) for r in merged if not r.is_control]
    controls = [result for result in merged if result.is_control]
    for group in (systems, controls):
        group.sort(key=lambda result: -result.standing(target.headline))
    account = accounts[0]
    if len(accounts) > 1:
        scheme = re.sub(r"split seed \d+", f"under {len(accounts)} split seeds", account["scheme"])
        account = account | {"scheme": scheme}
    if target is not whole:
        names = {key: digest_of(account[key], target.column) for key in ("id", "family")}
        account = account | names | {"column": target.column}
    return StudyResults(account, {each["id"] for each in accounts}, target, systems, controls)


def _runs(systems: _Study, whole: Target, rating: int, by_visit: bool) -> Iterator[SystemResult]:
    """Each system of one study, then each control."""
    study, tables, target = _first(systems)["study"], _TABLES[by_visit], whole.singles[rating]

    def read(folds: _Folds, table: str) -> pd.DataFrame:
        rows = pd.concat(read_table(at, table, record, whole) for at, record in folds.values())
        return list(whole.split(rows))[rating][1]

    def figures(record: dict[str, Any]) -> dict[str, Any]:
        record = record["visits"] if by_visit else record
        return record.get("ratings", {}).get(target.column, record)

    def result(name: str, record: Any, metrics: dict[int, Any], rows: pd.DataFrame) -> SystemResult:
        by_fold = pd.DataFrame.from_dict(metrics, orient="index")[list(target.metrics)]
        pooled = None
        if study.get("pooled"):
            values = target.measure_resamples(rows, np.ones((1, len(rows))))
            pooled = {metric: float(values[metric][0]) for metric in target.metrics}
        missing = tuple(fold for fold in study["folds"] if fold not in metrics)
        return SystemResult(
            name, name, record, by_fold.astype(float), _numbered(rows), missing, pooled
        )

    any_system: _Folds = {}
    for name, unsorted in systems.items():
        folds = dict(sorted(unsorted.items()))
        for fold, (place, record) in folds.items():  # format 1 had fewer controls
            if len(record["controls"]) >= len(any_system.get(fold, (place, record))[1]["controls"]):
                any_system[fold] = place, record
        rows = read(folds, tables[0])
        metrics = {fold: figures(record) for fold, (_, record) in folds.items()}
        tuned = [record["tuned"] for _, record in folds.values() if "tuned" in record]
        cautions = [said for _, record in folds.values() for said in record.get("cautions", [])]
        of_all = {"tuned_by_fold": tuned, "cautions": cautions}
        yield result(name, folds[min(folds)][1] | of_all, metrics, rows)
    any_system = dict(sorted(any_system.items()))
    scored = read(any_system, tables[1])
    for name, rows in scored.groupby("control", sort=False):
        beside = {fold: figures(record)["controls"] for fold, (_, record) in any_system.items()}
        metrics = {fold: of_fold[name] for fold, of_fold in beside.items() if name in of_fold}
        yield result(f"{CONTROL_PREFIX}{name}", {}, metrics, rows)


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Adds `row`, which names a recording across systems even if the corpus has been moved."""
    within = ["path"] if "path" in table else ["date", "visit", "label"]
    ordered = table.sort_values(["fold", "speaker", *within])
    take = ordered.groupby("speaker").cumcount().astype(str)
    return ordered.assign(row=take.to_numpy() + " " + ordered["speaker"])
