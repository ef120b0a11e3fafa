"""voicedetect evaluate"""

import logging
from pathlib import Path
from typing import Any

from voicedetect.commands.settings import expand, show_help
from voicedetect.errors import require

log = logging.getLogger(__name__)
_USAGE = "voicedetect evaluate checkpoint=FILE data=NAME data.path=PATH [key=value]..."


def main(arguments: list[str]) -> int:
    if not show_help("evaluate", arguments, _USAGE, ["data"]):
        choices = expand("evaluate", arguments)
        for choice in choices:
            evaluate(choice.config, alone=len(choices) == 1)
    return 0


def evaluate(config: dict[str, Any], alone: bool) -> None:
    from voicedetect.analysis.results import read_record, remove_result
    from voicedetect.analysis.summary import write_summaries
    from voicedetect.audio.mp3 import bit_rates
    from voicedetect.commands.corpus import announce, load_corpus, protocol_of
    from voicedetect.commands.printing import print_summary
    from voicedetect.detector import Detector
    from voicedetect.devices import choose_device
    from voicedetect.training.evaluation import Evaluation

    require(config["checkpoint"], "Set checkpoint to a model.ckpt that training wrote.")
    rates, protocol = bit_rates(config["mp3_kbps"]), protocol_of(config)
    detector = Detector.load(config["checkpoint"], choose_device(config["trainer"]["accelerator"]))
    evaluation = Evaluation.plan(detector, load_corpus(config), protocol, config["same_speakers"])
    announce(evaluation.sample)

    out = Path(config["out"] or "outputs").expanduser()
    folder = out if config["out"] and alone else out / evaluation.name
    require(
        not (folder / "model.ckpt").exists(), f"{folder} holds a trained fold. Set another out."
    )
    for earlier in folder.glob("mp3_*/metrics.json"):
        if "evaluation" in read_record(earlier.parent):
            remove_result(earlier.parent)
    for rate in [None, *rates]:
        evaluation.run(folder / f"mp3_{rate}" if rate else folder, config, rate)
    for summary in write_summaries(out):
        if summary.study["id"] == evaluation.sample.study.id:
            print_summary(summary)
    print(
        f"\nLeft out {evaluation.speakers_left_out} training speaker(s), recognised "
        f"{evaluation.checked}.\nPredictions: {folder / 'predictions.csv'}"
    )
