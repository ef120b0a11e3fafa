import json
import os
import subprocess

import pandas as pd
import pytest
import torch
from conftest import TINY
from helpers import TRAIN, predictions_in

from voicedetect.cli.launching import free_seat

SWEEP = [
    "feature=wsn",
    "model=mlp,dnn",
    "fold=0,1",
    "trainer.max_epochs=2",
    "trainer.accelerator=cpu",
]


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def train_apart(folder, *arguments):
    places = [f"out={folder / 'out'}", f"cache_dir={folder / 'cache'}"]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    command = [*TRAIN, *TINY, *places, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("launcher", "sweep"),
    [
        (["hydra/launcher=node", "hydra.launcher.n_jobs=2"], SWEEP),
        (["hydra/launcher=submitit_local"], [*SWEEP, "model=mlp"]),
    ],
)
def test_launchers_give_the_sequential_predictions(train, tmp_path, one_thread, launcher, sweep):
    done = train_apart(tmp_path / "launched", *sweep, *launcher)
    assert "control:age" in done.stdout
    in_sequence = predictions_in(train(*sweep, f"cache_dir={tmp_path / 'cache'}").folder)
    launched = predictions_in(tmp_path / "launched/out")
    assert launched.drop(columns="path").equals(in_sequence.drop(columns="path"))


def test_two_processes_see_one_loss_and_test_each_recording_once(train, tmp_path, one_thread):
    sweep = [*SWEEP, "data.speakers=14", "model=svm,mlp,dnn"]
    done = train_apart(tmp_path / "team", *sweep, "trainer.devices=2")
    assert done.stdout.count("control:age") == 1
    for system in (tmp_path / "team/out").glob("wsn-*"):
        assert (
            predictions_in(system, "fold*/predictions.csv")["speaker"].value_counts().tolist()
            == [1] * 14
        )

    alone = train(*sweep, "model=mlp").folder
    (ours,), (theirs,) = (f.glob("wsn-mlp-*/fold1") for f in (tmp_path / "team/out", alone))
    assert json.loads((ours / "metrics.json").read_text())["environment"]["processes"] == 2
    # Later losses agree only if the earlier gradients did.
    losses = [
        pd.read_csv(folder / "training.csv")["train_loss"][:6].tolist() for folder in (ours, theirs)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_running_jobs_hold_different_seats(tmp_path):
    with free_seat(tmp_path) as first:
        with free_seat(tmp_path) as second:
            assert (first, second) == (0, 1)
        with free_seat(tmp_path) as third:
            assert third == 1
