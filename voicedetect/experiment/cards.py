"""Puts what test speakers showed on a detector's model card."""

import math
from pathlib import Path
from typing import Any

from voicedetect.detector.checkpoint import (
    FORMAT_VERSION,
    is_whole,
    read_checkpoint,
    write_checkpoint,
)
from voicedetect.protocol.targets.base import Target
from voicedetect.results.summary import Summary


def update_final_cards(out: Path, summary: Summary) -> None:
    """Works in either order: the folds may finish before or after `fold=all`."""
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
            f"controls_{target.headline}": {
                control.name: _plain(control.mean(target.headline))
                for control in summary.results.controls
            },
        }
        content = read_checkpoint(file)
        # A file of an older format stays as its release can read it.
        if (
            content["card"]["cross_validated"] != figures
            and content["format_version"] == FORMAT_VERSION
        ):
            content["card"] = with_figures(content["card"], "cross_validated", figures)
            write_checkpoint(file, content)


def with_figures(card: dict[str, Any], key: str, figures: dict[str, Any]) -> dict[str, Any]:
    """What test speakers showed, which also stands beside the aim of any threshold."""
    if point := card.get("operating_point"):
        reached = {k: v for k, v in figures.items() if k.startswith(("sensitivity", "specificity"))}
        reached |= {f"visit_{k}": v for k, v in figures.get("visits", {}).items() if k in reached}
        card = card | {"operating_point": point | {"on_test_speakers": reached}}
    return card | {key: figures}


def _with_intervals(row: Any, target: Target) -> dict[str, float | None]:
    return {m + end: _plain(row[m + end]) for m in target.metrics for end in ("", "_low", "_high")}


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 4)
