"""The files of a results folder: how they are written, and what is read back."""

import json
from collections import defaultdict
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from voicedetect.errors import UserError, require
from voicedetect.parts import Spec
from voicedetect.protocol.targets.base import Target
from voicedetect.results.migrations import MIGRATIONS
from voicedetect.results.names import readable_names
from voicedetect.storage.atomic import atomic_file
from voicedetect.storage.spreadsheet import read_csv, write_csv

FORMAT = "voicedetect-results"
FORMAT_VERSION = 2
PREDICTION_COLUMNS = [
    *("path", "speaker", "label", "fold", "score", "prediction"),
    *("sex", "age", "diagnosis", "date", "duration", "level"),
]
CONTROL_PREFIX = "control:"
_NUMBERS = ["fold", "score", "age", "duration", "level"]
_RECORD = "metrics.json"
_Folds = dict[int, tuple[Path, dict[str, Any]]]  # each fold's folder and record


@dataclass(frozen=True)
class SystemResult:
    """The finished folds of one system or control."""

    name: str  # of its folder
    title: str  # for people
    record: dict[str, Any]  # the first fold's metrics.json; empty for a control
    metrics: pd.DataFrame  # a row per fold
    predictions: pd.DataFrame

    @property
    def is_control(self) -> bool:
        return self.name.startswith(CONTROL_PREFIX)

    def mean(self, metric: str) -> float:
        """Undefined if it is undefined in any fold."""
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


def write_result(
    folder: Path,
    record: dict[str, Any],
    config: Mapping[str, Any],
    predictions: pd.DataFrame | None,
    controls: pd.DataFrame | None,
) -> None:
    """metrics.json goes first and comes last, so it vouches for the other files."""
    (folder / _RECORD).unlink(missing_ok=True)
    for name, table in (("predictions", predictions), ("controls", controls)):
        if table is not None:
            write_csv(table, folder / f"{name}.csv")
    with atomic_file(folder / "config.yaml") as scratch:
        scratch.write_text(yaml.safe_dump(dict(config), sort_keys=False), encoding="utf-8")
    with atomic_file(folder / _RECORD) as scratch:
        stamped = {"format": FORMAT, "format_version": FORMAT_VERSION, **record}
        scratch.write_text(json.dumps(stamped, indent=1, allow_nan=False))


def remove_result(folder: Path) -> None:
    """Only the files that `write_result` made."""
    for name in (_RECORD, "predictions.csv", "controls.csv", "config.yaml"):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def is_finished(fold_folder: Path) -> bool:
    tables = [] if fold_folder.name == "foldall" else ["predictions.csv", "controls.csv"]
    return all((fold_folder / name).is_file() for name in [_RECORD, "model.ckpt", *tables])


def read_record(folder: Path) -> dict[str, Any]:
    """In the present format. Empty if the file is another program's."""
    try:
        record = json.loads((folder / _RECORD).read_bytes())
    except ValueError as error:
        raise _damaged(folder) from error
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        return {}
    require(
        record["format_version"] <= FORMAT_VERSION,
        f"{folder} was written by a newer voicedetect. Upgrade, or use another folder.",
    )
    for older in range(record["format_version"], FORMAT_VERSION):
        record = MIGRATIONS[older](record)
    return record


def load_results(out: Path, only: Container[str] | None = None) -> list[StudyResults]:
    """Trained folds and evaluations under `out`, by study, with the best system first."""
    found: dict[str, dict[str, _Folds]] = defaultdict(dict)
    for pattern in (f"*/fold*/{_RECORD}", _RECORD, f"*/{_RECORD}", f"*/mp3_*/{_RECORD}"):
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
        any_system |= folds
        records = {fold: record for fold, (_, record) in folds.items()}
        tables = [_numbered(_table(folder, "predictions")) for folder, _ in folds.values()]
        metrics = _by_fold(records, target)
        results.append(SystemResult(name, titles[name], firsts[name], metrics, pd.concat(tables)))

    any_system = dict(sorted(any_system.items()))
    scored = pd.concat([_table(folder, "controls") for folder, _ in any_system.values()])
    controls = [
        SystemResult(
            f"{CONTROL_PREFIX}{name}",
            f"{CONTROL_PREFIX}{name}",
            {},
            _by_fold({fold: r["controls"][name] for fold, (_, r) in any_system.items()}, target),
            _numbered(rows),
        )
        for name, rows in scored.groupby("control", sort=False)
    ]
    for group in (results, controls):
        group.sort(key=lambda result: -result.metrics[target.headline].fillna(0).mean())
    return StudyResults(results[0].record["study"], target, results, controls)


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Adds `row`, which names a recording across systems even if the corpus has been moved."""
    ordered = table.sort_values(["fold", "speaker", "path"])
    take = ordered.groupby("speaker").cumcount().astype(str)
    return ordered.assign(row=take + " " + ordered["speaker"])


def _by_fold(records: dict[int, dict[str, Any]], target: Target) -> pd.DataFrame:
    rows = {fold: [record[name] for name in target.metrics] for fold, record in records.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=list(target.metrics)).astype(float)


def _table(folder: Path, name: str) -> pd.DataFrame:
    try:
        table = read_csv(folder / f"{name}.csv", _NUMBERS)
        return table.astype({"fold": int})
    except (FileNotFoundError, ValueError, KeyError) as error:
        raise _damaged(folder) from error


def _damaged(folder: Path) -> UserError:
    return UserError(f"{folder} was changed or damaged. Delete it and run its command again.")
