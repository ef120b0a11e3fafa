"""Patterns, pipes and output files, as shells of any kind hand them to a command."""

import io
import os
import shutil
import sys

import pandas as pd
import pytest
from conftest import TINY
from helpers import write_manifest

from voicedetect.cli.main import main
from voicedetect.cli.recordings import read_recordings


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    """Two checkpoints, in a folder whose name looks like a pattern."""
    out = tmp_path_factory.mktemp("patterns") / "study [1]"
    assert main(["train", *TINY, "feature=mfcc", "model=svm", "fold=each", f"out={out}"]) == 0
    return out


def command(name, checkpoints, recording, out):
    return {
        "predict": [name, *checkpoints, recording],
        "card": [name, *checkpoints],
        "calibrate": [name, *checkpoints, "data.speakers=40", f"out={out}"],
        "evaluate": [name, f"checkpoint={checkpoints[0]}", "data.speakers=20", f"out={out}"],
    }[name]


@pytest.mark.parametrize("name", ["predict", "card", "calibrate", "evaluate"])
def test_a_pattern_must_match_one_checkpoint(run, folds, voices, tmp_path, name):
    files, rest = sorted(folds.glob("*/*/model.ckpt")), (voices["path"][0], tmp_path)
    for typed in [[folds / "*/fold?/model.ckpt"], *([files] if name != "evaluate" else [])]:
        result = run(*command(name, typed, *rest))
        assert (result.status, result.out) == (2, "")
        assert all(str(file) in result.err for file in files)
    result = run(*command(name, [folds / "mfcc-*/fold1/model.ckpt"], *rest))
    assert result.status == 0, result.err


def test_evaluate_sweeps_over_patterns(run, folds, tmp_path):
    patterns = ",".join(str(folds / f"*/fold{fold}/model.ckpt") for fold in (0, 1))
    result = run("evaluate", f"checkpoint={patterns}", "data.speakers=20", f"out={tmp_path}")
    assert len(list(tmp_path.glob("*/predictions.csv"))) == 2, result.err


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("*.wav", ["a1.wav", "a[1].wav", "b.wav"]),
        ("[ab].wav", ["b.wav"]),
        ("a[1].wav", ["a[1].wav"]),
        ("a[1].wav#t=0,1", ["a[1].wav#t=0,1"]),
        ("?.wav#t=0,1&channel=2", ["b.wav#t=0,1&channel=2"]),
        ("*.mp3", ["*.mp3"]),
    ],
)
def test_patterns_of_recordings_are_expanded(tmp_path, monkeypatch, typed, expected):
    monkeypatch.chdir(tmp_path)
    for name in ("b.wav", "a1.wav", "a[1].wav", "._b.wav"):
        (tmp_path / name).touch()
    assert [recording.name for recording in read_recordings([typed])] == expected


def test_redirected_csv_is_utf8_in_any_locale(folds, voices, tmp_path, monkeypatch):
    file = shutil.copy(voices["path"][0], tmp_path / "Müller-声.wav")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    main(["predict", str(folds / "*/fold0/model.ckpt"), str(file)])
    assert "Müller-声.wav".encode() in written.getvalue()


@pytest.mark.parametrize("option", ["--visits", "--report", "--plot"])
def test_an_unwritable_output_is_found_before_any_scoring(run, folds, voices, tmp_path, option):
    (tmp_path / "file").touch()
    target = tmp_path / "file/new/result"
    result = run("predict", folds / "*/fold0/model.ckpt", voices["path"][0], option, target)
    assert (result.status, result.out) == (2, "")
    assert f"Cannot write {target}" in result.err


def test_a_closed_pipe_loses_no_file(folds, voices, tmp_path, monkeypatch):
    write_manifest(manifest := tmp_path / "my.csv", voices[:3])
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        arguments = [folds / "*/fold0/model.ckpt", manifest, "--visits", tmp_path / "visits.csv"]
        assert main(["predict", *map(str, arguments), "--unchecked"]) == 0
    assert pd.read_csv(tmp_path / "visits.csv")["score"].notna().sum() == 3
