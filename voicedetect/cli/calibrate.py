"""voicedetect calibrate"""

import os
from itertools import takewhile
from typing import Any

import hydra
import yaml
from omegaconf import DictConfig

from voicedetect.cli import hydra_app
from voicedetect.cli.memory import importing
from voicedetect.cli.patterns import one_checkpoint
from voicedetect.errors import require
from voicedetect.experiment import configs


def main(arguments: list[str]) -> int:
    first, *rest = arguments or ["--help"]
    if os.path.isfile(first) or not (first.startswith("-") or "=" in first):
        others = takewhile(os.path.isfile, rest)  # a shell may have expanded a pattern
        one_checkpoint([first, *others])
        first = f"checkpoint={first}"
    return hydra_app.start(app, "calibrate", [first, *rest])


@hydra.main("pkg://voicedetect.conf", "calibrate", version_base="1.3")
def app(config: DictConfig) -> None:
    with hydra_app.one_message(), hydra_app.where_typed():
        calibrate(configs.resolved(config))


def calibrate(config: dict[str, Any]) -> None:
    require(config["checkpoint"], "Name a model.ckpt that training wrote.")
    with importing():
        from voicedetect.cli.evaluate import load_detector
        from voicedetect.experiment.calibration import calibrated
        from voicedetect.experiment.request import read_out

    file = read_out(config) / "model.ckpt"
    require(not file.exists(), f"{file} exists. Set another out.")
    detector = calibrated(load_detector(config), config)
    detector.save(file)
    done = dict(detector.card["calibrations"][-1])
    del done["limits"], done["aim_was_set"]
    done["rules"] = {
        task: {key: value for key, value in rule.items() if key not in ("low", "high")}
        for task, rule in done["rules"].items()
    }
    print(yaml.safe_dump(done, sort_keys=False, allow_unicode=True))
    if sum(done["speakers"].values()) < 20:
        print("So few speakers mend only a large error, and they widen a rating's intervals.")
    print(f"Wrote {file}. Test it on other local speakers, with `voicedetect evaluate`.")
