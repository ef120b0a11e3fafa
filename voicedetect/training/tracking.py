"""Where curves and metrics go besides the results folder: nowhere, or Weights & Biases."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd


class Tracker:
    """Sends nothing."""

    def curve(self, point: dict[str, float]) -> None:
        pass

    def result(
        self, record: dict[str, Any], predictions: pd.DataFrame | None, mp3_kbps: int | None
    ) -> None:
        pass


@contextmanager
def track(logger: dict[str, Any] | None, description: dict[str, Any]) -> Iterator[Tracker]:
    yield Tracker()
