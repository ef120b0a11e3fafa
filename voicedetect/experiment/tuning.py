"""`+tune.KEY=[...]`: the candidates, among which each fold's training speakers choose."""

import math
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

from voicedetect.errors import require
from voicedetect.experiment import configs
from voicedetect.experiment.request import Config, section
from voicedetect.parts.stored import flatten, without_local_paths
from voicedetect.protocol.weights import weigh

if TYPE_CHECKING:
    import pandas as pd

    from voicedetect.experiment.fitting import Runner
    from voicedetect.experiment.system import System

MOST_CANDIDATES = 200
_TUNABLE = ("feature", "model", "audio", "augment", "finetune")


@dataclass(frozen=True)
class Choice:
    system: "System"
    out_of_fold: "pd.DataFrame | None"  # its predictions for the training speakers, if made
    record: dict[str, Any]


def read_tuning(config: Config) -> tuple[dict[str, list[Any]], list[dict[str, Any]]]:
    """The values of each key, and every combination of them."""
    axes = flatten(section(config, "tune")) if config.get("tune") else {}
    known = {key: config[key] for key in _TUNABLE if isinstance(config.get(key), dict)}
    for key, values in axes.items():
        require(
            "." in key and key.partition(".")[0] in _TUNABLE,
            f"{key} cannot be tuned. Tune a setting of {', '.join(_TUNABLE)}, or sweep it.",
        )
        if key not in flatten(known):
            raise configs.unknown_key(key, known)
        require(isinstance(values, list) and values, f"tune.{key} must be a list, as in [1,10].")
    count = math.prod(map(len, axes.values()))
    require(
        count <= MOST_CANDIDATES, f"tune has {count} candidates. The limit is {MOST_CANDIDATES}."
    )
    return axes, [dict(zip(axes, own, strict=True)) for own in product(*axes.values()) if axes]


def choose(runner: "Runner", system: "System", training: "pd.DataFrame") -> Choice:
    """The first candidate with the best headline out of fold, weighted as the fit is."""
    if not system.candidates:
        return Choice(system, None, {})
    target, tried = system.study.target, []
    weights = weigh(training, target, system.recipe.weighting).weights[None]
    for values, candidate in system.candidates:
        scored = runner.out_of_fold(candidate, training)
        merit = float(target.measure_resamples(scored, weights)[target.headline][0])
        tried.append((None if math.isnan(merit) else merit, values, candidate, scored))
    _, values, best, scored = max(tried, key=lambda own: -math.inf if own[0] is None else own[0])
    record = {"tuned": values, "tuning": [{**own, target.headline: m} for m, own, *_ in tried]}
    return Choice(best, scored, without_local_paths(record))
