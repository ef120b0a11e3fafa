"""Where curves and metrics go besides the results folder: nowhere, unless a logger is set."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd


class Tracker:
    """Follows one job, and sends nothing."""

    def curve(self, point: dict[str, float]) -> None:
        pass

    def result(self, record: dict[str, Any], predictions: pd.DataFrame | None) -> None:
        pass


@contextmanager
def track(config: dict[str, Any], description: dict[str, Any]) -> Iterator[Tracker]:
    if not config["logger"]:
        yield Tracker()
        return
    from voicedetect.training.wandb_tracking import track_job

    with track_job(config["logger"], Path(config["out"]).expanduser(), description) as tracker:
        yield tracker
