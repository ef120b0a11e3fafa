"""A detector's predictions for a table of recordings."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch

from voicedetect import __version__
from voicedetect.analysis.results import PREDICTION_COLUMNS
from voicedetect.detector import Detector
from voicedetect.errors import require, some_of
from voicedetect.labels import LABELS
from voicedetect.progress import progress
from voicedetect.training.extraction import Extractor

_LIBRARIES = ("torch", "torchaudio", "pytorch-lightning", "kymatio", "scikit-learn", "av", "soxr")


def score_table(
    detector: Detector, extractor: Extractor, table: pd.DataFrame, mp3_kbps: int | None
) -> pd.DataFrame:
    features = progress(extractor.features(table, mp3_kbps), "scoring", unit="recording")
    decisions = [detector.decide(read()) for read in features]
    scores = np.array([decision.score for decision in decisions])
    failed = table.loc[~np.isfinite(scores), "path"].tolist()
    require(
        not failed,
        f"The detector gives no finite score for {some_of(failed)}. If training diverged, lower "
        "model.fit.learning_rate.",
    )
    predictions = [LABELS[decision.pathological] for decision in decisions]
    return table.assign(score=scores, prediction=predictions)[PREDICTION_COLUMNS]


def environment(device: torch.device, processes: int = 1) -> dict[str, Any]:
    """Results repeat exactly only where all of this is equal."""
    is_gpu = device.type == "cuda"
    return {
        "device": torch.cuda.get_device_name(device) if is_gpu else f"CPU ({platform.machine()})",
        "threads": torch.get_num_threads(),
        "processes": processes,
        "versions": {
            "voicedetect": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in _LIBRARIES},
        },
    }
