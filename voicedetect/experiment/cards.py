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
from voicedetect.protocol.targets.metrics import ENDS
from voicedetect.results.folder import SystemResult
from voicedetect.results.subgroups import adjusted_figures, misjudged, subgroups, weights_by_row
from voicedetect.results.summary import Summary
from voicedetect.runtime.card import ModelCard


def update_final_cards(out: Path, summary: Summary) -> None:
    """Puts the folds' figures on the card of `fold=all`, whichever of them finishes first.

    With several ratings, the figures are the first one's, and `ratings` has those of each.
    """
    target = summary.target
    for system, run in ((s, run) for s in summary.results.systems for run in s.each_run):
        file, row = out / run.name / "foldall" / "model.ckpt", summary.row(system.name)
        if row["missing_folds"] or not is_whole(file):
            continue
        groups = misjudged(summary.subgroups, system.name, target)
        figures = {
            "scheme": summary.study["scheme"],
            **_with_intervals(row, target.metrics),
            **(
                {"visits": _with_intervals(summary.visits.row(system.name), target.metrics)}
                if summary.visits
                else {}
            ),
            **_by_age(row, summary.unadjusted, groups, target),
            f"controls_{target.headline}": {
                control.name: _rounded(control.mean(target.headline))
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
    """Returns the card with test figures under `key`, and beside any operating point."""
    if point := card.get("operating_point"):
        reached = {k: v for k, v in figures.items() if k.startswith(("sensitivity", "specificity"))}
        reached |= {f"visit_{k}": v for k, v in figures.get("visits", {}).items() if k in reached}
        card = card | {"operating_point": point | {"on_test_speakers": reached}}
    return card | {key: figures}


def _by_age(figures: Any, obstacle: str, groups: list[str], target: Target) -> dict[str, Any]:
    if not target.adjusted_metrics:
        return {}
    adjusted = _with_intervals(figures, target.adjusted_metrics)
    return ({"not_adjusted": obstacle} if obstacle else adjusted) | {"mostly_misjudged": groups}


def of_one_fold(
    tables: dict[str, pd.DataFrame], metrics: dict[str, Any], target: Target
) -> dict[str, Any]:
    """Returns the figures for the card of one fold's detector."""
    figures = {name: metrics[name] for name in target.metrics}
    if by_visit := metrics.get("visits"):
        figures["visits"] = {name: by_visit[name] for name in target.metrics}
    if each := metrics.get("ratings"):
        figures["ratings"] = {c: {m: each[c][m] for m in target.metrics} for c in each}
    if not target.adjusted_metrics:
        return figures
    tested = tables["predictions"].assign(row=range(len(tables["predictions"])))
    weights, obstacle = weights_by_row(tested)
    groups = subgroups([SystemResult("", "", {}, pd.DataFrame(), tested)], target)
    return figures | _by_age(
        adjusted_figures(tested, weights, target), obstacle, misjudged(groups, "", target), target
    )


def _with_intervals(row: Any, metrics: tuple[str, ...]) -> dict[str, float | None]:
    return {m + end: _rounded(row[m + end]) for m in metrics for end in ENDS}


def _rounded(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 4)
