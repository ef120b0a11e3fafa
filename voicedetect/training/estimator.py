"""A scikit-learn estimator sees everything, in one process."""

from typing import Any

import pandas as pd
import torch

from voicedetect.frontends.base import Output
from voicedetect.models.base import Estimator, TrainingSet
from voicedetect.training.whole_set import WholeSet, WholeSetFit


class EstimatorFit(WholeSetFit):
    """Gives all training examples to an `Estimator`, such as an SVM, in one training step."""

    uses_gradients = False

    def configure_optimizers(self) -> list[Any]:
        return []

    def fit_whole(self, data: WholeSet) -> None:
        frontend, estimator = self.network.frontend, self.network.classifier
        assert isinstance(estimator, Estimator)
        inputs = data.inputs.flatten(1).cpu().numpy()
        labels = data.truth.cpu().numpy().astype(float if self.target.kind == "regression" else int)
        weights = None if data.weights is None else data.weights.cpu().double().numpy()
        blocks = frontend.blocks() if frontend.output is Output.VECTOR else [inputs.shape[1]]
        about = data.speakers, blocks, self.seed, weights, data.ages, data.recordings
        self._chosen = estimator.fit(TrainingSet(inputs, labels, *about))

    def outcome(self, curve: pd.DataFrame, device: torch.device) -> dict[str, Any]:
        return self._chosen or {}
