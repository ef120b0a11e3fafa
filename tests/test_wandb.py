import json
import socket
import sys
from pathlib import Path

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


@pytest.fixture
def wandb_stopped_afterwards():
    yield
    sys.modules["wandb"].teardown()


def test_wandb_gets_results_and_nothing_private(train, voices, tmp_path, wandb_stopped_afterwards):
    data = write_manifest(tmp_path / "my.csv", voices)
    folder = train(
        *data, "feature=mfcc", "model=dnn", "trainer.max_epochs=3", "fold=0,1", "logger=wandb"
    ).folder
    runs = {}
    for file in folder.glob("wandb/offline-run-*/*.wandb"):
        logged = list(records(file))
        run = next(record.run for record in logged if record.HasField("run"))
        keys = [item.key or item.nested_key[0] for record in logged for item in record.history.item]
        media = [
            path.read_text("latin-1")
            for path in (file.parent / "files").rglob("*")
            if path.is_file()
        ]
        runs[run.display_name] = run, keys, "".join(map(str, logged)) + "".join(media)

    (system,) = (path.name for path in folder.glob("mfcc-*"))
    assert set(runs) == {f"{system}/fold0", f"{system}/fold1", "summary"}
    run, keys, _ = runs[f"{system}/fold1"]
    config = {item.key: json.loads(item.value_json) for item in run.config.update}
    assert (run.run_group, config["fold"], config["model"]["name"]) == (system, 1, "dnn")
    assert keys.count("validation_loss") == 3
    assert {"test/accuracy", "test/roc", "test/confusion_matrix"} <= set(keys)
    assert "control:age" in runs["summary"][2]

    secrets = [
        "synthetic00",
        ".wav",
        "my.csv",
        str(tmp_path.parent),
        str(ROOT),
        str(Path.home()) + "/",
    ]
    for _, _, everything in runs.values():
        assert [
            secret for secret in [*secrets, f'"{socket.gethostname()}"'] if secret in everything
        ] == []


def test_without_the_setting_wandb_is_not_even_imported(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert not (train("feature=mfcc", "model=svm").folder / "wandb").exists()
