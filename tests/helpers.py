import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import torch

from voicedetect.audio.decode import decode
from voicedetect.experiment import compose
from voicedetect.experiment.config import TrainConfig
from voicedetect.experiment.workspace import Workspace
from voicedetect.protocol.targets.pathology import Pathology
from voicedetect.results.comparisons import compare_all
from voicedetect.results.folder import StudyResults, SystemResult

ROOT = Path(__file__).parents[1]
TARGET = Pathology()
# Training takes a GPU if there is one, and `predict` the CPU, which rounds otherwise.
DEVICE_GAP = 1e-4 * torch.cuda.is_available()
TRAIN = [sys.executable, str(ROOT / "train.py")]


def samples_of(path):
    return decode(Path(path)).samples


def only_model(detector):
    (model,) = detector.models.values()
    return model


def noise(length, seed=0):
    return 0.05 * torch.randn(length, generator=torch.Generator().manual_seed(seed))


def write_audio(path, samples, rate=16000, codec="pcm_s16le", channels=1, container=None):
    layout = {1: "mono", 2: "stereo"}[channels]
    with open(path, "wb") as file, av.open(file, "w", format=container) as output:
        track = output.add_stream(codec, rate=rate, layout=layout)
        planes = np.tile(np.asarray(samples, np.float32), (channels, 1))
        frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*track.encode(frame), *track.encode(None)])
    return path


def write_manifest(path, table):
    table.drop(columns=["visit", "date"], errors="ignore").to_csv(path, index=False)
    return ["data=manifest", f"data.path={path}"]


def predictions_in(folder, pattern="*/fold*/predictions.csv"):
    files = sorted(folder.glob(pattern))
    assert files
    tables = [pd.read_csv(file, dtype={"speaker": str}) for file in files]
    return pd.concat(tables, ignore_index=True)


def scored(labels, scores, **columns):
    """A predictions table from zeros and ones."""
    names = np.array(["healthy", "pathological"])
    scores = np.asarray(scores, float)
    return pd.DataFrame(
        {
            "speaker": [str(number) for number in range(len(scores))],
            "label": names[np.asarray(labels, int)],
            "fold": 0,
            "score": scores,
            "prediction": names[(scores > 0.5).astype(int)],
            **columns,
        }
    )


def study_of(target, *tables):
    """Each table of predictions as a system, named by its place."""
    systems = []
    for name, table in enumerate(tables):
        ones = {fold: (own, np.ones((1, len(own)))) for fold, own in table.groupby("fold")}
        metrics = {fold: target.measure_resamples(*own) for fold, own in ones.items()}
        by_fold = pd.DataFrame.from_dict(metrics, orient="index").map(lambda values: values[0])
        systems.append(SystemResult(str(name), "", {}, by_fold, table.assign(row=table.index)))
    return StudyResults({}, set(), target, systems, [])


def compared(target, first, second):
    return next(compare_all(study_of(target, first, second)).itertuples())


def jobs_of(*settings):
    """What the command line would run, for one system."""
    return Workspace().jobs(TrainConfig.of(compose.compose_config("train", [*settings])))


def systems_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_dir())


def in_chromium(file, scratch):
    """What the browser laid out, from a copy without the page's rule against scripts."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    page = re.sub(r"<meta http-equiv[^>]*>", "", file.read_text(encoding="utf-8"))
    probe = """<script>onload = () => { document.title = JSON.stringify({
        pictures: [...document.images].filter(image => image.naturalWidth > 500).length,
        bold: document.querySelectorAll("b").length,
        fits: document.documentElement.scrollWidth <= innerWidth}) }</script>"""
    (scratch / "probed.html").write_text(page + probe, encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={scratch / 'profile'}", (scratch / "probed.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(re.search(r"<title>(.*)</title>", dom)[1])
