"""A model's limits, widened by the degradations to which it is robust on held-out speakers."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.audio.augment import Augmentation, Augmented, Compressed, Effect
from voicedetect.audio.stats import SignalStats
from voicedetect.audio.store import AudioStore
from voicedetect.experiment.fitting import Fitter
from voicedetect.experiment.system import System
from voicedetect.progress import stage
from voicedetect.protocol.targets.base import Target
from voicedetect.results.intervals import wilson
from voicedetect.runtime.limits import Limits
from voicedetect.runtime.model import TaskModel

_FEWEST, _AT_ONCE, _MOST = 20, 50, 150  # speakers to try them on
_MOST_CHANGED = 0.12


def _only(**effect: tuple[float, float]) -> Augmented:
    # Not the seed of any training copy.
    return Augmented(Augmentation(probability=1.0, **effect), seed=2**32, copy=0)  # type: ignore[arg-type]


# From harsh to mild. Each is descended to the first step that changes few enough decisions.
_LADDERS: list[dict[str, Effect]] = [
    {f"noise at {db} dB": _only(noise_snr_db=(db, db)) for db in (20, 30, 35, 40)},
    {
        f"an echo {db} dB down": _only(reverb_rt60_s=(0.4, 0.4), reverb_below_db=(db, db))
        for db in (10, 15)
    },
    {f"a low cut at {hz} Hz": _only(low_cut_hz=(hz, hz)) for hz in (200, 100)},
    {f"a band limit of {hz} Hz": _only(band_limit_hz=(hz, hz)) for hz in (3400, 5500)},
    {f"MP3 at {kbps} kb/s": Compressed(kbps) for kbps in (16, 24)},
]


@dataclass(frozen=True)
class Trial:
    """What one degradation did to the decisions for held-out training speakers."""

    degradation: str
    changed: float  # the share of decisions
    copies: list[SignalStats]  # empty unless the model is robust to it


def set_limits(
    model: TaskModel, fitter: Fitter, system: System, training: pd.DataFrame
) -> dict[str, Any]:
    """For one task. Returns what the card says of them."""
    trials = try_degradations(fitter, system, training) if system.recipe.try_degradations else []
    model.limits = Limits.around(
        training["stats"].tolist(),
        training["speaker"].nunique(),
        model.preparation.bandwidth_hz,
        [trial.copies for trial in trials if trial.copies],
    )
    return {
        "limits": asdict(model.limits),
        "decisions_changed_by": {trial.degradation: round(trial.changed, 3) for trial in trials},
        "withstands": [trial.degradation for trial in trials if trial.copies],
    }


def try_degradations(fitter: Fitter, system: System, training: pd.DataFrame) -> list[Trial]:
    """Fits on some training speakers, and scores the others with and without each degradation."""
    held_out = _held_out(training, system.study.target)
    if len(held_out) < _FEWEST:
        return []
    setup, store, trials = fitter.new_setup(), AudioStore(fitter.cache), list[Trial]()
    dealt = training.assign(fold=(~training["speaker"].isin(held_out["speaker"])).astype(int))
    with stage("fitting for the robustness test"):
        detector = fitter.fit(system, dealt, 0, setup).detector
    clean = fitter.score(detector, held_out, setup)["prediction"]
    if clean.nunique() == 1:  # one answer for everyone is robust to anything
        return []

    def trial(name: str, effect: Effect) -> Trial:
        """On more and more speakers, while the outcome is in doubt."""
        changes: list[bool] = []
        for start in range(0, len(held_out), _AT_ONCE):
            degraded = fitter.score(detector, held_out[start : start + _AT_ONCE], setup, effect)
            changes += list(detector.target.differ(clean[degraded.index], degraded["prediction"]))
            low, high = wilson(changed := float(np.mean(changes)), len(changes))
            if not low < _MOST_CHANGED < high:
                break
        passed = held_out[: len(changes) * (changed <= _MOST_CHANGED)]
        return Trial(name, changed, store.stats_under(effect, passed["path"], passed["digest"]))

    for ladder in _LADDERS:
        for name, effect in ladder.items():
            with stage(f"robustness to {name}"):
                trials.append(trial(name, effect))
            if trials[-1].copies:
                break
    return trials


def _held_out(training: pd.DataFrame, target: Target) -> pd.DataFrame:
    """A recording each of a third of each class's speakers.

    They go by digest, so that the folds of a study mostly share them and their features.
    """
    speakers = training.sort_values("digest").drop_duplicates("speaker")
    by_class = speakers.groupby(target.groups(speakers["label"]))
    is_early = by_class.cumcount() < by_class["speaker"].transform("size") // 3
    return speakers[is_early][:_MOST]
