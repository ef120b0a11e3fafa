"""A model's limits, widened by the degradations that a twin of it withstands on unmet speakers."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from voicedetect.audio.augment import Augmentation
from voicedetect.audio.effects import Augmented, Compressed, Effect
from voicedetect.audio.facts import Facts
from voicedetect.audio.store import AudioStore
from voicedetect.detector import Detector
from voicedetect.detector.checks import Limits
from voicedetect.experiment.fitting import INNER_FOLDS, Runner
from voicedetect.experiment.system import System
from voicedetect.protocol.folds import assign_folds

_FEWEST, _MOST = 20, 60  # recordings to try them on
_MOST_CHANGED = 0.05


def _only(**effect: tuple[float, float]) -> Augmented:
    # Not the seed of any training copy.
    return Augmented(Augmentation(probability=1.0, **effect), seed=2**32, copy=0)  # type: ignore[arg-type]


# From mild to harsh. Each is climbed until a step changes too many decisions.
_LADDERS: list[dict[str, Effect]] = [
    {f"noise at {db} dB": _only(noise_snr_db=(db, db)) for db in (40, 30, 20, 15)},
    {f"a band limit of {hz} Hz": _only(band_limit_hz=(hz, hz)) for hz in (5500, 3400)},
    {f"MP3 at {kbps} kb/s": Compressed(kbps) for kbps in (24, 16)},
]


@dataclass(frozen=True)
class Trial:
    degradation: str
    changed: float  # the share of decisions
    copies: list[Facts]  # empty unless it was withstood


def set_limits(
    model: Detector, runner: Runner, system: System, training: pd.DataFrame
) -> dict[str, Any]:
    """For one task. Returns what the card says of them."""
    trials = try_degradations(runner, system, training) if system.recipe.try_degradations else []
    model.limits = Limits.around(
        training["facts"].tolist(),
        training["speaker"].nunique(),
        model.preparation.bandwidth_hz,
        [trial.copies for trial in trials if trial.copies],
    )
    return {
        "limits": model.limits.plain(),
        "decisions_changed_by": {trial.degradation: round(trial.changed, 3) for trial in trials},
        "withstands": [trial.degradation for trial in trials if trial.copies],
    }


def try_degradations(runner: Runner, system: System, training: pd.DataFrame) -> list[Trial]:
    dealt = training.assign(fold=assign_folds(training, INNER_FOLDS, seed=0))
    unmet = dealt[dealt["fold"] == 0].sort_values("digest").drop_duplicates("speaker")[:_MOST]
    if len(unmet) < _FEWEST:
        return []
    setup, store, trials = runner.new_setup(), AudioStore(runner.cache), list[Trial]()
    twin = runner.fit(system, dealt, 0, setup).detector
    clean = runner.score(twin, unmet, setup)["prediction"]
    if clean.nunique() == 1:  # one answer for everyone withstands anything
        return []
    for ladder in _LADDERS:
        for name, effect in ladder.items():
            degraded = runner.score(twin, unmet, setup, effect)["prediction"]
            changed = float(twin.target.differ(clean, degraded).mean())
            withstood = changed <= _MOST_CHANGED
            trials.append(
                Trial(
                    name,
                    changed,
                    store.facts_under(effect, unmet["path"], unmet["digest"]) if withstood else [],
                )
            )
            if not withstood:
                break
    return trials
