import errno
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import TINY
from helpers import TRAIN, predictions_in
from pytorch_lightning import Callback

SWEEP = ["feature=mfcc", "model=dnn", "fold=0,1", "seed=0,1", "trainer.max_epochs=10"]


@pytest.mark.slow
def test_a_killed_sweep_resumes_to_the_same_results(train, tmp_path):
    out, cache = tmp_path / "out", f"cache_dir={tmp_path / 'cache'}"
    sweep = [*SWEEP, "trainer.max_epochs=40", "model.fit.patience=40", cache]
    with subprocess.Popen([*TRAIN, *TINY, *sweep, f"out={out}"]) as process:
        while not list(out.glob("*/fold0")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert not (out / "summary.csv").exists()
    resumed = train(*sweep)
    assert 1 <= resumed.err.count("already finished") < 4
    assert predictions_in(out).equals(predictions_in(train(*sweep, out="unbroken").folder))


class CtrlC(Callback):
    def on_train_batch_end(self, trainer, *_):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("folds", ["0", "0,1"])
def test_ctrl_c_during_a_fit_exits_with_130_and_leaves_no_fold(train, folds):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        interrupt = "+callbacks.stop._target_=test_survival.CtrlC"
        result = train("feature=mfcc", "model=dnn", f"fold={folds}", interrupt, status=130)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert "Traceback" not in result.err
    assert all(path.suffix == ".lock" for path in result.folder.glob("*/*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "victim", [".wav", ".npy", "model.ckpt", "predictions.csv", "metrics.json", "summary.csv"]
)
def test_a_full_disk_loses_nothing(train, tmp_path, monkeypatch, victim):
    sweep = ["feature=mfcc", "model=svm", "fold=0,1", f"cache_dir={tmp_path / 'cache'}"]
    replace = Path.replace

    def fail_half_written(scratch, target):
        if target.name.endswith(victim):
            scratch.write_bytes(scratch.read_bytes()[:40])
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(scratch, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fail_half_written)
        assert "Free some space" in train(*sweep, status=2).err
    assert not list(tmp_path.rglob("*.partial"))
    unbroken = train(*sweep, f"cache_dir={tmp_path / 'other'}", out="unbroken")
    assert predictions_in(train(*sweep).folder)["score"].equals(
        predictions_in(unbroken.folder)["score"]
    )


def test_what_a_crash_leaves_behind_is_never_read(train, tmp_path):
    sweep = ["feature=mfcc", "model=svm", f"cache_dir={tmp_path / 'cache'}"]
    folder = train(*sweep).folder
    before = predictions_in(folder)
    (fold,) = folder.glob("*/fold0")
    (fold.rename(fold.with_name(".fold0.partial")) / "metrics.json").write_text("{")
    for entry in [*tmp_path.glob("cache/**/*.npy"), *tmp_path.glob("cache/**/*.json")]:
        entry.write_bytes(entry.read_bytes()[: entry.stat().st_size // 2])
    assert predictions_in(train(*sweep).folder).equals(before)
