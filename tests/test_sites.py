"""A detector that hears the voice, and not the age, the site or the corpus."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    TARGET,
    only_model,
    predictions_in,
    samples_of,
    scored,
    write_audio,
    write_manifest,
)
from scipy import stats
from sklearn import metrics as sk
from test_checks import with_noise

import voicedetect as vd
from voicedetect.corpora.demo import Demo
from voicedetect.errors import UserError
from voicedetect.protocol.weights import LITTLE_OVERLAP, NO_AGES, adjustment, weigh
from voicedetect.results.subgroups import adjusted_figures, weights_by_row
from voicedetect.storage.cache import Cache

QUICK = {"reference_ranges": False}


def aged(count, random, gap=12, voice=0.0):
    """Scores that follow age, and the class itself by `voice` standard deviations."""
    ill = np.arange(count) % 2
    age = random.normal(35 + gap * ill, 10).round()
    scores = stats.norm.cdf(
        (age - 41) / 15 * (not voice)
        + voice * (ill - 0.5)
        + random.normal(0, 1 if voice else 0.1, count)
    )
    return scored(
        ill, scores, age=age, sex=random.choice(["female", "male"], count), row=np.arange(count)
    )


def test_a_system_that_hears_only_age_is_adjusted_to_chance():
    table = aged(800, np.random.default_rng(0))
    weights, _ = weights_by_row(table)
    figures, ill = adjusted_figures(table, weights, TARGET), table["label"] != "healthy"
    assert sk.roc_auc_score(ill, table["score"]) > 0.75
    assert figures["adjusted_auc_low"] < 0.5 < figures["adjusted_auc_high"] < 0.57
    assert figures["adjusted_auc"] == pytest.approx(
        sk.roc_auc_score(ill, table["score"], sample_weight=weights)
    )
    expected = sk.balanced_accuracy_score(
        table["label"], table["prediction"], sample_weight=weights
    )
    assert figures["adjusted_balanced_accuracy"] == pytest.approx(expected)


def test_adjusted_intervals_cover():
    random, covered, truth = np.random.default_rng(0), 0, stats.norm.cdf(1.2 / np.sqrt(2))
    for _ in range(60):
        table = aged(150, random, gap=16, voice=1.2)
        figures = adjusted_figures(table, weights_by_row(table)[0], TARGET)
        covered += figures["adjusted_auc_low"] <= truth <= figures["adjusted_auc_high"]
    assert 53 <= covered <= 60


def test_without_overlap_or_ages_there_is_no_adjustment_and_classes_are_balanced():
    table = aged(300, np.random.default_rng(0), gap=55)[:-1]
    table = table.drop(table.index[1:200:2])
    for own, why in ((table, LITTLE_OVERLAP), (table.assign(age=np.nan), NO_AGES)):
        assert adjustment(own).obstacle == why
        weights = pd.Series(weigh(own, TARGET, "age_sex").weights).groupby(own["label"].to_numpy())
        assert weights.sum().tolist() == pytest.approx([len(own) / 2] * 2)
        assert weights.std().max() < 1e-9


@pytest.fixture(scope="module")
def by_sex(private_folders):
    """Four in five patients are men, and a voice tells nothing else of its label."""
    table = Demo(speakers=240).read(Cache()).table[::2].reset_index(drop=True)
    ill = (table["sex"] == "male") != (table.index // 2 % 5 == 0)
    return table.assign(label=np.where(ill, "pathological", "healthy"))[
        ["path", "speaker", "label", "sex", "age"]
    ]


@pytest.mark.parametrize(
    ("model", "settings"),
    [("stack", {}), ("svm", {}), ("dnn", {}), ("mlp", {"model.fit.max_iterations": 4})],
)
def test_weighting_stops_each_way_of_fitting_from_learning_a_confound(by_sex, model, settings):
    gaps = {}
    for weighting in ("none", "age_sex"):
        own = settings | {"weighting": weighting, "holdout": 0.3, "feature.n_mfcc": 4}
        tested = vd.cross_validate(by_sex, feature="mfcc", model=model, settings=own).predictions
        gaps[weighting] = tested.groupby("sex")["score"].mean().diff().iloc[-1]
    assert gaps["age_sex"] < 0.6 * gaps["none"]


def test_summary_report_and_card_show_adjusted_figures_and_misjudged_groups(
    train, run, by_sex, tmp_path
):
    data = write_manifest(tmp_path / "my.csv", by_sex)
    result = train(
        *data, "feature=mfcc", "model=logreg", "folds=2", "fold=each,all", "reference_ranges=false"
    )
    said = "misjudges most pathological speakers who are female"
    row = pd.read_csv(result.folder / "summary.csv").iloc[0]
    assert row["adjusted_auc_low"] < row["adjusted_auc"] < row["auc"] - 0.1
    assert said in result.out and "Adjusted AUC" in result.out
    run("report", result.folder)
    page = (result.folder / "report.html").read_text()
    assert said in page and "Adjusted AUC" in page
    card = vd.Detector.load(next(result.folder.glob("*/foldall/model.ckpt"))).card[
        "cross_validated"
    ]
    assert card["adjusted_auc"] == pytest.approx(row["adjusted_auc"], abs=1e-4)
    assert len(card["mostly_misjudged"]) == 2

    apart = write_manifest(
        tmp_path / "apart.csv", by_sex.assign(age=20 + 40 * (by_sex["label"] != "healthy"))[:90]
    )
    result = train(*apart, "feature=mfcc", "model=svm", "weighting=age_sex", out="apart")
    assert "cohort all" in result.out and "only balances the classes" in result.err
    assert "barely overlap in age" in result.out and "Adjusted AUC" not in result.out
    assert pd.read_csv(result.folder / "summary.csv")["adjusted_auc"].isna().all()


def test_sites_whose_scores_and_patients_differ_do_not_make_an_adjusted_auc():
    random = np.random.default_rng(0)
    site = np.arange(800) % 2
    ill, scores = random.random(800) < 0.25 + 0.5 * site, 0.5 * (site + random.random(800))
    table = scored(ill, scores, age=random.normal(40, 10, 800), sex="male", site=site.astype(str))
    table["row"] = table.index
    plain, by_site = (
        adjusted_figures(table, weights_by_row(table, by_site)[0], TARGET)
        for by_site in (False, True)
    )
    assert by_site["adjusted_auc_low"] < 0.5 < by_site["adjusted_auc_high"] < plain["adjusted_auc"]


def test_a_fit_that_found_nothing_or_was_not_weighted_says_so_everywhere(
    train, run, voices, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "voicedetect.models.stack.combining_weights", lambda s, *_: (0, np.zeros(s.shape[1]))
    )
    result = train("feature=mfcc", "model=stack", "weighting=age_sex", "fold=each")
    file = next(result.folder.glob("*/fold0/model.ckpt"))
    for said in ("no features helped", "the fit was not weighted"):
        assert f"In 2 fold(s) of mfcc + stack, weighting = age_sex, {said}" in result.out
        assert said in result.err and said in run("predict", file, voices["path"][0]).err
    with pytest.raises(UserError, match="same score"):
        vd.calibrate(vd.Detector.load(file), Demo(speakers=12, seed=3))


def test_weighting_leaves_a_ratings_fit_alone(train):
    rating = [
        "feature=quality",
        "target=rating",
        "target.column=severity",
        "weighting=none,age_sex",
    ]
    assert len(list(train(*rating).folder.glob("*/fold0"))) == 1


def test_each_of_several_corpora_is_left_out_in_turn_at_their_common_bandwidth(
    train, run, voices, tmp_path
):
    other = Demo(speakers=12, seed=1).read(Cache()).table
    paths = [
        write_audio(tmp_path / f"{n}.wav", samples_of(p)[::2], 8000)
        for n, p in enumerate(other["path"])
    ]
    write_manifest(file := tmp_path / "my (1).csv", other.assign(path=paths))
    several = ["data=several", "+data@data.corpora.wide=demo", "data.corpora.wide.speakers=16"]
    several += ["+data@data.corpora.narrow=manifest", f"data.corpora.narrow.path={file}"]
    several += ["data.same_speakers=false"]
    folder = train(*several, "folds=site", "feature=mfcc", "model=svm", "fold=each").folder
    tested = predictions_in(folder)
    assert tested.groupby("fold")["site"].agg(set).tolist() == [{"narrow"}, {"wide"}]
    assert tested["speaker"].nunique() == 28
    aucs = pd.read_csv(folder / "subgroups.csv").set_index("group")["auc"]
    for site, own in tested.groupby("site"):
        assert aucs[site] == pytest.approx(sk.roc_auc_score(own["label"], own["score"]))
    detector = vd.Detector.load(next(folder.glob("*/fold0/model.ckpt")))
    assert detector.preparation.bandwidth_hz == 4000
    # Its speakers are known again under their own IDs, also in another task.
    vowels = Demo(task="a", speakers=20)
    assert len(vd.evaluate(detector, vowels, settings={"same_speakers": True}).predictions) == 4
    results = vd.cross_validate(
        {"wide": Demo(speakers=16), "narrow": file},
        feature="mfcc",
        model="svm",
        settings={"data.same_speakers": False},
    )
    assert results.predictions["score"].tolist() == pytest.approx(tested["score"].tolist())


@pytest.fixture(scope="module")
def elsewhere(private_folders, tmp_path_factory):
    """A noisy room, in which every voice sounds hoarser."""
    folder, table = tmp_path_factory.mktemp("site"), Demo(speakers=70, seed=2).read(Cache()).table
    random = np.random.default_rng(0)
    paths = [
        write_audio(folder / f"{n}.wav", with_noise(samples_of(path), 19, random, slope=0) / 2)
        for n, path in enumerate(table["path"])
    ]
    return table.assign(path=list(map(str, paths)))[["path", "speaker", "label", "severity"]]


def test_a_few_healthy_speakers_calibrate_a_detector_for_their_site(run, elsewhere, tmp_path):
    original, settings = (
        vd.fit(Demo(speakers=60), feature="quality", settings=QUICK),
        {"same_speakers": False},
    )
    original.save(first := tmp_path / "first.ckpt")
    local = write_manifest(tmp_path / "local.csv", elsewhere[:30:2])
    command = ["calibrate", first, *local, "same_speakers=false", f"out={tmp_path / 'new'}"]
    assert run(*command).status == 0
    assert "exists" in run(*command).err
    adapted = vd.Detector.load(tmp_path / "new/model.ckpt")
    (done,) = adapted.card["calibrations"]
    assert (done["speakers"], done["aim"]) == (
        {"healthy": 15, "pathological": 0},
        {"specificity": 0.8},
    )
    before, after = (vd.evaluate(own, elsewhere, settings=settings) for own in (original, adapted))
    assert (len(before.predictions), len(after.predictions)) == (70, 55)
    assert before.summary["specificity"][0] < 0.3 < 0.6 < after.summary["specificity"][0]
    assert after.summary["balanced_accuracy"][0] > 0.7
    assert after.summary["refused"][0] < 8 < 60 < before.summary["refused"][0]
    (done,) = vd.calibrate(
        original, elsewhere.iloc[[1, 3, *range(0, 20, 2)]], settings=settings
    ).card["calibrations"]
    assert done["left_out"] == {"of a class with under 5 speakers": 2}
    with pytest.raises(UserError, match="only be set on pathological"):
        vd.calibrate(original, elsewhere[::2], settings=settings | {"threshold.sensitivity": 0.9})
    with pytest.raises(UserError, match="wrong task"):
        vd.calibrate(original, Demo(task="a", seed=3, speakers=12))


@pytest.mark.slow
def test_a_second_calibration_adds_to_the_first_and_no_earlier_figure_is_shown(
    run, elsewhere, tmp_path
):
    trained, settings = Demo(speakers=60), {"same_speakers": False}
    vd.cross_validate(trained, feature="quality", out=tmp_path)
    original = vd.fit(trained, feature="quality", settings=QUICK, out=tmp_path)
    vd.calibrate(original, elsewhere[:30:2], settings=settings).save(file := tmp_path / "1.ckpt")
    twice = vd.calibrate(file, elsewhere[1:12:2], settings=settings)
    once = vd.calibrate(
        original, elsewhere.iloc[[*range(12), *range(12, 30, 2)]], settings=settings
    )
    assert only_model(twice).rule["threshold"] == pytest.approx(
        only_model(once).rule["threshold"], abs=0.01
    )
    assert twice.card["calibrations"][-1]["speakers"] == {"healthy": 15, "pathological": 6}
    assert twice.card["cross_validated"] is None
    assert twice.card["before_calibration"]["cross_validated"] == original.card["cross_validated"]

    original.save(first := tmp_path / "0.ckpt")
    for checkpoint, has_figures in ((first, True), (file, False)):
        page = checkpoint.with_suffix(".html")
        run("predict", checkpoint, elsewhere["path"][0], "--report", page)
        assert ("sensitivity" in page.read_text(encoding="utf-8")) == has_figures
    file.with_suffix(".private.json").unlink()
    with pytest.raises(UserError, match="would forget those speakers"):
        vd.calibrate(file, elsewhere[1:12:2], settings=settings)


@pytest.mark.parametrize(
    ("target", "column", "metric", "sign"),
    [("rating", "severity", "mae", -1), ("classes", "label", "mean_recall", 1)],
)
def test_ratings_and_classes_are_calibrated_too(elsewhere, target, column, metric, sign):
    trained = QUICK | {"target": target, "target.column": column}
    elsewhere = elsewhere.assign(severity=elsewhere["severity"] + 12)  # the raters are stricter too
    original, settings = (
        vd.fit(Demo(speakers=60), feature="quality", settings=trained),
        {"same_speakers": False},
    )
    adapted = vd.calibrate(original, elsewhere[:24], settings=settings)
    before, after = (
        vd.evaluate(own, elsewhere[24:], settings=settings).summary[metric][0]
        for own in (original, adapted)
    )
    assert sign * after > sign * before + 0.1
    with pytest.raises(UserError, match="each class|a third of its scale"):
        vd.calibrate(
            original, elsewhere.query("severity < 37 and label == 'healthy'"), settings=settings
        )
