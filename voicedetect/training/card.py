"""Puts a system's cross-validated figures on its final detector's model card."""

import math
from pathlib import Path

from voicedetect.analysis.rates import METRICS
from voicedetect.analysis.summary import Summary
from voicedetect.checkpoint import read_checkpoint, write_checkpoint


def update_final_cards(out: Path, summary: Summary) -> None:
    """Works in either order: the folds may finish before or after `fold=all`."""
    ranking = summary.ranking.set_index("system")
    for system in summary.results.systems:
        file, row = out / system.name / "foldall" / "model.ckpt", ranking.loc[system.name]
        if row["missing_folds"] or not file.is_file():
            continue
        figures = {
            "scheme": summary.study["scheme"],
            **{
                name + end: _plain(row[name + end])
                for name in METRICS
                for end in ("", "_low", "_high")
            },
            "controls_balanced_accuracy": {
                control.name: _plain(control.mean("balanced_accuracy"))
                for control in summary.results.controls
            },
        }
        content = read_checkpoint(file)
        if content["card"]["cross_validated"] != figures:
            content["card"]["cross_validated"] = figures
            write_checkpoint(file, content)


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 4)
