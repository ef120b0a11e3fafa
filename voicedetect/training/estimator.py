"""One training step in which a scikit-learn estimator sees everything."""

from typing import Any

from voicedetect.frontends.base import Output
from voicedetect.models.base import Estimator, TrainingSet
from voicedetect.training.examples import WholeSet
from voicedetect.training.fit import Fit
from voicedetect.training.trainer import ONE_PROCESS


class EstimatorFit(Fit):
    distributes = False

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False

    def trainer_settings(self) -> dict[str, Any]:
        return {**super().trainer_settings(), **ONE_PROCESS}

    def configure_optimizers(self) -> list[Any]:
        return []

    def training_step(self, batch: WholeSet) -> None:
        assert isinstance(self.classifier, Estimator)
        inputs, frontend = batch.inputs.flatten(1).cpu().numpy(), self.detector.frontend
        blocks = frontend.blocks() if frontend.output is Output.VECTOR else [inputs.shape[1]]
        labels = batch.labels.cpu().numpy().astype(int)
        self.outcome = self.classifier.fit(
            TrainingSet(inputs, labels, batch.speakers, blocks, self.seed)
        )
