"""voicedetect calibrate"""

import os
from itertools import takewhile
from typing import Any

import hydra
import yaml
from omegaconf import DictConfig

from voicedetect.cli import hydra_app
from voicedetect.cli.evaluate import load_detector
from voicedetect.cli.memory import importing
from voicedetect.cli.patterns import one_checkpoint
from voicedetect.errors import require


def main(arguments: list[str]) -> int:
    first, *rest = arguments or ["--help"]
    if os.path.isfile(first) or not (first.startswith("-") or "=" in first):
        others = takewhile(os.path.isfile, rest)  # a shell may have expanded a pattern
        one_checkpoint([first, *others])
        first = f"checkpoint={first}"
    return hydra_app.start(app, "calibrate", [first, *rest])


@hydra.main("pkg://voicedetect.conf", "calibrate", version_base="1.3")
def app(settings: DictConfig) -> None:
    with hydra_app.one_message(), hydra_app.where_typed():
        with importing():
            from voicedetect.experiment.calibration import calibrated
            from voicedetect.experiment.config import EvaluateConfig

        config = EvaluateConfig.of(settings)
        detector, file = load_detector(config), config.folder / "model.ckpt"
        require(not file.exists(), f"{file} exists. Set another out.")
        detector = calibrated(detector, config)
        detector.save(file)
    done: dict[str, Any] = dict(detector.card["calibrations"][-1])
    del done["limits"], done["aim_was_set"]
    print(yaml.safe_dump(_without_intervals(done), sort_keys=False, allow_unicode=True))
    if sum(done["speakers"].values()) < 20:
        print("So few speakers mend only a large error, and they widen a rating's intervals.")
    print(f"Wrote {file}. Test it on other local speakers, with `voicedetect evaluate`.")


def _without_intervals(record: Any) -> Any:
    if not isinstance(record, dict):
        return record
    is_interval = "offset" in record
    kept = [key for key in record if not (is_interval and key in ("low", "high"))]
    return {key: _without_intervals(record[key]) for key in kept}
