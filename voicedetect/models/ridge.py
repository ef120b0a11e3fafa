"""Ridge regression, with the scores that each speaker would get if left out of the fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class RidgeFit(NamedTuple):
    """A ridge regression's weights, and its leave-one-speaker-out scores."""

    weights: np.ndarray  # with the intercept last
    held_out: np.ndarray
    penalty: float  # the one whose held-out scores are best


class Ridge:
    """Decomposes the inputs once, for any number of targets and penalties."""

    def __init__(
        self, inputs: np.ndarray, speakers: np.ndarray, counts: np.ndarray | None = None
    ) -> None:
        self.scale = np.append(np.full(inputs.shape[1], inputs.shape[1] ** -0.5), 1)
        self.roots = np.ones(len(inputs)) if counts is None else np.sqrt(counts)
        self.design = np.column_stack([inputs, np.ones(len(inputs))]) * self.scale
        self.design *= self.roots[:, None]
        self.basis, self.spectrum = _left_singular(self.design)
        self.groups = [(rows, self.basis[rows]) for rows in _rows_by_speaker(speakers)]

    def fit(self, targets: np.ndarray, penalties: Sequence[float]) -> RidgeFit:
        targets = targets * self.roots
        projected = self.basis.T @ targets
        errors = {penalty: self._errors(targets, projected, penalty) for penalty in penalties}
        best = min(errors, key=lambda penalty: errors[penalty] @ errors[penalty])
        weights = self.design.T @ (self.basis @ (projected / (self.spectrum + best)))
        return RidgeFit(weights * self.scale, (targets - errors[best]) / self.roots, best)

    def _errors(self, targets: np.ndarray, projected: np.ndarray, penalty: float) -> np.ndarray:
        """With hat matrix H and residuals r, a speaker's held-out ones are (I - H_ss)^-1 r_s."""
        shrink = self.spectrum / (self.spectrum + penalty)
        residuals = targets - self.basis @ (shrink * projected)
        for rows, basis in self.groups:
            complement = np.eye(rows.shape[1]) - (basis * shrink) @ basis.mT
            residuals[rows] = np.linalg.solve(complement, residuals[rows][..., None])[..., 0]
        return residuals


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
