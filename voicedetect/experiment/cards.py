"""Puts what test speakers showed on a detector's model card."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from voicedetect.backend.checkpoint import (
    FORMAT_VERSION,
    is_whole,
    read_checkpoint,
    write_checkpoint,
)
from voicedetect.protocol.targets.base import Target
from voicedetect.results.adjusted import METRICS, adjusted_figures, misjudged, weights_by_row
from voicedetect.results.subgroups import subgroups
from voicedetect.results.summary import Summary
from voicedetect.results.system_result import SystemResult
from voicedetect.runtime.card import ModelCard

_ENDS = ("", "_low", "_high")


def update_final_cards(out: Path, summary: Summary) -> None:
    """Works in either order: the folds may finish before or after `fold=all`.

    With several ratings, the figures are the first one's, and `ratings` has those of each.
    """
    target = summary.target
    for system, run in ((s, run) for s in summary.results.systems for run in s.each_run):
        file, row = out / run.name / "foldall" / "model.ckpt", summary.row(system.name)
        if row["missing_folds"] or not is_whole(file):
            continue
        figures = {
            "scheme": summary.study["scheme"],
            **_with_intervals(row, target),
            **(
                {"visits": _with_intervals(summary.visits.row(system.name), target)}
                if summary.visits
                else {}
            ),
            **by_age(row, summary.unadjusted, misjudged(summary.subgroups, system.name, target)),
            f"controls_{target.headline}": {
                control.name: _plain(control.mean(target.headline))
                for control in summary.results.controls
            },
        }
        content = read_checkpoint(file)
        earlier, columns = content["card"]["cross_validated"] or {}, content["target"].get("column")
        if isinstance(columns, list):
            each = earlier.get("ratings", {}) | {target.column: figures}
            figures = each.get(columns[0], {}) | {"ratings": each}
        # A file of an older format stays as its release can read it.
        if earlier != figures and content["format_version"] == FORMAT_VERSION:
            content["card"] = with_figures(content["card"], "cross_validated", figures)
            write_checkpoint(file, content)


def with_figures(card: Any, key: str, figures: dict[str, Any]) -> ModelCard:
    """What test speakers showed, which also stands beside the aim of any threshold."""
    if point := card.get("operating_point"):
        reached = {k: v for k, v in figures.items() if k.startswith(("sensitivity", "specificity"))}
        reached |= {f"visit_{k}": v for k, v in figures.get("visits", {}).items() if k in reached}
        card = card | {"operating_point": point | {"on_test_speakers": reached}}
    return card | {key: figures}


def by_age(figures: Any, obstacle: str, groups: list[str]) -> dict[str, Any]:
    if METRICS[0] not in figures:
        return {}
    adjusted = {name + end: _plain(figures[name + end]) for name in METRICS for end in _ENDS}
    return ({"not_adjusted": obstacle} if obstacle else adjusted) | {"mostly_misjudged": groups}


def of_one_fold(
    tables: dict[str, pd.DataFrame], metrics: dict[str, Any], target: Target
) -> dict[str, Any]:
    figures = {name: metrics[name] for name in target.metrics}
    if by_visit := metrics.get("visits"):
        figures["visits"] = {name: by_visit[name] for name in target.metrics}
    if each := metrics.get("ratings"):
        figures["ratings"] = {c: {m: each[c][m] for m in target.metrics} for c in each}
    if not target.positive:
        return figures
    tested = tables["predictions"].assign(row=range(len(tables["predictions"])))
    weights, obstacle = weights_by_row(tested)
    groups = subgroups([SystemResult("", "", {}, pd.DataFrame(), tested)], target)
    return figures | by_age(
        adjusted_figures(tested, weights, target), obstacle, misjudged(groups, "", target)
    )


def _with_intervals(row: Any, target: Target) -> dict[str, float | None]:
    return {m + end: _plain(row[m + end]) for m in target.metrics for end in _ENDS}


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 4)
