"""voicedetect evaluate"""

from pathlib import Path
from typing import TYPE_CHECKING

import hydra
from omegaconf import DictConfig

from voicedetect.cli import hydra_app
from voicedetect.cli.memory import importing
from voicedetect.cli.patterns import one_checkpoint
from voicedetect.errors import require

if TYPE_CHECKING:
    from voicedetect.backend.detector import TorchDetector
    from voicedetect.experiment.config import EvaluateConfig


def main(arguments: list[str]) -> int:
    return hydra_app.start(app, "evaluate", arguments)


@hydra.main("pkg://voicedetect.conf", "evaluate", version_base="1.3")
def app(settings: DictConfig) -> None:
    with hydra_app.one_message(), hydra_app.where_typed():
        with importing():
            from voicedetect.experiment.config import EvaluateConfig
            from voicedetect.experiment.evaluation import Evaluation
            from voicedetect.results.summary import write_summaries
            from voicedetect.results.terminal import summary_text, wrapped

        config = EvaluateConfig.of(settings)
        evaluation = Evaluation(load_detector(config), config)
        out = Path(config.out or "outputs").expanduser()
        is_shared = not config.out or config.own_folder or hydra_app.in_another_sweep()
        evaluation.run(out, folder := out / evaluation.name if is_shared else out)
        summaries = [s for s in write_summaries(out) if evaluation.study.id in s.results.ids]
    included = ", calibration included" if "calibrations" in evaluation.detector.card else ""
    left_out = wrapped(
        f"Left out {evaluation.unseen.speakers_left_out} training speaker(s){included}, "
        f"recognised {evaluation.unseen.checked}."
    )
    print(f"\n{summary_text(summaries)}\n\n{left_out}\nPredictions: {folder / 'predictions.csv'}")


def load_detector(config: "EvaluateConfig") -> "TorchDetector":
    from voicedetect.runtime.detector import Detector

    require(config.checkpoint, "Set checkpoint to a model.ckpt that training wrote.")
    local = [config.local] if isinstance(config.local, str) else config.local or []
    checkpoint = one_checkpoint([str(config.checkpoint)])
    return Detector.load(checkpoint, allow=config.allow or (), local=local)
