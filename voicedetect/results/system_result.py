"""The results of one system or control, over all runs that differ only in their seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

CONTROL_PREFIX = "control:"
_SEEDS = ("seed", "split_seed")


@dataclass(frozen=True)
class SystemResult:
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
        return self.name.startswith(CONTROL_PREFIX)

    @property
    def kind(self) -> str:
        """The same for all of its runs. Evaluations and format 1 have none but their name."""
        return f"{self.record.get('kind', self.name)} {self.record.get('mp3_kbps')}"

    @property
    def each_run(self) -> Sequence["SystemResult"]:
        return self.runs or [self]

    @property
    def folds(self) -> set[int]:
        """Those that every run has finished."""
        return set(self.metrics.index) - set(self.missing)

    def mean(self, metric: str) -> float:
        """Undefined if it is undefined in any fold."""
        if self.runs:
            return float(np.mean([run.mean(metric) for run in self.runs]))
        if self.pooled:
            return self.pooled[metric]
        return float(self.metrics[metric].mean(skipna=False))

    def fold_sd(self, metric: str) -> float:
        spreads = [run.metrics[metric].std(skipna=False) for run in self.each_run]
        return np.nan if self.pooled else float(np.mean(spreads))

    def run_sd(self, metric: str) -> float:
        return (
            float(np.std([run.mean(metric) for run in self.runs], ddof=1)) if self.runs else np.nan
        )

    def standing(self, metric: str) -> float:
        """For ranking, in which an undefined figure counts as 0."""
        own = self.mean(metric) if self.pooled else self.metrics[metric].fillna(0).mean()
        return float(np.nan_to_num(own))

    def by_split(self) -> pd.DataFrame:
        """The predictions, with a `fold` of its own for each set whose metrics are averaged."""
        return pd.concat(
            run.predictions.assign(
                fold=f"{at} " + ("" if self.pooled else run.predictions["fold"].astype(str))
            )
            for at, run in enumerate(self.each_run)
        ).reset_index(drop=True)


def merge_runs(runs: Sequence[SystemResult]) -> list[SystemResult]:
    by_kind = defaultdict(list)
    for run in runs:
        by_kind[run.kind].append(run)
    return [_merged(own) if len(own) > 1 else own[0] for own in by_kind.values()]


def _merged(runs: list[SystemResult]) -> SystemResult:
    runs.sort(key=lambda run: run.record.get("settings", {}).get("seed") or 0)
    record = runs[0].record
    if record:
        tuned = [own for run in runs for own in run.record["tuned_by_fold"]]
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
