"""Puts a system's cross-validated figures on its final detector's model card."""

import math
from pathlib import Path

from voicedetect.detector.checkpoint import (
    FORMAT_VERSION,
    is_whole,
    read_checkpoint,
    write_checkpoint,
)
from voicedetect.results.summary import Summary


def update_final_cards(out: Path, summary: Summary) -> None:
    """Works in either order: the folds may finish before or after `fold=all`."""
    ranking = summary.ranking.set_index("system")
    for system in summary.results.systems:
        file, row = out / system.name / "foldall" / "model.ckpt", ranking.loc[system.name]
        if row["missing_folds"] or not is_whole(file):
            continue
        figures = {
            "scheme": summary.study["scheme"],
            **{
                name + end: _plain(row[name + end])
                for name in summary.target.metrics
                for end in ("", "_low", "_high")
            },
            f"controls_{summary.target.headline}": {
                control.name: _plain(control.mean(summary.target.headline))
                for control in summary.results.controls
            },
        }
        content = read_checkpoint(file)
        # A file of an older format stays as its release can read it.
        if (
            content["card"]["cross_validated"] != figures
            and content["format_version"] == FORMAT_VERSION
        ):
            content["card"]["cross_validated"] = figures
            write_checkpoint(file, content)


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 4)
