"""A results folder, read back as studies, systems and controls."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.components import Spec
from voicedetect.protocol.targets.base import Target
from voicedetect.results.files import RECORD, read_record, read_table
from voicedetect.results.names import readable_names
from voicedetect.results.system_result import CONTROL_PREFIX, SystemResult, merge_runs
from voicedetect.storage.digests import digest_of

_TABLES = {False: ("predictions", "controls"), True: ("visits", "visit_controls")}
_Folds = dict[int, tuple[Path, dict[str, Any]]]  # each fold's folder and record
_Study = dict[str, _Folds]  # by system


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
    return StudyResults(account, {own["id"] for own in accounts}, target, systems, controls)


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
        for fold, (place, own) in folds.items():  # format 1 had fewer controls
            if len(own["controls"]) >= len(any_system.get(fold, (place, own))[1]["controls"]):
                any_system[fold] = place, own
        rows = read(folds, tables[0])
        metrics = {fold: figures(own) for fold, (_, own) in folds.items()}
        tuned = [own["tuned"] for _, own in folds.values() if "tuned" in own]
        cautions = [said for _, own in folds.values() for said in own.get("cautions", [])]
        of_all = {"tuned_by_fold": tuned, "cautions": cautions}
        yield result(name, folds[min(folds)][1] | of_all, metrics, rows)
    any_system = dict(sorted(any_system.items()))
    scored = read(any_system, tables[1])
    for name, rows in scored.groupby("control", sort=False):
        beside = {fold: figures(own)["controls"] for fold, (_, own) in any_system.items()}
        metrics = {fold: own[name] for fold, own in beside.items() if name in own}
        yield result(f"{CONTROL_PREFIX}{name}", {}, metrics, rows)


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Adds `row`, which names a recording across systems even if the corpus has been moved."""
    within = ["path"] if "path" in table else ["date", "visit", "label"]
    ordered = table.sort_values(["fold", "speaker", *within])
    take = ordered.groupby("speaker").cumcount().astype(str)
    return ordered.assign(row=take.to_numpy() + " " + ordered["speaker"])
