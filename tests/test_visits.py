"""The patient, not the file: tasks, visits, thresholds and the page for a clinician."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from helpers import TARGET, in_chromium, only_model, predictions_in, scored, write_manifest

import voicedetect as vd
from voicedetect.backend.influence import feature_influences
from voicedetect.cli.main import main
from voicedetect.corpora.demo import Demo
from voicedetect.corpora.manifest import Manifest
from voicedetect.protocol.targets.rating import Rating
from voicedetect.protocol.visits import decide_visits, fit_task_fusion, places_in_time
from voicedetect.results.tables import operating_points
from voicedetect.storage.cache import Cache

RATING = ["target=rating", "target.column=severity", "feature=quality", "folds=3"]


@pytest.fixture(scope="module")
def both(private_folders):
    """Every sixth speaker lacks the vowel."""
    table = Demo(task=["a", "phrase"], speakers=42).read_for(Cache(), None).table
    table["task"] = table["task"].map({"a": "/a/", "phrase": "Sentence"})
    return table.drop(range(0, 42, 6)).reset_index(drop=True)


@pytest.fixture(scope="module")
def out(both, tmp_path_factory):
    folder = tmp_path_factory.mktemp("visits")
    data = write_manifest(folder / "my.csv", both[both["speaker"] < "synthetic0036"])
    settings = [*RATING, "fold=each,all", "reference_ranges=false"]
    assert main(["train", *data, *settings, f"out={folder}"]) == 0
    return folder


@pytest.fixture(scope="module")
def final(out):
    return next(out.glob("*/foldall/model.ckpt"))


@pytest.fixture
def patients(both, tmp_path):
    """One who gets better, listed out of order, and one with a missing file."""
    by = both.set_index(["speaker", "task"])["path"]
    rows = [
        (by["synthetic0038", "Sentence"], "<b>Ann</b>", "15.06.2024", "sentence"),
        (by["synthetic0037", "/a/"], "<b>Ann</b>", "14.01.2024", "a"),
        (by["synthetic0037", "Sentence"], "<b>Ann</b>", "14.01.2024", "sentence"),
        (by["synthetic0038", "/a/"], "<b>Ann</b>", "15.06.2024", "a"),
        ("gone.wav", "=007", "", "a"),
        (by["synthetic0039", "/a/"], "=007", "", "i"),
    ]
    table = pd.DataFrame(rows, columns=["File", "Patient ID", "Date", "Task"])
    table.to_csv(tmp_path / "patients.csv", sep=";", index=False)
    return tmp_path / "patients.csv"


def noisy_tasks(count, random):
    truth = random.uniform(0, 100, count)
    tables = [
        pd.DataFrame(
            {"speaker": np.arange(count).astype(str), "label": truth, "task": task}
        ).assign(score=truth + random.normal(0, spread, count))
        for task, spread in (("good", 5), ("poor", 20))
    ]
    return pd.concat(tables, ignore_index=True).assign(
        path="", date="", visit="", prediction=0.0, low=0.0, high=0.0
    )


def test_weights_favour_the_better_task_and_intervals_follow_the_tasks_at_hand():
    random, target = np.random.default_rng(0), Rating()
    task_fusion, new = (
        fit_task_fusion(noisy_tasks(400, random), target, {}),
        noisy_tasks(3000, random),
    )
    assert task_fusion["weights"]["good"] == pytest.approx(
        400 / 425, abs=0.04
    )  # by inverse variance
    joined = target.measure(decide_visits(new, target, task_fusion))
    assert joined["mae"] < (new["score"] - new["label"])[:3000].abs().mean()
    assert joined["mae"] < 0.6 * target.measure(decide_visits(new, target, {}))["mae"]
    only_poor = decide_visits(pd.concat([new[3000:]] * 2), target, task_fusion)
    assert [joined["coverage"], target.measure(only_poor)["coverage"]] == pytest.approx(
        [0.9] * 2, abs=0.04
    )


def test_visits_are_told_apart_by_date_name_or_label():
    table = scored([1, 1, 1, 1, 0, 1], [0.9, 0.2, 0.4, 0.4, 0.1, 0.8], speaker=list("aaaabb"))
    table = table.assign(path="", task="", date=["2020", "2020", "2021", "2021", "", ""])
    visits = decide_visits(table.assign(visit=["", "", "am", "pm", "", ""]), TARGET, {})
    assert visits["recordings"].tolist() == [2, 1, 1, 1, 1]
    assert visits.loc[0, ["score", "prediction"]].tolist() == [pytest.approx(0.55), "pathological"]


def test_each_visit_gets_one_decision_in_its_file_and_the_summary(out, run):
    recordings, visits = predictions_in(out), predictions_in(out, "*/fold*/visits.csv")
    assert list(visits) == [*recordings.columns.drop("path"), "recordings"]
    assert (len(visits), visits["speaker"].nunique(), (visits["recordings"] == 1).sum()) == (
        36,
        36,
        6,
    )
    weights = vd.Detector.load(next(out.glob("*/fold0/model.ckpt"))).card["task_weights"]
    own = recordings.query("fold == 0").assign(weight=lambda table: table["task"].map(weights))
    expected = own.groupby("speaker").apply(
        lambda rows: np.average(rows["score"], weights=rows["weight"])
    )
    np.testing.assert_allclose(
        visits.query("fold == 0").set_index("speaker")["prediction"][expected.index], expected
    )
    by_fold = visits.groupby("fold").apply(lambda rows: rows["label"].corr(rows["prediction"]))
    summary = pd.read_csv(out / "summary.csv")
    assert summary["visit_pearson"][0] == pytest.approx(by_fold.mean())
    assert summary["visit_pearson_low"].notna().all()
    assert run("report", out).status == 0
    assert "One decision for each visit" in (out / "report.html").read_text()


def test_a_task_is_selected_in_any_spelling(both, tmp_path, train):
    write_manifest(file := tmp_path / "my.csv", both)
    assert set(Manifest(str(file), task="A").read(Cache()).table["task"]) == {"/a/"}
    assert Manifest(str(file), task=["sentence", "a"]).read(Cache()).task == "/a/ + Sentence"
    failed = train("data=manifest", f"data.path={file}", "data.task=phrase", status=2)
    assert "no task phrase. Set data.task to one of /a/, Sentence" in failed.err


def test_a_rating_does_not_spread_to_another_visit(voices, tmp_path):
    rows = [
        ("", "2020-01-01", 40),
        (0, "2020-01-01", ""),
        (1, "2020-01-01", ""),
        (2, "2021-01-01", ""),
    ]
    table = pd.DataFrame(rows, columns=["path", "date", "vhi"]).assign(speaker="a")
    table["path"] = table["path"].map(voices["path"])
    table.to_csv(tmp_path / "my.csv", index=False)
    assert Manifest(str(tmp_path / "my.csv")).read_for(Cache(), "VHI").table["asked"].tolist() == [
        "40",
        "40",
        "",
    ]


def test_predict_takes_a_manifest_and_carries_it_along(run, final, patients, tmp_path):
    result = run("predict", final, patients, "--visits", tmp_path / "visits.csv", "--unchecked")
    rows = pd.read_csv(io.StringIO(result.out))
    assert list(rows)[4:] == ["code", "low", "high", "speaker", "date", "task"]
    assert rows["date"][:2].tolist() == ["2024-06-15", "2024-01-14"]
    assert (result.status, rows["status"][4], rows["status"][5][:10]) == (
        1,
        "missing",
        "wrong task",
    )
    assert rows["speaker"][5] == "'=007"
    visits = pd.read_csv(tmp_path / "visits.csv")
    assert visits["recordings"].tolist() == [2, 2, 0]
    assert rows["score"][[0, 3]].min() <= visits["prediction"][0] <= rows["score"][[0, 3]].max()
    # Without a manifest, the sound says which model it is for.
    alone = vd.Detector.load(final).predict(rows["path"][:4], check=False)
    assert [p.model for p in alone] == ["Sentence", "/a/", "Sentence", "/a/"]
    assert [p.score for p in alone] == pytest.approx(rows["score"][:4].tolist(), abs=1e-5)


def test_evaluate_joins_tasks_too(final, both):
    results = vd.evaluate(final, both.drop(columns=["visit", "date"]))
    assert (len(results.visits), len(results.predictions)) == (6, 11)


@pytest.mark.slow
def test_the_page_for_a_clinician(run, out, final, patients, tmp_path):
    pytest.importorskip("parselmouth")
    run("train", "data=manifest", f"data.path={out / 'my.csv'}", *RATING, "fold=all", f"out={out}")
    page, plots = tmp_path / "page.html", tmp_path / "plots"
    plots.mkdir()
    (mine := plots / "0001-synthetic0038-ueoiei.png").write_text("mine")
    run("predict", final, patients, "--report", page, "--plot", plots, "--unchecked")
    assert (mine.read_text(), len(list(plots.glob("*.png")))) == ("mine", 5)
    text = page.read_text(encoding="utf-8")
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", text)
    assert str(tmp_path) not in text
    for said in ("severity fell by", "90% interval", "No score for gone.wav: missing", "grey bar"):
        assert said in text
    assert text.index("<td>2024-01-14") < text.index("<td>2024-06-15", text.index("<section"))
    assert "would be replaced" in run("predict", final, patients, "--report", patients).err
    assert in_chromium(page, tmp_path) == {"pictures": 8, "bold": 0, "fits": True}


def test_a_page_without_praat_or_a_manifest(run, checkpoint, voices, tmp_path, monkeypatch):
    monkeypatch.setattr("voicedetect.cli.predict.find_spec", lambda name: None)
    run("predict", checkpoint, *voices["path"][20:22], "--report", tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert (text.count("<section"), "praat extra" in text) == (2, True)


def test_influences_of_a_linear_model_sum_to_its_score(final, both):
    ((_, analysis),) = vd.Detector.load(final).explain(both["path"][0], check=False)
    model = analysis.model
    average = model.target.example_scores(
        model.network.classifier.bias[None].numpy(force=True)
    ).item()
    influences = feature_influences(analysis)
    assert "cepstral peak" in influences
    assert sum(influences.values()) == pytest.approx(
        model.target.example_scores(analysis.outputs).item() - average
    )


@pytest.mark.parametrize(("rate", "aim"), [("sensitivity", 0.9), ("specificity", 0.8)])
def test_a_threshold_reaches_its_aim_on_new_speakers(rate, aim):
    def drawn(count):
        ill = np.arange(count) % 2
        return scored(ill, 1 / (1 + np.exp(-random.normal(ill - 0.5))))

    random, reached = np.random.default_rng(0), []
    for _ in range(100):
        rule, new = TARGET.fit_rule(drawn(80), {rate: aim}), drawn(200)
        new = new.assign(**TARGET.answers(new[["score"]].to_numpy(), rule))
        reached.append(TARGET.measure_resamples(new, np.ones((1, 200)))[rate])
    assert np.mean(reached) == pytest.approx(aim, abs=0.015)


def test_the_card_states_the_threshold_and_what_it_reached(train, run):
    aimed = ["feature=mfcc", "model=svm", "data.speakers=48", "threshold.sensitivity=0.9"]
    folder = train(*aimed, "fold=each,all", "reference_ranges=false").folder
    detector = vd.Detector.load(next(folder.glob("*/foldall/model.ckpt")))
    point, tested = detector.card["operating_point"], predictions_in(folder)
    assert (point["aim"], point["threshold"]) == (
        {"sensitivity": 0.9},
        only_model(detector).rule["threshold"],
    )
    found = tested.query("label == 'pathological'")["prediction"].eq("pathological").mean()
    assert point["on_test_speakers"]["sensitivity"] == pytest.approx(found)
    own = vd.Detector.load(next(folder.glob("*/fold0/model.ckpt"))).card["operating_point"]
    first = tested.query("fold == 0")
    assert own["threshold"] != 0.5
    assert ((first["score"] > own["threshold"]) == (first["prediction"] == "pathological")).all()
    assert "target=pathology" in train(*aimed, *RATING[:2], status=2).err
    assert "either" in train(*aimed, "threshold.specificity=0.9", status=2).err
    too_high = train(*aimed[:3], "threshold.sensitivity=0.95", status=2)
    assert "needs 19 pathological speakers to train on, and fold 0 has 12" in too_high.err


def test_predictive_values_follow_bayes():
    table = scored([0] * 10 + [1] * 10, np.r_[np.arange(10), np.arange(8, 18)] / 17)
    points = operating_points(table, TARGET, 0.2).set_index("point")
    point = points.loc["Sensitivity of 90%"]
    assert point.tolist() == pytest.approx([9 / 17, 0.9, 0.9, 0.18 / 0.26, 0.72 / 0.74])
    assert points.loc["Specificity of 95%", ["sensitivity", "specificity"]].tolist() == [0.8, 1]


@pytest.mark.parametrize(
    ("column", "cells", "said"),
    [
        ("Date of visit", ["2024-06-15", "2024-01-14"], "severity fell by"),
        ("Visit", ["Post-op", "pre"], "severity fell by"),
        ("Visit", ["post", "3 months"], "no place in the course: post; 3 months"),
        ("Date", ["2024-06-15", ""], "no place in the course: Undated"),
        ("Seen", ["15.06.2024", "14.01.2024"], "data.columns.date=Seen"),
        ("Stage", ["after", "before"], "data.columns.visit=Stage"),
    ],
)
def test_visits_are_never_averaged_or_ordered_by_guess(run, final, patients, column, cells, said):
    table = pd.read_csv(patients, sep=";").iloc[[0, 2], :2].assign(**{column: cells})
    table.to_csv(patients, index=False)
    result = run(
        "predict", final, patients, "--report", page := patients.with_name("p.html"), "--unchecked"
    )
    text = result.err if result.status else page.read_text(encoding="utf-8")
    assert said in text
    assert "rose by" not in text


@pytest.mark.parametrize(
    ("dates", "names", "places"),
    [
        (["", ""], ["12.01.2026", "03.05.2026"], [None, None]),
        (["", ""], ["120126", "030526"], [None, None]),
        (["", ""], ["1.5", "3"], [None, None]),
        (["", ""], ["V1", "baseline"], [None, None]),
        (["", "", ""], ["1", "2", "follow-up"], [None] * 3),
        (["", ""], ["3", "-7"], [1, 0]),
        (["", ""], ["V-10", "V-2"], [1, 0]),
        (["", "", ""], ["3 months", "Baseline", "week 6"], [2, 0, 1]),
        (["", ""], ["2026-05-03", "2026-01-12"], [1, 0]),
        (["2026-05-03", "2026-01-12", ""], ["1", "2", "3"], [1, 0, None]),
        (["2026-01-12"] * 2, ["post-op", "Pre"], [1, 0]),
        (["2026-01-12"] * 2, ["left", "right"], [None, None]),
    ],
)
def test_visits_get_their_true_order_or_none(dates, names, places):
    assert places_in_time(dates, names) == places


def test_a_course_states_the_change_since_the_last_visit_and_no_latest_is_guessed(
    run, final, both, tmp_path
):
    sentences = both.query("task == 'Sentence'").sort_values("severity")["path"].tolist()
    table = pd.DataFrame(
        {
            "path": [sentences[at] for at in (-1, 0, -2, -3, 1)],
            "speaker": list("aaabb"),
            "visit": ["1", "2", "3", "12.01.", "03.05."],
        }
    )
    table.to_csv(file := tmp_path / "my.csv", index=False)
    run("predict", final, file, "--report", page := tmp_path / "page.html", "--unchecked")
    text = page.read_text(encoding="utf-8")
    assert int(re.search(r"From 2 to 3, severity rose by (\d+)", text)[1]) > 30
    assert "From 1 to 3, severity" in text
    assert "<td>2</td><td>Order unknown</td><td></td>" in text
    assert re.search(r"90% interval \d+ or more", text)


def test_a_rare_task_is_left_out_and_a_seldom_joined_one_has_no_say(run, both, tmp_path):
    table = both.copy()
    table.loc[:4, "task"] = "i"
    printed = run("inspect", *write_manifest(tmp_path / "my.csv", table), *RATING[:2]).out
    assert "5 (of a task with too few speakers for a model of its own)" in printed
    scores = noisy_tasks(100, np.random.default_rng(0))
    lucky = scores[:4].assign(task="lucky", score=scores["label"][:4])
    assert fit_task_fusion(pd.concat([scores, lucky]), Rating(), {})["weights"]["lucky"] < 0.02


def test_evaluate_refuses_a_code_for_no_rating(final, both):
    with pytest.raises(vd.errors.UserError, match="apart from the detector.*: 999"):
        vd.evaluate(final, both.assign(severity=999)[["path", "speaker", "severity"]])


@pytest.mark.parametrize("names", [["post-op", "pre-therapy"], ["T2", "V1"]])
def test_names_that_count_from_different_events_give_no_order(names):
    assert places_in_time(["", ""], names) == [None, None]


def test_one_tasks_detector_still_knows_its_training_speakers(final, both):
    single = vd.Detector.load(final).by_task()["/a/"]
    assert single.card["trained_on"] and not single.card["cross_validated"]
    tested = vd.evaluate(single, both[both["task"] == "/a/"].drop(columns=["visit", "date"]))
    assert tested.predictions["speaker"].min() == "synthetic0037"
