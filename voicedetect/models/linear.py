"""Logistic regression, regularised by cross-validation among the training speakers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from voicedetect.errors import require, require_between, require_count
from voicedetect.models.base import Estimator, TrainingSet

Splits = list[tuple[np.ndarray, np.ndarray]]


def inner_splits(data: TrainingSet, folds: int) -> Splits:
    """Training and held-out rows, by speaker, with every class on each training side."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    if data.labels.dtype.kind == "f":
        plain = GroupKFold(
            min(folds, len(set(data.speakers))), shuffle=True, random_state=data.seed
        )
        return list(plain.split(data.inputs, groups=data.speakers))
    classes = set(data.labels)
    fewest = min(len(set(data.speakers[data.labels == label])) for label in classes)
    splitter = StratifiedGroupKFold(min(folds, fewest), shuffle=True, random_state=data.seed)
    splits = list(splitter.split(data.inputs, data.labels, data.speakers))
    require(
        all(set(data.labels[train]) == classes for train, _ in splits),
        "Too few training speakers of one class for inner cross-validation.",
    )
    return splits


def with_penalty(model: Any, C: float) -> Any:
    """From version 1.10, scikit-learn's logistic regression takes the inverse of C."""
    return model.set_params(**({"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C}))


class Linear(Estimator):
    """An estimator whose output is a weighted sum of an example's values."""

    fitted: tuple[str, ...] = ("weights", "bias")
    weights: Tensor
    bias: Tensor

    def forward(self, examples: Tensor) -> Tensor:
        return examples.flatten(1).double() @ self.weights + self.bias


class LogisticRegression(Linear):
    """Of the candidates for `C`, the one with the lowest held-out loss is kept.

    For a rating it is a ridge regression, whose penalty is 1 / C.
    """

    def __init__(
        self,
        shape: Sequence[int],
        C: float | Sequence[float] = (1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 1.0),
        inner_folds: int = 5,
        numeric: bool = False,
    ) -> None:
        super().__init__(shape)
        self.C: list[Any] = list(C) if isinstance(C, list | tuple) else [C]
        require(self.C, "model.classifier.C needs at least one value.")
        for value in self.C:
            require_between("model.classifier.C", value, 1e-9, 1e9)
        require_count("model.classifier.inner_folds", inner_folds, 2)
        self.inner_folds, self.numeric = inner_folds, numeric

    def settled_arguments(self) -> dict[str, Any]:
        return {"C": sorted(self.C)}

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        from sklearn import linear_model

        def new_model() -> Any:
            if self.numeric:
                return linear_model.Ridge()
            return linear_model.LogisticRegression(max_iter=2000, warm_start=True)

        def fitted(model: Any, C: float, rows: Any) -> Any:
            weights = None if data.weights is None else data.weights[rows]
            return with_penalty(model, C).fit(inputs[rows], labels[rows], weights)

        inputs, labels = data.inputs.astype(np.float64), data.labels
        candidates = sorted(self.C)
        losses = np.zeros((len(candidates), len(labels)))
        for train, held in inner_splits(data, self.inner_folds) if len(candidates) > 1 else []:
            model = new_model()
            for at, C in enumerate(candidates):
                fitted(model, C, train)
                outputs = inputs[held] @ model.coef_.ravel() + model.intercept_
                losses[at, held] = self._loss(outputs, labels[held])
        best = candidates[int(np.average(losses, 1, data.weights).argmin())]
        model = fitted(new_model(), best, slice(None))
        self.keep(weights=model.coef_.ravel(), bias=np.ravel(model.intercept_)[0])
        return {"C": best}

    def _loss(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if self.numeric:
            return np.square(outputs - labels)
        return np.logaddexp(0, -outputs * (2 * labels - 1))
