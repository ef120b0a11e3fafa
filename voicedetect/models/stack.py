"""A ridge regression per block of features, joined and calibrated by a logistic regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voicedetect.errors import require, require_between
from voicedetect.models.base import TrainingSet
from voicedetect.models.linear import Linear


class Stack(Linear):
    """Each block's penalty, the blocks' weights and the calibration all come from scores that
    leave one speaker out, which ridge regression gives in closed form. All is linear, so the
    result is one weight per feature, and its score is a probability. A rating then passes
    through an S-shaped curve, as raters crowd towards the ends of a scale.
    """

    uses_seed = False
    ends: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        penalties: Sequence[float] = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30),
        numeric: bool = False,
    ) -> None:
        super().__init__(shape)
        require(isinstance(penalties, list | tuple) and penalties, "penalties must be a list.")
        for penalty in penalties:
            require_between("model.classifier.penalties", penalty, 1e-6, 1e6)
        self.penalties, self.numeric = list(penalties), numeric
        self.fitted = (*Linear.fitted, *["ends"] * numeric)

    def forward(self, examples: Tensor) -> Tensor:
        outputs = super().forward(examples)
        return (
            torch.lerp(self.ends[0], self.ends[1], outputs.sigmoid()) if self.numeric else outputs
        )

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        targets = data.labels if self.numeric else 2.0 * data.labels - 1
        counts = np.ones(len(targets)) if data.weights is None else data.weights
        fits = [
            ridge(block, targets, data.speakers, self.penalties, counts)
            for block in np.split(data.inputs, np.cumsum(data.blocks)[:-1], axis=1)
        ]
        weights, held_out, penalties = zip(*fits, strict=True)
        # A speaker's copies and repeats are no new evidence against the prior on the shares.
        evidence = len(set(data.speakers)) / len(targets) * counts
        scores = np.stack(held_out, axis=1)
        bias, shares = _shares(scores, targets, evidence, self.numeric)
        if self.numeric:
            *ends, slope, offset = _s_curve(bias + scores @ shares, targets)
            bias, shares = slope * bias + offset, slope * shares
            self.keep(ends=ends)
        shared = [share * block for share, block in zip(shares, weights, strict=True)]
        self.keep(
            weights=np.concatenate([block[:-1] for block in shared]),
            bias=bias + sum(block[-1] for block in shared),
        )
        return {"penalties": list(penalties), "block_weights": shares.round(3).tolist()}


def ridge(
    inputs: np.ndarray,
    targets: np.ndarray,
    speakers: np.ndarray,
    penalties: Sequence[float],
    counts: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Weights with the intercept last, leave-one-speaker-out scores, and the best penalty.

    With hat matrix H and residuals r, a speaker's held-out residuals are (I - H_ss)^-1 r_s.
    """
    scale = np.append(np.full(inputs.shape[1], inputs.shape[1] ** -0.5), 1)
    design = np.column_stack([inputs, np.ones(len(inputs))]) * scale
    roots = np.ones(len(inputs)) if counts is None else np.sqrt(counts)
    design, targets = design * roots[:, None], targets * roots
    basis, spectrum = _left_singular(design)
    projected = basis.T @ targets
    groups = _rows_by_speaker(speakers)

    def held_out(penalty: float) -> np.ndarray:
        shrink = spectrum / (spectrum + penalty)
        residuals = targets - basis @ (shrink * projected)
        for rows in groups:
            own = basis[rows]
            complement = np.eye(rows.shape[1]) - (own * shrink) @ own.mT
            residuals[rows] = np.linalg.solve(complement, residuals[rows][..., None])[..., 0]
        return targets - residuals

    scores = {penalty: held_out(penalty) for penalty in penalties}
    best = min(scores, key=lambda penalty: np.square(scores[penalty] - targets).sum())
    return design.T @ (basis @ (projected / (spectrum + best))) * scale, scores[best] / roots, best


def _left_singular(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Left singular vectors and squared values, through the smaller of the two Gram matrices."""
    wide = len(design) <= design.shape[1]
    spectrum, vectors = np.linalg.eigh(design @ design.T if wide else design.T @ design)
    kept = spectrum > 1e-10 * spectrum[-1]
    spectrum, vectors = spectrum[kept], vectors[:, kept]
    return (vectors if wide else design @ vectors / np.sqrt(spectrum)), spectrum


def _rows_by_speaker(speakers: np.ndarray) -> list[np.ndarray]:
    """A (speakers, rows) array for each number of rows that some speaker has."""
    order = np.argsort(speakers, kind="stable")
    sizes = np.bincount(speakers)[speakers[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _shares(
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
