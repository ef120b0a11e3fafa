"""What is stored of a test: recordings and visits, each beside the controls, with their metrics."""

from typing import Any

import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.visits import Joining, decide_visits


def tested_tables(
    predictions: pd.DataFrame, controls: pd.DataFrame, target: Target, joining: Joining | None
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """`joining` is None in a study whose visits have one recording each."""
    tables = {"predictions": predictions, "controls": controls}
    metrics = _metrics(predictions, controls, target)
    if joining is not None:
        visits = decide_visits(predictions, target, joining)
        dated = controls.merge(predictions[["path", "date", "task", "visit"]], on="path")
        beside = decide_visits(dated, target, {}) if len(dated) else dated.drop(columns="path")
        tables |= {"visits": visits, "visit_controls": beside}
        metrics["visits"] = _metrics(visits, beside, target)
    return tables, metrics


def _metrics(predictions: pd.DataFrame, controls: pd.DataFrame, target: Target) -> dict[str, Any]:
    by_control = controls.groupby("control", sort=False)
    return {
        **target.measure(predictions),
        "controls": {name: target.measure(rows) for name, rows in by_control},
    }
