"""Choosing without peeking, and runs that differ only in their seeds."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import only_model, predictions_in, systems_in

import voicedetect as vd
from voicedetect.corpora.demo import Demo
from voicedetect.experiment.fitting import Fitter
from voicedetect.storage.cache import Cache

SVM = ["feature=mfcc", "model=svm"]
TUNE = "+tune.model.classifier.C=[1e-6,10]"


def test_tuning_sees_training_speakers_only_and_records_its_choice(train, run, monkeypatch):
    seen, real = [], Fitter.out_of_fold
    monkeypatch.setattr(
        Fitter, "out_of_fold", lambda *given: seen.append(set(given[2]["speaker"])) or real(*given)
    )
    result = train(*SVM, TUNE, "data.speakers=40")
    assert len(seen) == 2
    assert not set.union(*seen) & set(predictions_in(result.folder)["speaker"])
    (fold,) = result.folder.glob("*/fold0")
    record, detector = (
        json.loads((fold / "metrics.json").read_text()),
        vd.Detector.load(fold / "model.ckpt"),
    )
    assert record["tuned"] == detector.card["tuned"] == {"model.classifier.C": 10}
    assert (only_model(detector).network.classifier.C, len(record["tuning"])) == (10, 2)
    assert "picked from" not in result.out
    run("report", result.folder)
    assert "the folds chose model.classifier.C 10" in (result.folder / "report.html").read_text()


@pytest.mark.slow
def test_tuning_on_noise_gives_chance_where_picking_on_test_folds_does_not():
    table, sizes = Demo(speakers=40).read(Cache()).table[["path", "speaker"]], [1, 2, 3, 5, 8, 13]
    tuned, picked = [], []
    for seed in range(4):
        noise = table.assign(label=np.random.default_rng(seed).permutation(["h", "p"] * 20))

        def accuracy(settings, noise=noise):
            results = vd.cross_validate(
                noise, feature="mfcc", model="svm", settings={"folds": 2, **settings}
            )
            return results.summary["accuracy"][0]

        tuned.append(accuracy({"tune.feature.n_mfcc": sizes}))
        picked.append(max(accuracy({"feature.n_mfcc": size}) for size in sizes))
    assert np.mean(tuned) == pytest.approx(0.5, abs=0.08)
    assert np.mean(picked) > np.mean(tuned) + 0.04


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("+tune.model.classifier.c=[1,2]", "Did you mean model.classifier.C"),
        ("+tune.model.classifier.C=1", "must be a list"),
        ("+tune.folds=[2,3]", "cannot be tuned"),
        ("tune.model.classifier.C=[1,-1]", "model.classifier.C must be"),
    ],
)
def test_a_mistake_in_tuning_is_named_before_training(train, typed, message):
    result = train(*SVM, typed, status=2)
    assert message in result.err
    assert not list(result.folder.glob("*/fold0"))


def test_a_sweep_tunes_the_systems_that_have_the_setting_and_says_that_it_picked(train):
    result = train("feature=mfcc", "model=svm,rf", TUNE, "data.speakers=24")
    summary = pd.read_csv(result.folder / "summary.csv")
    assert sorted(summary["name"][:2]) == ["mfcc + rf", "mfcc + svm, tune C = [1e-06, 10]"]
    assert "The top row was picked from 2 systems on the test folds" in result.out
    assert summary["picked_on_test"].tolist() == [True] + [False] * (len(summary) - 1)


@pytest.mark.slow
def test_seeds_are_one_system_with_their_spread(train, run):
    sweep = ["feature=mfcc", "model=rf", "model.classifier.trees=3", "fold=each,all"]
    result = train(*sweep, "seed=0,1", "split_seed=0,1", "reference_ranges=false")
    runs = [
        predictions_in(result.folder / name, "fold*/predictions.csv")
        for name in systems_in(result.folder)
    ]
    accuracies = [(own["label"] == own["prediction"]).mean() for own in runs]
    summary = pd.read_csv(result.folder / "summary.csv")
    assert summary["system"].is_unique
    assert summary.loc[0, ["name", "runs", "folds", "recordings"]].tolist() == [
        "mfcc + rf, trees = 3",
        4,
        2,
        16,
    ]
    assert summary["system"][1].startswith("control:")
    assert summary["accuracy"][0] == pytest.approx(np.mean(accuracies))
    assert summary["accuracy_run_sd"][0] == pytest.approx(np.std(accuracies, ddof=1))
    assert summary["accuracy_high"][0] - summary["accuracy_low"][0] > 0.25  # still 16 speakers
    assert "picked from" not in result.out
    assert all(
        vd.Detector.load(f).card["cross_validated"]
        for f in result.folder.glob("*/foldall/model.ckpt")
    )
    assert run("report", result.folder).status == 0


@pytest.mark.slow
def test_a_report_of_several_folders_with_a_title_and_chosen_metrics(train, run, tmp_path):
    folders = [train("feature=mfcc", f"model={name}", out=name).folder for name in ("svm", "rf")]
    options = ["--title", "<i>Ours</i>", "--metrics", "auc,F1", "--to", tmp_path / "both"]
    assert run("report", *folders, *options).status == 0
    assert "<h1>&lt;i&gt;Ours" in (tmp_path / "both/report.html").read_text()
    ranking = pd.read_csv(next(tmp_path.glob("both/tables/ranking-*.csv")))
    assert list(ranking) == ["System", "Folds", "AUC", "F1"]
    assert set(ranking["System"][:2]) == {"mfcc + svm", "mfcc + rf"}
    assert "Choose from accuracy" in run("report", *folders, "--metrics", "pearson").err
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    tables = "\n\n".join(file.read_text() for file in tmp_path.glob("both/tables/*.tex"))
    head = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{head}\n{tables}\\end{{document}}")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, capture_output=True
    )


def test_resuming_keeps_what_was_tuned_and_follows_reference_ranges(train):
    pytest.importorskip("parselmouth")
    tuned = ["feature=mfcc", "model=svm", "+tune.model.classifier.C=[0.1,10]"]
    train(*tuned)
    records = train(*tuned, "mp3_kbps=32").folder.glob("*/fold0/metrics.json")
    first, second = (json.loads(file.read_text())["tuned"] for file in records)
    assert first == second
    for wanted in (False, True, False):
        folder = train(*tuned[:2], "fold=all", f"reference_ranges={wanted}").folder
        (file,) = folder.glob("*/foldall/model.ckpt")
        assert bool(only_model(vd.Detector.load(file)).reference) == wanted
