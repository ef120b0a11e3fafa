"""python -m benchmarks.calibration CHECKPOINT data=NAME data.path=PATH [key=value]...

Balanced accuracy at another site, before and after calibrating on 20 of its healthy speakers.
"""

import sys

import numpy as np

import voicedetect as vd
from voicedetect.cli.overrides import for_hydra
from voicedetect.experiment.compose import compose_config
from voicedetect.experiment.config import EvaluateConfig

_SPEAKERS, _DRAWS = 20, 5


def main(checkpoint: str, overrides: list[str]) -> None:
    config = EvaluateConfig.of(compose_config("evaluate", for_hydra(overrides)))
    detector = vd.Detector.load(checkpoint)
    table = config.reader.read(config.cache).table.query("label != ''")
    table = table[["path", "speaker", "label", "age", "sex"]]
    settings = {"cache_dir": config.cache_dir, "same_speakers": False}
    healthy = table.loc[table["label"] == "healthy", "speaker"].unique()
    shown = ["balanced_accuracy", "balanced_accuracy_low", "balanced_accuracy_high"]
    shown += ["sensitivity", "specificity", "auc", "refused", "recordings"]
    rows = {"uncalibrated": vd.evaluate(detector, table, settings=settings).summary.iloc[0][shown]}
    for draw in range(_DRAWS):
        local = np.random.default_rng(draw).choice(healthy, _SPEAKERS, replace=False)
        adapted = vd.calibrate(detector, table[table["speaker"].isin(local)], settings=settings)
        rows[f"draw {draw}"] = vd.evaluate(adapted, table, settings=settings).summary.iloc[0][shown]
    for name, row in rows.items():
        print(name, row.astype(float).round(3).to_dict())


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
