"""What each released format stored must open, whole."""

import io
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch

from voicedetect import Detector
from voicedetect.results.summary import joined, summarise

WITH_THE_HUB = dict(os.environ)  # as before the fixtures shut it out


@pytest.fixture(scope="module")
def released(shared):
    folder = shared.parent / "released/format-1"
    if not folder.is_dir():
        pytest.skip("no released/ beside VOICEDETECT_TEST_DATA")
    return folder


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
            assert torch.load(tmp_path / "again.ckpt")["format_version"] == 2
            scored, again = (
                pd.DataFrame(Detector.load(file).predict(paths))
                for file in (released / name, tmp_path / "again.ckpt")
            )
            assert scored.equals(again)
        assert scored["score"].tolist() == pytest.approx(list(rows["score"]), abs=1e-3), name
        assert scored["prediction"].tolist() == rows["prediction"].tolist()


def test_format_1_results_make_their_report_and_their_summary(released, run, tmp_path):
    out = shutil.copytree(released / "results", tmp_path / "out", copy_function=shutil.copyfile)
    for folder in (out, *out.glob("*/"), *out.glob("*/*/")):
        folder.chmod(0o755)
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
