"""Ratings and classes."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import DEVICE_GAP, compared, predictions_in, write_manifest
from hypothesis import assume, given
from hypothesis import strategies as st
from own_parts import Perceptron
from scipy import stats
from sklearn import ensemble, linear_model, svm
from sklearn import metrics as sk
from test_models import problem, reloaded

import voicedetect as vd
from voicedetect.corpora.base import ASKED
from voicedetect.corpora.demo import Demo
from voicedetect.errors import UserError
from voicedetect.experiment.compose import shipped
from voicedetect.models.base import TrainingSet
from voicedetect.models.linear import LogisticRegression
from voicedetect.models.ridge import Ridge
from voicedetect.models.svm import SVM
from voicedetect.models.trees import AdaBoost, RandomForest
from voicedetect.protocol.targets.classes import Classes
from voicedetect.protocol.targets.rating import Rating
from voicedetect.results.intervals import bootstrap
from voicedetect.storage.cache import Cache

RATING = {"target": "rating", "target.column": "severity"}
CLASSES = {"target": "classes", "target.column": "kind"}
KINDS = ["=well", "Ödem, links", "low"]


@pytest.fixture(scope="module")
def clinic(private_folders):
    """Without labels. Men are one class, and women are healthy or not."""
    table = Demo(speakers=60).read(Cache()).table
    kind = np.where(table["sex"] == "male", 2, table["label"] != "healthy")
    return table.assign(kind=np.take(KINDS, kind))[["path", "speaker", "severity", "kind", "age"]]


def rated(truth, said, **columns):
    return pd.DataFrame({"label": truth, "prediction": said, "fold": 0, **columns}).assign(
        speaker=lambda table: table.index.astype(str)
    )


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=3, max_size=40))
def test_a_ratings_metrics_are_scipys_and_scikit_learns(pairs):
    truth, said = np.array(pairs, float).T
    assume(np.ptp(truth) and np.ptp(said))
    lin = 2 * np.cov(truth, said, ddof=0)[0, 1]
    lin /= truth.var() + said.var() + (truth.mean() - said.mean()) ** 2
    assert Rating().measure(rated(truth, said, low=said - 2, high=said + 2)) == pytest.approx(
        {
            "pearson": stats.pearsonr(truth, said)[0],
            "spearman": stats.spearmanr(truth, said)[0],
            "concordance": lin,
            "mae": sk.mean_absolute_error(truth, said),
            "bias": np.mean(said - truth),
            "coverage": np.mean(abs(said - truth) <= 2),
        },
        abs=1e-9,
    )
    counts = np.arange(len(truth)) % 3 + 1
    weighted = Rating().measure_resamples(rated(truth, said), counts[None])["spearman"][0]
    repeated = stats.spearmanr(truth.repeat(counts), said.repeat(counts))[0]
    assert weighted == pytest.approx(repeated, abs=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(*[st.sampled_from("abcd")] * 2), min_size=3, max_size=40))
def test_the_metrics_of_classes_are_scikit_learns(pairs):
    truth, said = zip(*pairs, strict=True)
    ours = Classes(classes=list("abcd")).measure(rated(truth, said))
    assert [ours["mean_recall"], ours["macro_f1"], ours["accuracy"]] == pytest.approx(
        [
            sk.balanced_accuracy_score(truth, said),
            sk.f1_score(truth, said, average="macro"),
            sk.accuracy_score(truth, said),
        ]
    )
    recalls = sk.recall_score(truth, said, labels=[truth[0]], average=None)
    assert ours[f"recall_{truth[0]}"] == pytest.approx(recalls[0])


@pytest.mark.parametrize("speakers", [15, 60])
def test_a_correlations_interval_covers(speakers):
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        truth, error = random.normal(size=(2, speakers))
        low, high = bootstrap(rated(truth, 0.8 * truth + 0.6 * error), Rating(), None, 400)[
            "pearson"
        ]
        covered += low <= 0.8 <= high
    assert 0.91 <= covered / 200 <= 0.995


@pytest.mark.parametrize(("folds", "power"), [(1, 70), (8, 30)])
def test_the_paired_test_of_correlations_keeps_its_level_and_has_power(folds, power):
    random, rejected = np.random.default_rng(0), {0.6: 0, 1.2: 0}
    for spread in [*rejected] * 100:
        truth, first, second = random.normal(size=(3, 80))
        errors, fold = (0.6 * first, spread * second), np.arange(80) % folds
        rejected[spread] += (
            compared(Rating(), *(rated(truth, truth + e, fold=fold) for e in errors)).p < 0.05
        )
    assert rejected[0.6] <= 8
    assert rejected[1.2] >= power


def test_correlations_are_compared_as_they_are_shown_within_folds():
    """Pooled over folds, each model's own offset would reverse the sign."""
    random, fold = np.random.default_rng(0), np.arange(60) % 3
    truth, error, other = random.normal(size=(3, 60))
    truth += fold
    tables = [rated(truth, said, fold=fold) for said in (truth + error - 9 * fold, other)]
    shown = [
        np.mean([stats.pearsonr(truth[fold == k], t["prediction"][fold == k])[0] for k in range(3)])
        for t in tables
    ]
    assert stats.pearsonr(truth, tables[0]["prediction"])[0] < 0 < shown[0]
    assert compared(Rating(), *tables).difference == pytest.approx(shown[0] - shown[1])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (SVM((6,), numeric=True), svm.SVR()),
        (RandomForest((6,), numeric=True), ensemble.RandomForestRegressor(max_features="sqrt")),
        (AdaBoost((6,), numeric=True), ensemble.AdaBoostRegressor()),
        (LogisticRegression((6,), C=0.1, numeric=True), linear_model.Ridge(10)),
    ],
)
def test_stored_tensors_rate_as_scikit_learn_does(ours, theirs):
    inputs, unseen = problem().inputs, problem(seed=1).inputs
    ratings = (inputs[:, 0] + inputs[:, 1] ** 2).astype(float)
    ours.fit(TrainingSet(inputs, ratings, np.arange(150), [6], 0))
    theirs.random_state = 0
    expected = theirs.fit(inputs, ratings).predict(unseen)
    np.testing.assert_allclose(reloaded(ours)(torch.from_numpy(unseen)), expected, atol=1e-4)


def test_a_weight_of_two_is_a_repeat_in_the_stacks_ridge():
    data, counts = problem(40), np.arange(40) % 2 + 1
    weighted = Ridge(data.inputs, data.speakers, counts).fit(data.labels, [0.5])
    inputs, labels, speakers = (
        a.repeat(counts, 0) for a in (data.inputs, data.labels, data.speakers)
    )
    repeated = Ridge(inputs, speakers).fit(labels, [0.5])
    np.testing.assert_allclose(weighted[0], repeated[0], atol=1e-6)
    np.testing.assert_allclose(weighted[1].repeat(counts), repeated[1], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [RATING, CLASSES], ids=["rating", "classes"])
@pytest.mark.parametrize("model", [*shipped("model"), Perceptron])
def test_every_classifier_fits_every_target_and_comes_back(clinic, tmp_path, model, settings):
    is_slow = model in ("cnnnet", "cnn2d")
    feature = {"cnnnet": "waveform", "cnn2d": "mfcc", "mlp": "wsn"}.get(model, "quality")
    quick = {"holdout": 0.3, "trainer.max_epochs": 1 if is_slow else 40}
    quick |= {
        "mlp": {"model.fit.max_iterations": 15},
        "cnnnet": {"model.view.length_ms": 30, "model.view.hop_ms": 500},
    }.get(model, {})
    results = vd.cross_validate(
        clinic, feature=feature, model=model, settings=settings | quick, out=tmp_path
    )
    tested = results.predictions
    again = vd.Detector.load(next(tmp_path.glob("*/fold0/model.ckpt"))).predict(
        tested["path"], check=False
    )
    rows = pd.DataFrame([result.row() for result in again])
    columns = [name for name in rows if name not in ("path", "status", "code")]
    pd.testing.assert_frame_equal(
        rows[columns], tested[columns], check_dtype=False, atol=1e-3 + 100 * DEVICE_GAP
    )
    if settings is CLASSES:
        np.testing.assert_allclose(tested[[f"p_{kind}" for kind in KINDS]].sum(axis=1), 1)
    else:
        assert (tested[["low", "prediction", "high"]].diff(axis=1).fillna(0) >= 0).all(axis=None)
    assert (
        is_slow
        or results.summary.iloc[0]["pearson" if settings is RATING else "mean_recall"] > 0.55
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "metric", "chance"), [(RATING, "pearson", 0), (CLASSES, "mean_recall", 1 / 3)]
)
def test_shuffled_targets_give_chance(clinic, settings, metric, chance):
    column, found = settings["target.column"], []
    for seed in range(3):
        shuffled = clinic.assign(
            **{column: np.random.default_rng(seed).permutation(clinic[column])}
        )
        own = settings | {"folds": 3}
        found.append(
            vd.cross_validate(shuffled, feature="quality", model="svm", settings=own).summary[
                metric
            ][0]
        )
    assert np.mean(found) == pytest.approx(chance, abs=0.15)


def test_a_rating_from_the_table_to_the_report(train, run, clinic, tmp_path):
    cells = clinic["severity"].astype(str).str.replace(".", ",")
    cells[:3] = ["", "n/a", "not recorded"]
    table = clinic.drop(columns="severity").assign(**{"CAPE-V Schwere (0-100)": cells})
    data = write_manifest(tmp_path / "my.csv", table[:45])
    asked = ["target=rating", "target.column=CAPE-V Schwere", "feature=quality", "folds=3"]
    result = train(*data, *asked, "fold=each,all", "reference_ranges=false", "logger=wandb")
    assert "3 (no CAPE-V Schwere)" in result.err
    tested = predictions_in(result.folder)
    assert sorted(tested["label"]) == sorted(clinic["severity"][3:45])
    by_fold = tested.groupby("fold").apply(lambda own: own["label"].corr(own["prediction"]))
    summary = pd.read_csv(result.folder / "summary.csv").set_index("system")
    assert summary["pearson"].iloc[0] == pytest.approx(by_fold.mean())
    assert "control:age" in summary.index
    assert "Pearson r" in run("inspect", *data, *asked[:2]).out.replace("Correlation", "Pearson r")
    assert run("report", result.folder).status == 0
    assert "Bland-Altman" in (result.folder / "report.html").read_text()

    (final,) = result.folder.glob("*/foldall/model.ckpt")
    assert vd.Detector.load(final).card["cross_validated"]["pearson"] > 0.7
    others = write_manifest(tmp_path / "others.csv", clinic[40:])
    out = f"out={tmp_path / 'e'}"
    assert "no column 'CAPE-V Schwere'" in run("evaluate", f"checkpoint={final}", *others, out).err
    done = run("evaluate", f"checkpoint={final}", *others, out, "target.column=severity")
    assert "Left out 5 training" in done.out
    printed = pd.read_csv(io.StringIO(run("predict", final, tmp_path / "others.csv").out))
    evaluated = (
        predictions_in(tmp_path / "e", "predictions.csv")
        .merge(printed, on="path")
        .dropna(subset="low_y")
    )
    np.testing.assert_allclose(evaluated["low_x"], evaluated["low_y"], atol=1e-3)


def test_the_scale_comes_from_training_speakers_alone(clinic, tmp_path):
    table = clinic[:30].assign(fold=np.arange(30) % 2)
    table.loc[0, "severity"] = 150
    vd.cross_validate(table, feature="quality", settings=RATING, out=tmp_path)
    scales = [vd.Detector.load(f).target.scale for f in sorted(tmp_path.glob("*/fold*/model.ckpt"))]
    assert scales[0][1] <= 100 < scales[1][1]
    with pytest.raises(UserError, match="outside target.scale: 150"):
        vd.fit(table, feature="quality", settings=RATING | {"target.scale": [0, 100]})
    with pytest.raises(UserError, match="must hold numbers, and has '=well'"):
        vd.fit(table, feature="quality", settings=RATING | {"target.column": "kind"})


@pytest.mark.slow
def test_classes_from_the_table_to_the_report(train, run, clinic, tmp_path):
    table = clinic.rename(columns={"kind": "Label"})
    table.loc[:4, "Label"] = ["rare", "rare", "", "low; =well", "=WELL"]
    data = write_manifest(tmp_path / "my.csv", table)
    assert "target=classes" in train(*data, status=2).err
    result = train(
        *data, "target=classes", "feature=quality", "fold=each", "folds=3", "logger=wandb"
    )
    for counted in (
        "1 (no label)",
        "1 (several values",
        "2 (in a class too small for the folds)",
    ):
        assert counted in " ".join(result.err.split())
    assert "Most often" in result.out
    assert set(predictions_in(result.folder)["label"]) == {"'=well", *KINDS[1:]}
    assert run("report", result.folder).status == 0
    assert "called Ödem, links" in (result.folder / "report.html").read_text(encoding="utf-8")

    grouped = ['target.classes=["women==well|Ödem, links",low]', "feature=quality"]
    folder = train(*data, "target=classes", *grouped, out="grouped").folder
    record = json.loads(next(folder.glob("*/fold0/metrics.json")).read_text())
    assert list(record["study"]["speakers"]) == ["women", "low"]
    checkpoint = next(folder.glob("*/fold0/model.ckpt"))
    assert run("evaluate", f"checkpoint={checkpoint}", *data, f"out={tmp_path / 'e'}").status == 0
    assert run("predict", checkpoint, table["path"][0]).out.startswith(
        "path,score,prediction,status,code,p_women,p_low\n"
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["healthy", "Polyp", "Polyp", "Cyst", "", "", "Paresis, left", "", "None"]),
        ({"classes": ["mass=polyp|cyst"]}, ["", "mass", "mass", "mass", "mass", "", "", "", ""]),
        (
            {"classes": ["Polyp"], "several": "keep"},
            ["", "Polyp", "Polyp", "", "Polyp", "Polyp", "", "", ""],
        ),
    ],
)
def test_which_class_a_cell_means(settings, expected):
    cells = [
        "",
        "Polyp",
        "polyp ",
        "Cyst",
        "Cyst, Polyp",
        "Polyp; scar",
        "Paresis, left",
        "",
        "None",
    ]
    table = pd.DataFrame(
        {ASKED: cells, "diagnosis": cells, "label": ["healthy", *["pathological"] * 8]}
    )
    labels, reasons = Classes("diagnosis", **settings).read_labels(table)
    assert labels.tolist() == expected
    assert ((labels == "") == (reasons != "")).all()


@pytest.mark.parametrize("model", ["svm", "logreg", "stack", "dnn", "mlp"])
def test_a_small_class_is_not_ignored(clinic, model):
    """Where the voices say nothing, an unweighted fit would give everyone the large class."""
    table = clinic.assign(kind=np.where(np.random.default_rng(0).random(60) < 0.2, "few", "many"))
    settings = CLASSES | {"feature.n_mfcc": 1, "model.view.moments": 1, "trainer.max_epochs": 30}
    if model == "mlp":
        settings = CLASSES | {"feature.n_mfcc": 1, "model.fit.max_iterations": 5}
    detector = vd.fit(
        table, feature="mfcc", model=model, settings=settings | {"reference_ranges": False}
    )
    assert (
        np.mean([p.details["p_few"] for p in detector.predict(table["path"][:20], check=False)])
        > 0.35
    )
