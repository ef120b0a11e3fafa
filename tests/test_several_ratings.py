"""Several ratings in one detector, table and page."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import DEVICE_GAP, predictions_in, write_manifest

import voicedetect as vd
from voicedetect.cli.main import main
from voicedetect.corpora.demo import Demo
from voicedetect.errors import UserError
from voicedetect.storage.cache import Cache

BOTH = {"target": "rating", "target.column": ["severity", "depth"]}


@pytest.fixture(scope="module")
def rated(private_folders):
    """`depth` is on another scale, and follows the speaker's sex in place of the severity."""
    table = Demo(speakers=48).read(Cache()).table
    depth = 1 + (table["sex"] == "male") + np.random.default_rng(0).normal(0, 0.1, 48)
    return table.assign(depth=depth.round(2))[["path", "speaker", "severity", "depth", "age"]]


@pytest.fixture(scope="module")
def out(rated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ratings")
    data = write_manifest(folder / "my.csv", rated[:36].assign(depth=rated["depth"][1:]))
    asked = ["target=rating", "target.column=[severity,depth]", "target.scale=[[0,100],[0,3]]"]
    system = ["feature=quality", "folds=2", "fold=each,all", "reference_ranges=false"]
    assert main(["train", *data, *asked, *system, f"out={folder}"]) == 0
    return folder


def test_each_rating_has_its_columns_its_row_and_its_figures(out, run):
    tested, summary = predictions_in(out), pd.read_csv(out / "summary.csv")
    assert len(tested) == 35  # one speaker has no depth
    assert tested["prediction"].equals(tested["severity"])
    assert tested["low"].equals(tested["severity_low"])
    assert tested["depth_high"].max() <= 3 < tested["severity_high"].max()
    card = vd.Detector.load(next(out.glob("*/foldall/model.ckpt"))).card["cross_validated"]
    for name, rows in summary.groupby("target"):
        by_fold = [fold[name].corr(fold[f"{name}_label"]) for _, fold in tested.groupby("fold")]
        assert rows["pearson"].iloc[0] == pytest.approx(np.mean(by_fold))
        assert card["ratings"][name]["pearson"] == pytest.approx(np.mean(by_fold), abs=1e-4)
        assert min(by_fold) > 0.7 and "control:age" in set(rows["system"])
    assert set(summary["target"]) == {"severity", "depth"}
    assert run("report", out).status == 0
    assert len(list(out.glob("tables/ranking-*.csv"))) == 2


def test_predict_evaluate_calibrate_and_the_page_take_every_rating(out, rated, run, tmp_path):
    (file,) = out.glob("*/foldall/model.ckpt")
    visits = rated[40:44].assign(speaker="a", visit=[1, 1, 2, 2])[["path", "speaker", "visit"]]
    visits.to_csv(manifest := tmp_path / "visits.csv", index=False)
    printed = run("predict", file, manifest, "--unchecked", "--report", page := tmp_path / "p.html")
    rows = pd.read_csv(io.StringIO(printed.out))
    assert rows["depth"].between(rows["depth_low"], rows["depth_high"]).all()
    text = page.read_text(encoding="utf-8")
    assert all(f"for {name}: correlation" in text for name in ("severity", "depth"))
    assert all(f"From 1 to 2, {name} " in text for name in ("severity", "depth"))
    assert json.loads(run("predict", file, manifest, "--json", "--unchecked").out)[0]["depth"] > 0

    local = rated.rename(columns={"depth": "Tiefe"}).assign(Tiefe=lambda t: t["Tiefe"] + 0.7)
    named = {"target.column": ["severity", "Tiefe"]}
    before = vd.evaluate(file, local, settings=named)
    scored = before.predictions.set_index("path").loc[rows["path"]]
    assert scored["depth"].tolist() == pytest.approx(rows["depth"].tolist(), abs=1e-4 + DEVICE_GAP)
    assert before.summary.groupby("target")["bias"].first()["depth"] == pytest.approx(-0.7, abs=0.2)
    (model,) = vd.calibrate(file, local, settings=named).models.values()
    assert model.rule["depth"]["offset"] == pytest.approx(0.7, abs=0.2)


@pytest.mark.parametrize("model", ["mlp", "dnn", "stack"])
def test_each_way_of_fitting_learns_both(rated, model):
    settings = BOTH | {"holdout": 0.3, "trainer.max_epochs": 25}
    settings |= {"model.fit.max_iterations": 10} if model == "mlp" else {}
    summary = vd.cross_validate(rated, feature="quality", model=model, settings=settings).summary
    assert summary.groupby("target")["pearson"].first().gt(0.6).tolist() == [True, True]


def test_a_name_that_the_results_need_is_refused(rated):
    with pytest.raises(UserError, match="age would name two columns"):
        vd.fit(rated, settings=BOTH | {"target.column": ["severity", "age"]})


def test_inspect_shows_each_ratings_controls_and_calls_none_ignored(rated, run, tmp_path):
    data = write_manifest(tmp_path / "my.csv", rated[:12].assign(remark="x"))
    printed = run("inspect", *data, "target=rating", "target.column=[severity,depth]").out
    assert "Ignored columns: 'remark'." in printed
    assert all(f"scores alone for {name}" in printed for name in ("severity", "depth"))
