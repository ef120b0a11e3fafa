"""`+tune.KEY=[...]`: the candidates, among which each fold's training speakers choose."""

import math
from itertools import product
from typing import Any

import pandas as pd

from voicedetect.components.settings import flatten, without_local_paths
from voicedetect.errors import require
from voicedetect.experiment.compose import unknown_key
from voicedetect.experiment.config import TrainConfig, section
from voicedetect.experiment.fitting import Fitter
from voicedetect.experiment.system import System
from voicedetect.progress import stage
from voicedetect.protocol.weights import weigh

MOST_CANDIDATES = 200
_TUNABLE = ("feature", "model", "audio", "augment", "finetune")


def read_tuning(config: TrainConfig) -> tuple[dict[str, list[Any]], list[dict[str, Any]]]:
    """The values of each key, and every combination of them."""
    axes = flatten(section(config.tune, "tune")) if config.tune else {}
    known = {key: config.given[key] for key in _TUNABLE if isinstance(config.given.get(key), dict)}
    for key, values in axes.items():
        require(
            "." in key and key.partition(".")[0] in _TUNABLE,
            f"{key} cannot be tuned. Tune a setting of {', '.join(_TUNABLE)}, or sweep it.",
        )
        if key not in flatten(known):
            raise unknown_key(key, known)
        require(isinstance(values, list) and values, f"tune.{key} must be a list, as in [1,10].")
    count = math.prod(map(len, axes.values()))
    require(
        count <= MOST_CANDIDATES, f"tune has {count} candidates. The limit is {MOST_CANDIDATES}."
    )
    return axes, [dict(zip(axes, point, strict=True)) for point in product(*axes.values()) if axes]


def choose(
    fitter: Fitter, system: System, training: pd.DataFrame
) -> tuple[System, pd.DataFrame | None, dict[str, Any]]:
    """Finds the first candidate with the best headline out of fold, weighted as the fit is.

    Returns it, its out-of-fold predictions if any were made, and what to record.
    """
    if not system.candidates:
        return system, None, {}
    target, tried = system.study.target, []
    weights = weigh(training, target, system.recipe.weighting).weights[None]
    for number, (values, candidate) in enumerate(system.candidates, start=1):
        with stage(f"candidate {number} of {len(system.candidates)}"):
            scored = fitter.out_of_fold(candidate, training)
        merit = float(target.measure_resamples(scored, weights)[target.headline][0])
        tried.append((None if math.isnan(merit) else merit, values, candidate, scored))
    _, values, best, scored = max(tried, key=lambda row: -math.inf if row[0] is None else row[0])
    record = {"tuned": values, "tuning": [{**each, target.headline: m} for m, each, *_ in tried]}
    return best, scored, without_local_paths(record)
