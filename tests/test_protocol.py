import hashlib

import numpy as np
import pandas as pd
import pytest
from helpers import TARGET
from hypothesis import given
from hypothesis import strategies as st

from voicedetect.corpora.base import Corpus, recordings
from voicedetect.errors import UserError
from voicedetect.protocol.folds import split_fold
from voicedetect.protocol.overlap import audio_digests, find_overlap, speaker_digests
from voicedetect.protocol.study import Protocol, select_cohort
from voicedetect.protocol.study import design_study as design


def design_study(table, protocol):
    return design(Corpus("clinic", None, "", table), TARGET, protocol)


seeds = st.integers(0, 10_000)


def clinic(seed, speakers=90):
    """Unequal classes, repeat visits, two recordings a visit, and some who change class."""
    random, rows = np.random.default_rng(seed), []
    for speaker in range(speakers):
        ill, sex, age = speaker % 3 > 0, random.choice(["female", "male"]), random.integers(20, 35)
        for visit in range(random.integers(1, 4)):
            label = "pathological" if ill != (visit and speaker % 11 == 0) else "healthy"
            for take in "ai":
                name = f"{speaker}-{visit}{take}"
                row = {"path": name, "digest": name, "speaker": str(speaker), "label": label}
                rows.append(row | {"sex": sex, "age": age, "date": f"200{visit}-01-01"})
    return recordings(rows)


@given(seeds, st.sampled_from(["balanced", "balanced_sex", "matched", "all"]), st.integers(2, 6))
def test_no_speaker_crosses_folds_and_each_is_tested_once(seed, cohort, folds):
    study = design_study(clinic(seed), Protocol(cohort, folds=folds, split_seed=seed))
    tested = []
    for fold in range(folds):
        split = split_fold(study.table, fold, 0.1, seed)
        sides = [set(side["speaker"]) for side in (split.train, split.validation, split.test)]
        assert sum(map(len, sides)) == len(set.union(*sides)) == study.table["speaker"].nunique()
        assert all(
            set(side["label"]) == {"healthy", "pathological"} for side in vars(split).values()
        )
        tested += list(split.test["path"])
    assert sorted(tested) == sorted(study.table["path"])


@given(seeds)
def test_folds_are_stratified(seed):
    speakers = design_study(clinic(seed), Protocol(split_seed=seed)).table.drop_duplicates(
        "speaker"
    )
    for by in (["label"], ["label", "sex"]):
        counts = speakers.groupby([*by, "fold"]).size().unstack(fill_value=0)
        assert (counts.max(axis=1) - counts.min(axis=1)).max() <= 1


@given(
    seeds,
    st.sampled_from([("balanced", []), ("balanced_sex", ["sex"]), ("matched", ["sex", "band"])]),
)
def test_cohorts_are_balanced_first_visits_and_account_for_everyone(seed, choice):
    table, (cohort, strata) = clinic(seed), choice
    chosen, left_out = select_cohort(table, TARGET, cohort, seed)
    assert len(chosen) + left_out.total() == len(table)
    assert set(chosen["date"]) == {"2000-01-01"}
    assert (chosen.groupby("speaker").size() == 2).all()
    assert (table.groupby("speaker")["label"].nunique()[chosen["speaker"]] == 1).all()
    signs = chosen.assign(
        band=chosen["age"] // 5, one=1, sign=(chosen["label"] == "healthy") * 2 - 1
    )
    assert (signs.groupby(["one", *strata])["sign"].sum() == 0).all()


@given(seeds, st.integers(2, 6))
def test_a_matched_cohort_is_matched_within_each_fold(seed, folds):
    table = design_study(clinic(seed), Protocol("matched", folds=folds, split_seed=seed)).table
    signs = table.assign(band=table["age"] // 5, sign=(table["label"] == "healthy") * 2 - 1)
    assert (signs.groupby(["fold", "sex", "band"])["sign"].sum() == 0).all()


def test_the_seed_decides_the_split_and_row_order_does_not():
    def folds(table, seed):
        study = design_study(table, Protocol(split_seed=seed))
        return dict(zip(study.table["path"], study.table["fold"], strict=True))

    table = clinic(0)
    assert folds(table, 0) == folds(table.sample(frac=1, random_state=1), 0) != folds(table, 1)


def test_holdout_takes_its_share_of_each_class():
    study = design_study(clinic(0, 330), Protocol(holdout=0.3, speakers_per_class=100))
    tested = split_fold(study.table, 0, 0, 0).test.groupby("label")["speaker"].nunique()
    assert (study.folds, tested.tolist()) == ([0], [30, 30])


def corpus(*pairs):
    table = pd.DataFrame(pairs, columns=["speaker", "digest"])
    return table.assign(
        fingerprint=[hashlib.sha256(d.encode()).hexdigest() for d in table["digest"]],
        landmarks=[[[], ""]] * len(table),
    )


def trained_on(identity):
    table = corpus(("7", "x"), ("8", "y"))
    return (audio := audio_digests(table, identity)), speaker_digests(table, audio["salt"])


@pytest.mark.parametrize(
    ("identities", "table", "same", "known"),
    [
        (("svd", "svd"), corpus(("7", "new"), ("9", "z")), None, [True, False]),
        (("svd", "voiced"), corpus(("7", "new"), ("9", "z")), None, [False, False]),
        ((None, None), corpus(("a", "x"), ("a", "new"), ("b", "z")), None, [True, True, False]),
        ((None, None), corpus(("007", "x"), ("8", "new"), ("9", "z")), None, [True, True, False]),
        ((None, None), corpus(("7", "new"), ("9", "z")), True, [True, False]),
        ((None, None), corpus(("7", "new"), ("9", "y")), False, [False, True]),
    ],
)
def test_training_speakers_are_recognised(identities, table, same, known):
    assert (
        find_overlap(*trained_on(identities[0]), table, identities[1], same).known.tolist() == known
    )


@pytest.mark.parametrize("identity", [None, "svd"])
def test_shared_ids_without_shared_audio_need_a_decision(identity):
    with pytest.raises(UserError, match="same_speakers=true"):
        find_overlap(*trained_on(identity), corpus(("7", "new")), None, None)
