"""Gives any classifier the outputs that a target needs."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from voicedetect.components import Spec
from voicedetect.components.registry import find
from voicedetect.errors import require
from voicedetect.models.base import Classifier, Estimator, TrainingSet
from voicedetect.protocol.targets.base import Target

FROM_ELSEWHERE = ("shape", "outputs", "numeric")  # the arguments that are no settings
_SUREST = 30.0  # log-odds; a forest's may be infinite


def build_classifier(spec: Spec, shape: Sequence[int], target: Target) -> Classifier:
    """Builds a classifier for examples of `shape`, with as many outputs as the target needs."""
    kind = find(spec.part, Classifier)
    takes, is_estimator = inspect.signature(kind.__init__).parameters, issubclass(kind, Estimator)
    is_regression, offered = target.kind == "regression", dict[str, Any]()
    if is_regression and is_estimator:
        require("numeric" in takes, f"{kind.__name__} must take `numeric` to fit a rating.")
        offered["numeric"] = True
    if target.outputs > 1 and "outputs" not in takes:
        wrapper = EstimatorPerClass if is_estimator else NetworkPerClass
        return wrapper(shape, spec.to_dict() | offered, target.outputs, is_regression)
    if target.outputs > 1:
        offered["outputs"] = target.outputs
    return spec.build(Classifier, shape=shape, **offered)


class NetworkPerClass(Classifier):
    """A copy of a one-output classifier for each class against the rest, or for each rating."""

    def __init__(
        self, shape: Sequence[int], classifier: dict[str, Any], outputs: int, numeric: bool = False
    ) -> None:
        super().__init__(shape)
        spec, self.numeric = Spec.from_dict(classifier), numeric
        self.each: Any = nn.ModuleList(spec.build(Classifier, shape=shape) for _ in range(outputs))

    def forward(self, examples: Tensor) -> Tensor:
        outputs = torch.stack([one(examples) for one in self.each], dim=1)
        return outputs if self.numeric else logsigmoid(outputs.clamp(-_SUREST, _SUREST))


class EstimatorPerClass(NetworkPerClass, Estimator):
    """The same for scikit-learn's estimators."""

    fitted = ()

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        labels = data.labels if self.numeric else np.eye(len(self.each), dtype=int)[data.labels]
        fits = zip(self.each, labels.T, strict=True)
        return {"by_class": [one.fit(replace(data, labels=column)) for one, column in fits]}
