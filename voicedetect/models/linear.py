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
    from sklearn.model_selection import StratifiedGroupKFold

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
    fitted = ("weights", "bias")
    weights: Tensor
    bias: Tensor

    def forward(self, examples: Tensor) -> Tensor:
        return examples.flatten(1).double() @ self.weights + self.bias


class LogisticRegression(Linear):
    """Of the candidates for `C`, the one with the lowest held-out log loss is kept."""

    def __init__(
        self,
        shape: Sequence[int],
        C: float | Sequence[float] = (1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 1.0),
        inner_folds: int = 5,
    ) -> None:
        super().__init__(shape)
        self.C: list[Any] = list(C) if isinstance(C, list | tuple) else [C]
        require(self.C, "model.classifier.C needs at least one value.")
        for value in self.C:
            require_between("model.classifier.C", value, 1e-9, 1e9)
        require_count("model.classifier.inner_folds", inner_folds, 2)
        self.inner_folds = inner_folds

    def settled_arguments(self) -> dict[str, Any]:
        return {"C": sorted(self.C)}

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        from sklearn import linear_model

        inputs, labels = data.inputs.astype(np.float64), data.labels
        candidates = sorted(self.C)
        losses = np.zeros(len(candidates))
        for train, held in inner_splits(data, self.inner_folds) if len(candidates) > 1 else []:
            model = linear_model.LogisticRegression(max_iter=2000, warm_start=True)
            for at, C in enumerate(candidates):
                with_penalty(model, C).fit(inputs[train], labels[train])
                margins = model.decision_function(inputs[held]) * (2 * labels[held] - 1)
                losses[at] += np.logaddexp(0, -margins).sum()
        best = candidates[int(losses.argmin())]
        model = with_penalty(linear_model.LogisticRegression(max_iter=2000), best).fit(
            inputs, labels
        )
        self.keep(weights=model.coef_[0], bias=model.intercept_[0])
        return {"C": best}
