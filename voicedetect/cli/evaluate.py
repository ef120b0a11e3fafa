"""voicedetect evaluate"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from omegaconf import DictConfig

from voicedetect.cli import hydra_app
from voicedetect.cli.memory import importing
from voicedetect.cli.patterns import one_checkpoint
from voicedetect.errors import require
from voicedetect.experiment import configs

if TYPE_CHECKING:
    from voicedetect.detector import Detector


def main(arguments: list[str]) -> int:
    return hydra_app.start(app, "evaluate", arguments)


@hydra.main("pkg://voicedetect.conf", "evaluate", version_base="1.3")
def app(config: DictConfig) -> None:
    with hydra_app.one_message(), hydra_app.where_typed():
        evaluate(configs.resolved(config), config.own_folder or hydra_app.in_another_sweep())


def evaluate(config: dict[str, Any], own_folder: bool) -> None:
    require(config["checkpoint"], "Set checkpoint to a model.ckpt that training wrote.")

    with importing():
        from voicedetect.experiment.evaluation import Evaluation
        from voicedetect.results.summary import write_summaries
        from voicedetect.results.wording import summary_text

    evaluation = Evaluation.plan(load_detector(config), config)
    out = Path(config["out"] or "outputs").expanduser()
    folder = out if config["out"] and not own_folder else out / evaluation.name
    evaluation.run(out, folder)
    for summary in write_summaries(out):
        if evaluation.study.id in summary.results.ids:
            print(f"\n{summary_text(summary)}")
    print(
        f"\nLeft out {evaluation.speakers_left_out} training speaker(s)"
        f"{', calibration included' * bool(evaluation.detector.calibration_audio)}, recognised "
        f"{evaluation.checked}.\nPredictions: {folder / 'predictions.csv'}"
    )


def load_detector(config: dict[str, Any]) -> "Detector":
    from voicedetect.detector import Detector

    local = [config["local"]] if isinstance(config["local"], str) else config["local"] or []
    checkpoint = one_checkpoint([config["checkpoint"]])
    return Detector.load(checkpoint, allow=config["allow"] or (), local=local)
