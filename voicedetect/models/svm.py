"""Support vector machines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voicedetect.errors import require, require_between, require_count
from voicedetect.models.base import Estimator, TrainingSet


class SVM(Estimator):
    """Its output is the margin, so its score ranks recordings but is no probability."""

    uses_seed = False
    fitted = ("vectors", "weights", "bias", "gamma")
    vectors: Tensor
    weights: Tensor
    bias: Tensor
    gamma: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        kernel: str = "rbf",
        C: float = 1.0,
        degree: int = 2,
        coef0: float = 1.0,
        numeric: bool = False,
    ) -> None:
        super().__init__(shape)
        require(kernel in ("rbf", "poly"), "model.classifier.kernel must be rbf or poly.")
        require_between("model.classifier.C", C, 1e-9, 1e9)
        require_between("model.classifier.coef0", coef0, -1e9, 1e9)
        require_count("model.classifier.degree", degree)
        self.kernel, self.C, self.degree, self.coef0 = kernel, C, degree, coef0
        self.numeric = numeric

    def settled_arguments(self) -> dict[str, Any]:
        return {} if self.kernel == "poly" else {"degree": 2, "coef0": 1.0}  # of no effect

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        from sklearn.svm import SVC, SVR

        gamma = 1 / (data.inputs.shape[1] * (data.inputs.var(dtype=np.float64) or 1))  # "scale"
        kind = SVR if self.numeric else SVC
        svm = kind(kernel=self.kernel, C=self.C, degree=self.degree, coef0=self.coef0, gamma=gamma)
        svm.fit(data.inputs, data.labels, data.weights)
        vectors = data.inputs[svm.support_]
        self.keep(vectors=vectors, weights=svm.dual_coef_[0], bias=svm.intercept_[0], gamma=gamma)
        return {"support_vectors": len(vectors)}

    def forward(self, examples: Tensor) -> Tensor:
        inputs, vectors = examples.flatten(1).double(), self.vectors.double()
        if self.kernel == "poly":
            similarity = (self.gamma * inputs @ vectors.T + self.coef0) ** self.degree
        else:
            similarity = torch.exp(-self.gamma * torch.cdist(inputs, vectors) ** 2)
        return similarity @ self.weights + self.bias
