import atexit
import json
import multiprocessing
import os
import subprocess
from pathlib import Path

import joblib
import pandas as pd
import pytest
import torch
from conftest import TINY
from helpers import TRAIN, predictions_in
from pytorch_lightning import Callback

import voicedetect as vd
from voicedetect.audio import workers
from voicedetect.audio.augment import Compressed
from voicedetect.audio.prepare import Preparation
from voicedetect.audio.store import AudioStore
from voicedetect.cli.gpu_slots import free_slot
from voicedetect.errors import UserError
from voicedetect.storage.cache import Cache

SWEEP = [
    "feature=wsn",
    "model=mlp,dnn",
    "fold=0,1",
    "trainer.max_epochs=2",
    "trainer.accelerator=cpu",
]
pytestmark = pytest.mark.slow


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def train_apart(folder, *arguments, threads=1):
    places = [f"out={folder / 'out'}", f"cache_dir={folder / 'cache'}"]
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    command = [*TRAIN, *TINY, *places, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("launcher", "sweep"),
    [
        (["hydra/launcher=node"], SWEEP),
        (["hydra/launcher=submitit_local"], [*SWEEP, "model=mlp"]),
    ],
)
def test_launchers_give_the_sequential_predictions(train, tmp_path, one_thread, launcher, sweep):
    done = train_apart(tmp_path / "launched", *sweep, *launcher)
    assert "control:age" in done.stdout
    in_sequence = predictions_in(train(*sweep, f"cache_dir={tmp_path / 'cache'}").folder)
    launched = predictions_in(tmp_path / "launched/out")
    assert launched.drop(columns="path").equals(in_sequence.drop(columns="path"))


def test_jobs_on_a_node_get_the_threads_that_the_user_asks_for(tmp_path, monkeypatch):
    if (cores := joblib.cpu_count(only_physical_cores=True)) == 1:
        pytest.skip("needs two cores")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    system = ["feature=mfcc", "model=logreg", "fold=0,1", "trainer.accelerator=cpu"]
    train_apart(tmp_path, *system, "hydra/launcher=node", threads=cores)
    folds = [json.loads(file.read_text()) for file in tmp_path.glob("out/*/*/metrics.json")]
    assert [fold["environment"]["threads"] for fold in folds] == [cores, cores]


def test_two_processes_fit_as_one_does_and_test_each_recording_once(
    train, tmp_path, one_thread, monkeypatch
):
    # As in a user's own sbatch script, whose one task must not make this one process.
    for name, value in {"NTASKS": "1", "JOB_NAME": "mine", "PROCID": "0", "LOCALID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    # The DNN has no batch norm or dropout, and its 8 examples make two whole batches.
    sweep = [*SWEEP, "data.speakers=20", "fold=1", "model=svm,mlp,dnn", "trainer.max_epochs=4"]
    sweep += ["model.fit.batch_size=4", "model.fit.optimizer=sgd", "model.fit.chunk_rows=50"]
    done = train_apart(tmp_path / "team", *sweep, "trainer.devices=2", "logger=wandb")
    assert done.stdout.count("control:age") == 1
    folders = tmp_path / "team/out", train(*sweep).folder
    for model, processes in (("svm", 1), ("mlp", 2), ("dnn", 2)):
        ours, theirs = (next(folder.glob(f"wsn-{model}-*/fold1")) for folder in folders)
        record = json.loads((ours / "metrics.json").read_text())
        assert record["environment"]["processes"] == processes
        together, alone = (pd.read_csv(fold / "predictions.csv") for fold in (ours, theirs))
        assert together["speaker"].tolist() == alone["speaker"].tolist()
        if model != "mlp":  # whose minimum moves with rounding
            assert together["score"].tolist() == pytest.approx(alone["score"].tolist(), abs=1e-5)
        if model != "svm":  # later losses agree only if the earlier gradients did
            losses = [
                pd.read_csv(f / "training.csv")["train_loss"][:6].tolist() for f in (ours, theirs)
            ]
            assert losses[0] == pytest.approx(losses[1], rel=1e-4)
            assert losses[0][-1] < 0.99 * losses[0][0]


def gloo_threads():
    names = [file.read_text() for file in Path("/proc/self/task").glob("*/comm")]
    return sum("gloo" in name for name in names)


class CountsGlooThreads(Callback):
    """Writes how many there were during the fit, and how many are left at the process's exit."""

    def on_train_start(self, trainer, module):
        file, during = Path(os.environ["COUNTS"], f"{trainer.global_rank}.json"), gloo_threads()
        atexit.register(lambda: file.write_text(json.dumps([during, gloo_threads()])))


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs the list of threads")
def test_no_thread_of_gloo_is_left_to_abort_a_process_at_its_exit(tmp_path, monkeypatch):
    monkeypatch.setenv("COUNTS", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    settings = {"data.speakers": 16, "folds": 2, "fold": 0, "model.fit.max_iterations": 2}
    settings |= {"trainer.devices": 2, "trainer.accelerator": "cpu"}
    vd.fit(feature="mfcc", model="mlp", settings=settings, callbacks=[CountsGlooThreads()])
    for rank in (0, 1):
        during, at_exit = json.loads((tmp_path / f"{rank}.json").read_text())
        assert (during > 0, at_exit) == (True, 0)


def test_a_surrounding_slurm_job_is_not_taken_for_our_processes(train, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    monkeypatch.setenv("SLURM_JOB_NAME", "mine")
    assert (
        len(predictions_in(train("feature=mfcc", "model=dnn", "trainer.max_epochs=1").folder)) == 8
    )


def test_running_jobs_hold_different_seats(tmp_path):
    with free_slot(tmp_path) as first:
        with free_slot(tmp_path) as second:
            assert (first, second) == (0, 1)
        with free_slot(tmp_path) as third:
            assert third == 1


def test_processes_read_what_threads_do(voices, tmp_path, monkeypatch):
    def read(cache):
        store, paths = AudioStore(Cache(tmp_path / cache)), [*voices["path"][:3], "absent.wav"]
        rows = store.survey(paths)
        tasks = [
            (path, row["digest"], Compressed(32), Preparation(), True)
            for path, row in zip(paths[:3], rows, strict=False)
        ]
        with pytest.raises(UserError, match="changed during the run"):
            list(workers.in_workers(store.prepared, [(paths[0], "0", *tasks[0][2:])] * 2, 2))
        return rows, [own.tobytes() for own in workers.in_workers(store.prepared, tasks, 2)]

    in_threads = read("one")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", 2)
    assert read("another") == in_threads
    assert in_threads[0][-1] == {"problem": "missing", "code": "missing"}
    assert os.getpid() not in workers.in_workers(os.getpid, [(), ()], 2)


def test_a_spawned_process_starts_no_workers_that_it_would_wait_for():
    work = "list(workers.in_workers(os.getpid, [()] * 300, 2)) == [os.getpid()] * 300"
    code = f"import os; from voicedetect.audio import workers; assert {work}"
    child = multiprocessing.get_context("spawn").Process(target=exec, args=(code, {}))
    child.start()
    child.join()
    assert child.exitcode == 0
