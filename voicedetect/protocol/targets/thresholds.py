"""The threshold above which a score is called pathological."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from voicedetect.corpora.names import HEALTHY, PATHOLOGICAL
from voicedetect.errors import require
from voicedetect.protocol.targets.base import OperatingPoint, Rule
from voicedetect.protocol.targets.uncertainty import (
    conformal_quantile,
    normal_quantile,
    speaker_weights,
    supported_change,
)

if TYPE_CHECKING:
    import pandas as pd

RECALLS = {"sensitivity": PATHOLOGICAL, "specificity": HEALTHY}
TOLERANCE = 0.15  # how far from its aim a rate may end up on new speakers
_SIDES = {"sensitivity": -1, "specificity": 1}
_PAST_A_TIE, _ONE_VOTE, _SUREST = 1e-9, 0.01, 1e-15


def log_odds(scores: np.ndarray) -> np.ndarray:
    """A unanimous vote counts as 99 to 1, or as the most extreme of the other scores."""
    inside = scores[(scores > 0) & (scores < 1)]
    kept = scores.clip(inside.min(initial=_ONE_VOTE), inside.max(initial=1 - _ONE_VOTE))
    return np.log(kept / (1 - kept))


def z_scores(scored: pd.DataFrame, trained: pd.DataFrame) -> np.ndarray:
    """The log-odds of each `score`, standardised by those of `trained` with the same `task`."""
    mean, spread = _moments(trained, scored["task"])
    return (log_odds(scored["score"].to_numpy()) - mean) / np.where(spread > 1e-12, spread, np.inf)


def on_scale_of(trained: pd.DataFrame, out_of_fold: pd.DataFrame) -> pd.DataFrame:
    """Out-of-fold scores on the scale of the final detector, which has scored `trained`.

    Two fits may rank voices alike and still differ tenfold in their log-odds, for example under
    different penalties. A threshold from one would then mean something else for the other.
    """
    from scipy.special import expit

    mean, spread = _moments(trained, out_of_fold["task"])
    moved, scores = expit(mean + spread * out_of_fold["z_score"]), out_of_fold["score"]
    return out_of_fold.assign(score=scores.where(scores.isin([0, 1]), moved))  # unanimous votes


def _moments(trained: pd.DataFrame, tasks: pd.Series) -> list[np.ndarray]:
    by_task = trained.assign(score=log_odds(trained["score"].to_numpy())).groupby("task")["score"]
    return [tasks.map(moment).to_numpy() for moment in (by_task.mean(), by_task.std())]


def fewest_speakers(share: float) -> int:
    """How many speakers of a class it takes to set its rate to `share`.

    On new speakers, the rate at the k-th of n scores follows Beta(k, n + 1 - k). It must have
    `share` within reach, and lie within `TOLERANCE` of it 19 times in 20.
    """
    from scipy.special import betainc

    n = np.arange(1, 2000)
    k = np.ceil(share * (n + 1) - 1e-9)
    low, high = (betainc(k, n + 1 - k, np.clip(share + e, 0, 1)) for e in (-TOLERANCE, TOLERANCE))
    return int(n[(k > n) | (high - low < 0.95)].max()) + 1


def require_speakers_for(aim: OperatingPoint, training: pd.DataFrame, fold: int | str) -> None:
    """Stops if any task has too few training speakers to set a threshold for the aim."""
    for rate, share in aim.items():
        label, needed = RECALLS[rate], fewest_speakers(share)
        speakers = training["speaker"].where(training["label"] == label)
        count = speakers.groupby(training["task"]).nunique().min()
        require(
            count >= needed,
            f"threshold.{rate}={share:g} needs {needed} {label} speakers to train on, and fold "
            f"{fold} has {count}. With fewer, the {rate} on new speakers is often far from its "
            "aim. Add speakers, or remove the setting.",
        )


def caution(scored: pd.DataFrame, rule: Rule, aim: OperatingPoint) -> str:
    """What a user should know about a fitted threshold, or else ""."""
    ((rate, share),) = aim.items()
    is_right = (scored["score"] > rule["threshold"]) == (scored["label"] == PATHOLOGICAL)
    right = is_right.groupby(scored["label"]).mean()
    if abs(right.pop(RECALLS[rate]) - share) > TOLERANCE:
        return f"too many scores were equal to reach a {rate} of {share:g}"
    if right.item() < 0.1:
        return f"a {rate} of {share:g} was only reached by calling nearly everyone {RECALLS[rate]}"
    return ""


def fit_threshold(scored: pd.DataFrame, aim: OperatingPoint) -> float:
    """The threshold that reaches the aim, from out-of-fold `score`, `label` and `speaker`."""
    ((rate, share),) = aim.items()
    side, rows = _SIDES[rate], scored[scored["label"] == RECALLS[rate]]
    values, weights = side * rows["score"].to_numpy(), speaker_weights(rows["speaker"])
    edge = conformal_quantile(values, rows["speaker"], share)
    # Shares of votes tie, and speakers with the same score are all right or all wrong together.
    without, including = (
        weights @ right / weights.sum() for right in (values < edge, values <= edge)
    )
    is_tied = rows.loc[values == edge, "speaker"].nunique() > 1
    is_last_score = edge == (side * scored["score"]).max()
    if is_tied and without and (is_last_score or share - without < including - share):
        return side * (edge - _PAST_A_TIE)
    return side * (edge + _PAST_A_TIE)


def adapt_threshold(scored: pd.DataFrame, threshold: float, aim: OperatingPoint) -> float:
    """Moves a threshold towards the aim, as far as a few speakers of another site support it.

    So few speakers show no quantile, so their log-odds are taken to be normal. Without an aim,
    the goal is midway between the classes.
    """
    from scipy.special import expit, logit

    table = scored.assign(score=log_odds(scored["score"].to_numpy()))
    before = logit(np.clip(threshold, _SUREST, 1 - _SUREST))
    if aim:
        ((rate, share),) = aim.items()
        table = table[table["label"] == RECALLS[rate]]

    def goal(rows: pd.DataFrame) -> float:
        if not aim:
            by_speaker = rows.groupby(["label", "speaker"])["score"].mean()
            return by_speaker.groupby("label").mean().mean()
        side = _SIDES[rate]
        return side * normal_quantile(side * rows["score"].to_numpy(), rows["speaker"], share)

    change = supported_change(lambda rows: goal(rows) - before, table)
    return float(expit(before + change)) if change else threshold
