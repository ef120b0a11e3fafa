"""Gives any classifier the outputs that a target needs."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from voicedetect.errors import require
from voicedetect.models.base import Classifier, Estimator, TrainingSet
from voicedetect.parts import Spec
from voicedetect.parts.registry import find
from voicedetect.protocol.targets.base import Target

FROM_ELSEWHERE = ("shape", "outputs", "numeric")  # the arguments that are no settings
_SUREST = 30.0  # log-odds; a forest's may be infinite


def build_classifier(spec: Spec, shape: Sequence[int], target: Target) -> Classifier:
    kind = find(spec.part, Classifier)
    takes, is_estimator = inspect.signature(kind.__init__).parameters, issubclass(kind, Estimator)
    if target.numeric and is_estimator:
        require("numeric" in takes, f"{kind.__name__} must take `numeric` to fit a rating.")
        return spec.build(Classifier, shape=shape, numeric=True)
    if not target.output_shape:
        return spec.build(Classifier, shape=shape)
    (outputs,) = target.output_shape
    if "outputs" in takes:
        return spec.build(Classifier, shape=shape, outputs=outputs)
    return (EstimatorPerClass if is_estimator else NetworkPerClass)(shape, spec.plain(), outputs)


class NetworkPerClass(Classifier):
    """Each copy of a classifier with one output tells its class from the rest."""

    def __init__(self, shape: Sequence[int], classifier: dict[str, Any], outputs: int) -> None:
        super().__init__(shape)
        spec = Spec.from_plain(classifier)
        self.each = nn.ModuleList(spec.build(Classifier, shape=shape) for _ in range(outputs))

    def forward(self, examples: Tensor) -> Tensor:
        log_odds = torch.stack([one(examples) for one in self.each], dim=1)
        return logsigmoid(log_odds.clamp(-_SUREST, _SUREST))


class EstimatorPerClass(NetworkPerClass, Estimator):
    fitted = ()

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        each: Any = self.each
        sides = [
            replace(data, labels=(data.labels == code).astype(int)) for code in range(len(each))
        ]
        return {"by_class": [one.fit(side) for one, side in zip(each, sides, strict=True)]}
