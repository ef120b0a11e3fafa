"""A ridge regression per block of features, joined and calibrated by a logistic regression."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from voicedetect.errors import require, require_between
from voicedetect.models.base import TrainingSet
from voicedetect.models.linear import Linear
from voicedetect.models.ridge import Ridge, RidgeFit

_FOUND_NOTHING = (
    "no features helped on held-out training speakers, so everyone gets the same score. Use more "
    "speakers, or other features"
)


class Stack(Linear):
    """Each block's penalty, the blocks' weights and the calibration all come from scores that
    leave one speaker out, which ridge regression gives in closed form. All is linear, so the
    result is one weight per feature, and its score is a probability. A rating then passes
    through an S-shaped curve, as raters crowd towards the ends of a scale.

    When the blocks are joined, the differences between a recording's augmented copies count
    `consistency` times, which favours the blocks that a room does not move.
    """

    uses_seed = False
    ends: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        penalties: Sequence[float] = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30),
        numeric: bool = False,
        consistency: float = 2,
    ) -> None:
        super().__init__(shape)
        require(isinstance(penalties, list | tuple) and penalties, "penalties must be a list.")
        for penalty in penalties:
            require_between("model.classifier.penalties", penalty, 1e-6, 1e6)
        require_between("model.classifier.consistency", consistency, 1, 100)
        self.penalties, self.numeric, self.consistency = list(penalties), numeric, consistency
        self.fitted = (*Linear.fitted, *["ends"] * numeric)

    def forward(self, examples: Tensor) -> Tensor:
        outputs = super().forward(examples)
        return (
            torch.lerp(self.ends[0], self.ends[1], outputs.sigmoid()) if self.numeric else outputs
        )

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        targets = data.labels if self.numeric else 2.0 * data.labels - 1
        counts = np.ones(len(targets)) if data.weights is None else data.weights
        ages = None if data.ages is None else _standardised(data.ages, counts)
        scores, heard_ages, penalties = [], [], []
        for own_counts in _weightings(data, counts):
            for start, stop in pairwise([0, *accumulate(data.blocks)]):
                ridge = Ridge(data.inputs[:, start:stop], data.speakers, own_counts)
                fit = ridge.fit(targets, self.penalties)
                scores.append(self._score(fit, start, data))
                penalties.append(fit.penalty)
                if ages is not None:
                    heard_ages.append(self._score(ridge.fit(ages, self.penalties), start, data))
        # A speaker's copies and repeats are no new evidence against the prior on the shares.
        evidence = len(set(data.speakers)) / len(targets) * counts
        score, shares = _joined(scores, targets, evidence, self.numeric)
        chosen: dict[str, Any] = {"penalties": penalties}
        if ages is not None:
            heard_age, _ = _joined(heard_ages, ages, evidence, numeric=True)
            score, chosen["age_removed"] = _without_age(score, heard_age, ages, targets, evidence)
        if self.numeric:
            as_heard = _spread(score.held_out, data.recordings, 1 / self.consistency)
            *ends, slope, offset = _s_curve(as_heard, targets)
            score, shares = score.scaled(slope, offset), slope * shares
            self.keep(ends=ends)
        self.keep(weights=score.weights[:-1], bias=score.weights[-1])
        if not score.weights[:-1].any():
            chosen["caution"] = _FOUND_NOTHING
        return chosen | {"block_weights": shares.round(3).tolist()}

    def _score(self, fit: RidgeFit, start: int, data: TrainingSet) -> "_Score":
        """Of the block that begins there, as one over all the features."""
        *own, intercept = fit.weights
        weights = np.pad(own, (start, data.inputs.shape[1] - start - len(own)))
        held_out = _spread(fit.held_out, data.recordings, self.consistency)
        return _Score(np.append(weights, intercept), held_out)


class _Score(NamedTuple):
    weights: np.ndarray  # with the intercept last
    held_out: np.ndarray

    def scaled(self, slope: float, offset: float) -> "_Score":
        weights = slope * self.weights
        weights[-1] += offset
        return _Score(weights, slope * self.held_out + offset)


def _weightings(data: TrainingSet, counts: np.ndarray) -> list[np.ndarray]:
    """Where ages overlap so little that under half of the speakers carry the weight, each block
    is also fitted on everyone alike. The weighted held-out scores then choose between the two.
    """
    by_speaker = np.bincount(data.speakers, counts)
    effective = by_speaker.sum() ** 2 / np.square(by_speaker).sum()
    if data.ages is None or effective >= np.count_nonzero(by_speaker) / 2:
        return [counts]
    return [counts, (len(counts) / 2 / np.bincount(data.labels).clip(1))[data.labels]]


def _joined(
    scores: list[_Score], targets: np.ndarray, evidence: np.ndarray, numeric: bool
) -> tuple[_Score, np.ndarray]:
    weights, held_out = (np.stack(part, axis=1) for part in zip(*scores, strict=True))
    bias, shares = combining_weights(held_out, targets, evidence, numeric)
    return _Score(weights @ shares, held_out @ shares).scaled(1, bias), shares


def _without_age(
    score: _Score, heard: _Score, ages: np.ndarray, signs: np.ndarray, evidence: np.ndarray
) -> tuple[_Score, float]:
    """The score less the age that is heard in the voice, and the share of age's effect removed.

    Even among equally old classes, an old voice is a hoarser one, so older people are flagged more.
    A disorder can also sound like age, so only as much goes as costs nothing on held-out speakers.
    """
    slope, reach = (evidence * ages @ part.held_out for part in (score, heard))
    if slope <= 0 or reach <= 0:
        return score, 0.0

    def recalibrated(share: float) -> tuple[_Score, float]:
        less = _Score(*(a - share * slope / reach * b for a, b in zip(score, heard, strict=True)))
        offset, (gain,) = combining_weights(less.held_out[:, None], signs, evidence, numeric=False)
        less = less.scaled(gain, offset)
        return less, evidence @ np.logaddexp(0, -signs * less.held_out)

    tried = {tenths / 10: recalibrated(tenths / 10) for tenths in range(11)}
    share = max(share for share, (_, loss) in tried.items() if loss <= tried[0][1])
    return tried[share][0], share


def _spread(scores: np.ndarray, recordings: np.ndarray | None, times: float) -> np.ndarray:
    """With each score that many times as far from its recording's mean."""
    if recordings is None:
        return scores
    means = (np.bincount(recordings, scores) / np.bincount(recordings))[recordings]
    return means + times * (scores - means)


def _standardised(ages: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """An unknown age is the mean."""
    known = ~np.isnan(ages)
    centred = ages - np.average(ages[known], weights=counts[known])
    return np.nan_to_num(centred) / (ages[known].std() or 1)


def combining_weights(
    scores: np.ndarray, targets: np.ndarray, evidence: np.ndarray, numeric: bool
) -> tuple[float, np.ndarray]:
    """A negative share would only exploit the slight bias of held-out scores."""
    from scipy.optimize import minimize
    from scipy.special import expit

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        outputs = point[0] + scores @ point[1:]
        if numeric:
            losses, slopes = np.square(outputs - targets), 2 * evidence * (outputs - targets)
        else:
            losses = np.logaddexp(0, -targets * outputs)
            slopes = -evidence * targets * expit(-targets * outputs)
        loss = evidence @ losses + point[1:] @ point[1:] / 2
        return loss, np.append(slopes.sum(), scores.T @ slopes + point[1:])

    bounds = [(None, None)] + [(0, None)] * scores.shape[1]
    point = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return point[0], point[1:]


def _s_curve(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Its two ends, and the slope and offset within its logistic function."""
    from scipy.optimize import least_squares
    from scipy.special import expit

    low, high, span = targets.min(), targets.max(), np.ptp(targets) or 1.0
    middle = (low + high) / 2

    def residuals(curve: np.ndarray) -> np.ndarray:
        return curve[0] + (curve[1] - curve[0]) * expit(curve[2] * values + curve[3]) - targets

    bounds = [low - span, middle, 0, -np.inf], [middle, high + span, 12 / span, np.inf]
    return least_squares(residuals, [low, high, 4 / span, -4 * middle / span], bounds=bounds).x
