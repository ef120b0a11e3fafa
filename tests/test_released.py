"""What each released format stored must open, whole."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from voicedetect import Detector
from voicedetect.backend.checkpoint import FORMAT_VERSION
from voicedetect.results.summary import joined, summarise

WITH_THE_HUB = dict(os.environ)  # as before the fixtures shut it out
BEST = "results/fusion-stack-d66ec33b/foldall/model.ckpt"  # it needs its encoders from the hub


@pytest.fixture(scope="module")
def released(shared):
    folder = shared.parent / "released/format-1"
    if not folder.is_dir():
        pytest.skip("no released/ beside VOICEDETECT_TEST_DATA")
    return folder


@pytest.fixture(scope="module")
def format_2(released):
    return released.with_name("format-2")


def writable_copy(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for folder in target.glob("**/"):
        folder.chmod(0o755)
    return target


def test_every_format_1_checkpoint_gives_its_scores(released, tmp_path):
    pytest.importorskip("opensmile")
    stored = pd.read_csv(released / "scores.csv").groupby("checkpoint")
    assert len(stored) == 20
    for name, rows in stored:
        paths = [released / path for path in rows["path"]]
        if name.startswith("results/ssl"):  # it needs Whisper's weights
            command = [sys.executable, "-m", "voicedetect", "predict", released / name, *paths]
            done = subprocess.run(command, env=WITH_THE_HUB, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            scored = pd.read_csv(io.StringIO(done.stdout))
        else:
            Detector.load(released / name).save(tmp_path / "again.ckpt")
            assert torch.load(tmp_path / "again.ckpt")["format_version"] == FORMAT_VERSION
            scored, again = (
                pd.DataFrame(Detector.load(file).predict(paths))
                for file in (released / name, tmp_path / "again.ckpt")
            )
            assert scored.equals(again)
        assert scored["score"].tolist() == pytest.approx(list(rows["score"]), abs=1e-3), name
        assert scored["prediction"].tolist() == rows["prediction"].tolist()


def test_format_1_results_make_their_report_and_their_summary(released, run, tmp_path):
    out = writable_copy(released / "results", tmp_path / "out")
    assert run("report", out).status == 0
    stored, now = pd.read_csv(out / "summary.csv"), joined(summarise(out), "ranking")
    figures = ["system", *stored.loc[:, "folds":"auc"]]
    pd.testing.assert_frame_equal(
        *(t[figures].set_index("system").sort_index() for t in (now, stored))
    )
    page = (out / "report.html").read_text(encoding="utf-8")
    assert all(name in page for name in stored["system"])
    assert "mfcc + logreg, on MP3 at 16 kb/s" in page


def test_a_format_1_checkpoint_has_its_card_and_knows_its_speakers(released, run, tmp_path):
    file = next(released.glob("results/wsn-mlp-*/fold0/model.ckpt"))
    assert "part: scattering" in run("card", file).out
    data = ["data=manifest", f"data.path={released / 'cohort.csv'}"]
    assert (
        "Left out 20 training"
        in run("evaluate", f"checkpoint={file}", *data, f"out={tmp_path}").out
    )


def assert_stored_values(folder, name, scratch):
    """The checkpoint `name` gives its rows of scores.csv, and so does a copy that is saved anew."""
    stored = pd.read_csv(Path(folder, "scores.csv")).set_index("checkpoint").loc[name]
    paths = [Path(folder, path) for path in stored.pop("path")]
    copy = writable_copy(Path(folder, name).parent, Path(scratch, name).parent)
    Detector.load(copy / "model.ckpt").save(copy / "again.ckpt")
    assert torch.load(copy / "again.ckpt")["format_version"] == FORMAT_VERSION
    for file in ("model.ckpt", "again.ckpt"):
        detector = Detector.load(copy / file)
        scored = detector.explain(paths, check=False)
        for (result, analysis), (_, row) in zip(scored, stored.iterrows(), strict=True):
            expected, frames = row.dropna().to_dict(), len(analysis.outputs)
            if isinstance(result.prediction, float):  # a rating, in a column that also has words
                expected["prediction"] = float(expected["prediction"])
            tolerance = 1e-3 + (1 / frames if analysis.model.network.votes(frames) else 0)
            given = {"score": result.score, "prediction": result.prediction, **result.details}
            given = {column: given[column] for column in expected}
            assert given == pytest.approx(expected, abs=tolerance), (name, file, given, expected)


def test_every_format_2_checkpoint_gives_its_values(format_2, tmp_path):
    pytest.importorskip("opensmile")
    pytest.importorskip("parselmouth")
    names = [file.relative_to(format_2).as_posix() for file in format_2.rglob("*.ckpt")]
    assert len(names) == 29
    for name in sorted(set(names) - {BEST}):
        assert_stored_values(format_2, name, tmp_path)


def test_the_format_2_checkpoint_of_best_gives_its_values(format_2, tmp_path):
    pytest.importorskip("transformers")
    code = "import sys, test_released; test_released.assert_stored_values(*sys.argv[1:])"
    command = [sys.executable, "-c", code, format_2, BEST, tmp_path]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, env=WITH_THE_HUB, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_format_2_results_make_their_report_and_their_summary(format_2, run, tmp_path):
    out = writable_copy(format_2 / "results", tmp_path / "out")
    stored = pd.read_csv(out / "summary.csv")
    assert run("report", out).status == 0
    now = joined(summarise(out), "ranking")
    # Each metric has an SD. Intervals are left out, as their method may improve.
    figures = ["folds", "speakers", "recordings", *(c for c in stored if f"{c}_sd" in stored)]
    assert {"auc", "mean_recall", "pearson", "coverage", "visit_mae"} < set(figures)
    pd.testing.assert_frame_equal(
        *(t.set_index(["study", "system"])[figures].sort_index() for t in (now, stored))
    )
    page = (out / "report.html").read_text(encoding="utf-8")
    assert all(name in page for name in stored["system"])
