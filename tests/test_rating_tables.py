"""A target's column: codes for "not rated", several raters, and names that must not be shared."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from helpers import TARGET, scored

from voicedetect.corpora.base import ASKED, Corpus, recordings
from voicedetect.corpora.manifest import Manifest
from voicedetect.corpora.raters import agreement
from voicedetect.corpora.voiced import Voiced
from voicedetect.errors import UserError
from voicedetect.protocol.study import Protocol, Study, design_study, labelled
from voicedetect.protocol.targets.cells import find_codes
from voicedetect.protocol.targets.classes import Classes
from voicedetect.protocol.targets.rating import Rating
from voicedetect.results.folder import SystemResult
from voicedetect.results.subgroups import subgroups
from voicedetect.storage.cache import Cache

CAPE_V, GRADES = [0.5, 3, 9.3, 14.5, 26.7, 43.5, 50, 71, 85], [0, 1, 2, 3]
# The example of Shrout and Fleiss (1979): six targets, each rated by four judges.
JUDGED = pd.DataFrame(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
).stack()


def read_ratings(values, **settings):
    table = pd.DataFrame({"path": [f"{n}.wav" for n in range(len(values))], ASKED: values})
    return Rating("grade", **settings).read_labels(table.astype(str))[0].tolist()


@pytest.mark.parametrize(
    ("ratings", "codes"),
    [
        *((CAPE_V, [code]) for code in (999, -99, -1, -9, 888, 9999, 999.9, 1000)),
        *((GRADES, [code]) for code in (-9, 9, 99, 88, -1, -2, -6, 7)),
        (CAPE_V, [-2, -3]),
        (CAPE_V, [-50]),
        (GRADES, [8, 9]),
        (CAPE_V, [-99, 998, 999]),
        ([1, 2, 3, 4, 5], [9]),
        (list(range(41)), [99]),
        ([-3, -2, 0, 1, 3], [-9]),
    ],
)
def test_a_code_stops_unless_the_scale_includes_it(ratings, codes):
    values = ratings + codes * 5
    assert find_codes(values) == set(codes)
    with pytest.raises(UserError, match=rf"{codes[0]} \(for {len(ratings)}.wav\).*target.scale"):
        read_ratings(values)
    assert read_ratings(values, scale=[-100, 10000]) == values


@pytest.mark.parametrize(
    "ratings",
    [
        [*CAPE_V, 99],
        [0, 2, 5, 12, 85],
        [0, 0, 0, 3],
        [-1, 0, 1],
        [-2, -1, 0, 5],
        list(range(1, 10)),
    ],
)
def test_honest_ratings_pass(ratings):
    assert read_ratings(ratings) == ratings


def test_skewed_ratings_seldom_look_like_codes():
    drawn = np.random.default_rng(0).lognormal(2.5, 0.9, (1000, 30)).round().clip(0, 100)
    assert sum(bool(find_codes(ratings)) for ratings in drawn) <= 2


def test_published_ratings_pass(shared):
    pvqd = pd.read_csv(shared / "pvqd/pvqd.csv").loc[:, "severity":"grade"]
    voiced = Voiced(str(shared / "voiced")).read(Cache()).table[["vhi", "rsi"]]
    for name, column in [*pvqd.items(), *voiced.items()]:
        assert not find_codes(column.dropna()), name


@pytest.mark.parametrize("highest", [20, 40])
def test_a_detector_without_a_stated_scale_takes_high_ratings_but_no_codes(highest):
    trained = {"scale": [1.5, highest], "is_stated": False}
    assert read_ratings([0, 10, 85], **trained) == [0, 10, 85]
    for code in (999, -9, -99):
        with pytest.raises(UserError, match=f"{code} .for 1.wav"):
            read_ratings([10, code], **trained)


def test_agreement_is_that_of_shrout_and_fleiss():
    found = agreement(JUDGED)
    assert (found["icc_case"], found["raters"], found["recordings"]) == (2, 4, 6)
    assert [found["icc_single"], found["icc_mean"]] == pytest.approx([0.29, 0.62], abs=0.005)
    # With other judges for each target, it is their first case.
    found = agreement(pd.Series(JUDGED.to_numpy(), [JUDGED.index.codes[0], np.arange(24)]))
    assert found["icc_case"] == 1
    assert [found["icc_single"], found["icc_mean"]] == pytest.approx([0.17, 0.44], abs=0.005)


def long_table(rater="rater"):
    table = JUDGED.rename_axis(["speaker", rater]).reset_index(name="grade")
    return table.assign(path=table["speaker"].astype(str) + ".wav", visit="first")


def rated(table, **settings):
    return labelled(Manifest(table, **settings).read_for(Cache(), "grade"), Rating("grade"))


@pytest.mark.parametrize("header", ["rater", "Listener ID", "Bewerter"])
def test_a_row_for_each_rater_gives_their_mean_and_agreement(header):
    corpus = rated(long_table(header).assign(sex=["", "f", "", ""] * 6))
    assert corpus.table["label"].tolist() == [6, 3, 6.5, 4, 7.5, 4.75]
    assert set(corpus.table["sex"]) == {"female"}
    corpus.table["digest"] = corpus.table["path"]
    account = design_study(corpus, Rating("grade"), Protocol("all", folds=2)).account()
    assert json.loads(json.dumps(account))["rater_agreement"] == agreement(JUDGED)
    assert not account["left_out"]


def test_a_rater_who_gave_no_rating_has_no_say():
    table = long_table()
    table["grade"] = table["grade"].mask(table.index < 5)
    corpus = rated(table)
    assert corpus.table["label"].tolist()[:2] == [2, 6.5]
    assert corpus.left_out == {"no grade": 1}


def test_repeated_rows_that_may_not_be_raters_stop():
    with pytest.raises(UserError, match="data.columns.rater=who"):
        rated(long_table("who"))
    assert len(rated(long_table("who"), columns={"rater": "who"}).table) == 6
    with pytest.raises(UserError, match="from one rater.*one scale"):
        rated(long_table("scale").assign(rater="A"))


def test_only_the_terminal_names_what_was_left_out(caplog):
    cells = [("a", "polyp"), ("a", "cyst")] * 6 + [("a", "secret class"), ("secret task", "cyst")]
    rows = [
        {"path": n, "speaker": str(n), "digest": n, "task": task, "label": label}
        for n, (task, label) in enumerate(cells)
    ]
    corpus = Corpus("clinic", None, "a + secret task", recordings(rows))
    with caplog.at_level(logging.INFO):
        study = design_study(corpus, Classes("diagnosis"), Protocol("all", folds=2))
    assert "secret class" in caplog.text
    assert "secret task" in caplog.text
    assert sum(study.account()["left_out"].values()) == 2
    evaluated = Study(corpus, study.target, study.table, "all", "", study.left_out)
    assert "secret" not in json.dumps([study.account(), evaluated.account()])


def test_subgroups_name_no_rare_diagnosis():
    diagnoses = ["polyp"] * 4 + ["polyp, secret", ""]
    table = scored([1] * 5 + [0], [0.9] * 6, diagnosis=diagnoses, sex="", age=30, row=range(6))
    groups = subgroups([SystemResult("", "", {}, pd.DataFrame(), table)], TARGET)
    assert groups.loc[groups["by"] == "diagnosis", "group"].tolist() == ["polyp"]
