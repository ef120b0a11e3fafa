import json
import socket
import sys
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from helpers import ROOT, write_manifest

BLOCK, HEADER = 32768, 7


def records(file):
    """A .wandb file is a LevelDB log of protobuf records."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, pending = file.read_bytes(), HEADER, b""
    while at + HEADER <= len(content):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        length, kind = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
        pending += content[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (1, 4):  # a whole record, or its last part
            yield Record.FromString(pending)
            pending = b""


@pytest.fixture(autouse=True)
def wandb_stopped_afterwards():
    yield
    if wandb := sys.modules.get("wandb"):
        wandb.teardown()


def runs_in(folder):
    runs = []
    for file in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        logged = list(records(file))
        run = next(record.run for record in logged if record.HasField("run"))
        history = defaultdict(list)
        for item in (item for record in logged for item in record.history.item):
            history["/".join(item.nested_key) or item.key].append(json.loads(item.value_json))
        media = [path for path in (file.parent / "files").rglob("*") if path.is_file()]
        config = {item.key: json.loads(item.value_json) for item in run.config.update}
        text = "".join(map(str, logged)) + "".join(path.read_text("latin-1") for path in media)
        runs.append(SimpleNamespace(record=run, config=config, history=history, text=text))
    return runs


def assert_private(runs, tmp_path):
    secrets = ["synthetic00", ".wav", "my.csv", str(tmp_path.parent), str(ROOT), f"{Path.home()}/"]
    secrets.append(f'"{socket.gethostname()}"')
    assert [secret for secret in secrets for run in runs if secret in run.text] == []


@pytest.mark.slow
def test_wandb_gets_a_run_per_system_and_nothing_private(train, voices, tmp_path):
    data = write_manifest(tmp_path / "my.csv", voices)
    train(*data, "feature=mel", "model=svm")  # not for W&B
    sweep = ["feature=mfcc", "model=dnn", "feature.n_mfcc=8,13", "trainer.max_epochs=3", "fold=0,1"]
    folder = train(*data, *sweep, "logger=wandb").folder
    runs, summary = runs_in(folder), pd.read_csv(folder / "summary.csv").set_index("name")
    assert Counter(run.record.job_type for run in runs) == {"fold": 4, "system": 2, "control": 5}
    assert_private(runs, tmp_path)
    assert not any("mel + svm" in run.text for run in runs)

    named = {run.record.display_name: run for run in runs}
    name = "mfcc + dnn, n mfcc = 8, max epochs = 3"
    fold, system = named[f"{name}, fold 1"], named[name]
    assert (fold.record.run_group, fold.config["fold"], fold.config["model"]) == (name, 1, "dnn")
    assert len(fold.history["validation_loss"]) == 3
    record = json.loads((folder / summary["system"][name] / "fold1/metrics.json").read_text())
    assert fold.history["test/auc"] == [pytest.approx(record["auc"])]

    assert (system.config["feature.n_mfcc"], system.config["folds"]) == (8, 2)
    for key in ("accuracy", "auc", "accuracy_low", "balanced_accuracy_high"):
        assert system.history[f"cv/{key}"] == [pytest.approx(summary[key][name])]
    age = [pytest.approx(summary["balanced_accuracy"]["control:age"])]
    assert system.history["control/age/balanced_accuracy"] == age
    assert named["control:age"].history["cv/balanced_accuracy"] == age
    assert system.history["roc/sensitivity"][-1] == 1
    assert all(chart in system.text for chart in ("wandb/confusion_matrix/v1", "wandb/bar/v0"))
    assert "image-file" not in system.text


@pytest.mark.slow
def test_under_an_agent_the_systems_run_is_the_agents(train, tmp_path, monkeypatch):
    (tmp_path / "trial.yaml").write_text("wandb_version: 1\nmodel.classifier.C:\n  value: 2\n")
    agent = {"RUN_ID": "trial7", "SWEEP_ID": "sweep3", "PROJECT": "theirs"}
    for name, value in (agent | {"SWEEP_PARAM_PATH": tmp_path / "trial.yaml"}).items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    settings = ["feature=mfcc", "model=svm", "data.speakers=24", "fold=each", "logger=wandb"]
    folder = train(*settings, "--model.classifier.C=2").folder
    runs = runs_in(folder)
    assert len({run.record.run_id for run in runs}) == len(runs) == 3
    (trial,) = (run for run in runs if run.record.sweep_id)
    assert (trial.record.run_id, trial.record.sweep_id) == ("trial7", "sweep3")
    assert {run.record.project for run in runs} == {"theirs"}
    inner = [pd.read_csv(file) for file in folder.glob("*/*/inner.csv")]
    expected = sum((table["label"] == table["prediction"]).mean() for table in inner) / 2
    assert trial.history["objective"] == [pytest.approx(expected)]
    assert (trial.config["model.classifier.C"], "cv/accuracy" in trial.history) == (2, True)
    assert_private(runs, tmp_path)


def test_without_the_setting_wandb_is_not_even_imported(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert not (train("feature=mfcc", "model=svm").folder / "wandb").exists()
