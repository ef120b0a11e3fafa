"""Manifests as people really have them."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from voicedetect.cli.overrides import for_hydra
from voicedetect.corpora.manifest import Manifest
from voicedetect.errors import UserError
from voicedetect.experiment import compose
from voicedetect.storage.cache import Cache

CLEAN = "path,speaker,label,sex,age\na.wav,1,healthy,female,30\nb.wav,2,pathological,male,4.5\n"


def plus(header, first, second, table=CLEAN):
    pairs = zip(table.splitlines(), [header, first, second], strict=True)
    return "".join(f"{line},{more}\n" for line, more in pairs)


@pytest.fixture
def read(tmp_path):
    def read(content, name="my.csv", **settings):
        if content:
            (tmp_path / name).write_text(content, encoding="utf-8")
        return Manifest(str(tmp_path / name), **settings).read(Cache())

    return read


def labelled(healthy, pathological):
    table = CLEAN.replace("healthy", healthy).replace("pathological", pathological)
    return table, {"healthy": [healthy], "pathological": [pathological]}


SPANISH = CLEAN.replace("female", "M").replace("male", "H")
RATERS = plus("Label (rater 2)", "pathological", "pathological")
SAME = {
    "signs": labelled("PD-", "PD+"),
    "comparisons": labelled("<1", ">1"),
    "other comparisons": labelled("<1", "≥1"),
    "points": labelled("G1.5", "G15"),
    "spanish sexes": (SPANISH, {"male": ["H"], "female": ["M"]}),
    "polish sexes": (CLEAN.replace("female", "K").replace("male", "M"), {"female": ["K"]}),
    "near misses": (CLEAN.replace("sex,age", "Sex at birth,age_yrs"), {}),
    "camel case": (CLEAN.replace("sex,age", "PatientGender,AgeAtVisit"), {}),
    "french": (CLEAN.replace("sex,age", "Sexe,Âge (ans)").replace("female", "féminin"), {}),
    "months": (CLEAN.replace("age", "Age (months)").replace("30", "360").replace("4.5", "54"), {}),
    "monate": (CLEAN.replace("age", "alter_monate").replace("30", "360").replace("4.5", "54"), {}),
    "full-width digits": (CLEAN.replace("4.5", "４．５"), {}),
    "units in cells": (CLEAN.replace("30", "30 years").replace("4.5", "54 mo"), {}),
    "mapped": (CLEAN.replace("sex,age", "Q6,7"), {"columns": {"sex": "q6", "age": 7}}),
    "a chosen rater": (RATERS, {"columns": {"label": "label"}}),
    "an ignored split": (plus("split", "A", "B"), {"columns": {"split": False}}),
    "namesakes": (plus("set,start,channel", "x,2020-01-01,phone", "y,2020-01-02,studio"), {}),
    "an illness's onset": (plus("onset,duration", "3,1", "2,1"), {}),
    "participant rows": (
        "file,record_id,label,sex,age,redcap_repeat_instance\n,1,healthy,female,30,\n"
        "a.wav,1,,,,1\nb.wav,2,,,,1\n,2,pathological,male,4.5,\n,3,healthy,male,50,\n",
        {},
    ),
}  # fmt: skip


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_result(read, form):
    content, settings = SAME[form]
    pd.testing.assert_frame_equal(read(content, **settings).table, read(CLEAN).table)


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (SPANISH, {"male": ["H"]}, "'M' cannot be assumed.*data.female=M"),
        (SPANISH.replace("H", "hombre").replace("sex", "sexo"), {}, "'M' cannot be assumed"),
        (CLEAN, {"healthy": ["x"], "pathological": ["X"]}, "both name 'x'"),
        (RATERS, {}, r"'label', 'Label \(rater 2\)'.*data.columns.label=label"),
        (plus("label_2", "healthy", "healthy"), {}, "'label', 'label_2'"),
        (CLEAN.replace("label", "Status"), {}, "data.columns.label=Status"),
        (CLEAN.replace("speaker", "record_id"), {}, "data.columns.speaker=record_id"),
        (CLEAN, {"columns": {"age": "years"}}, "no column named 'years'"),
        (CLEAN, {"columns": {"weight": "age"}}, "no data.columns.weight"),
        (CLEAN.replace("age", "Age (m)"), {}, "unit of 'Age .m.' is unclear"),
        (plus("split", "train", "test").replace(",2,", ",1,"), {}, "training and test.*: 1\\."),
        (plus("split", "0", "1"), {}, "unknown split.*data.columns.split=false"),
        (plus("split", "train", "val"), {}, "no test rows"),
        (plus("split,fold", "train,0", "test,1"), {}, "both folds and a split"),
        (plus("start,end", "2,1", "0,1"), {}, "row 2: the end, 1 s, is not after"),
        (plus("start_sample,end_sample", "0,9", "0,9"), {}, "not in a unit of time"),
        (plus("offset", "1", "2"), {}, "starts or ends"),
        (plus("channel", "0", "1"), {}, "row 2: channel '0'"),
        (CLEAN + ",1,pathological,,\nc.wav,1,,,\n", {}, "row 5: no label.*several"),
        (CLEAN.replace("a.wav", ""), {}, "row 2: no path"),
    ],
)
def test_a_doubt_stops_with_the_way_out(read, content, settings, message):
    with pytest.raises(UserError, match=message):
        read(content, **settings)


@pytest.mark.parametrize(
    ("cells", "folds"),
    [(("split", "Test", "dev"), [0, -1]), (("subset", "training", "eval"), [-1, 0])],
)
def test_a_split_becomes_folds(read, cells, folds):
    assert read(plus(*cells)).table["fold"].tolist() == folds


@pytest.mark.parametrize(
    ("header", "cells", "fragment"),
    [
        ("start,end", "0.2,1.0", "#t=0.2,1"),
        ("Start (ms),end_ms", "200,1000", "#t=0.2,1"),
        ("Start time,End time", "1:02.5,1:00:00", "#t=62.5,3600"),
        ("offset,duration", '"0,2",0.8', "#t=0.2,1"),
        ("onset,offset,channel", "0,10,right", "#t=0,10&channel=2"),
        ("start,channel", "3,1", "#t=3&channel=1"),
    ],
)
def test_stretches_and_channels_travel_in_the_path(read, header, cells, fragment):
    paths = read(plus(header, cells, "")).table["path"]
    assert [Path(path).name for path in paths] == [f"a.wav{fragment}", "b.wav"]


def test_sites(read):
    assert read(plus("Centre", "St Mary", "st mary")).table["site"].tolist() == 2 * ["St Mary"]


def test_survey_answers_are_unknown_and_listed(read):
    corpus = read(CLEAN + "c.wav,3,healthy,Prefer not to answer,90 and above\nd.wav,4,h,f,>89\n")
    assert corpus.table["sex"].tolist() == ["female", "male", "", "female"]
    assert corpus.table["age"].isna().tolist() == [False, False, True, True]
    assert corpus.notes[1:] == [
        "The sex counts as unknown in 1 row(s): 'Prefer not to answer'.",
        "The age counts as unknown in 2 row(s): '90 and above', '>89'.",
    ]


def test_notes_name_what_was_used_and_ignored(read, tmp_path):
    corpus = read(CLEAN.replace("sex,age", "Gender,Age of onset"))
    assert corpus.table["age"].isna().all()
    assert corpus.notes == [
        f"Read {tmp_path / 'my.csv'}, with the columns path, speaker, label, sex from 'Gender'.",
        """If 'Age of onset' is the age, set data.columns.age="Age of onset".""",
    ]
    assert corpus.ignored == ["Age of onset"]


def test_facts_on_a_speakers_first_recording_serve_the_others(read):
    table = read(plus("date", "2020-01-01", "") + "c.wav,1,,,,\n").table
    assert table.loc[1, ["label", "sex", "age", "date"]].tolist() == ["healthy", "female", 30, ""]


def test_no_tab_is_dropped_silently(read, tmp_path):
    book = openpyxl.Workbook()
    for tab, text in {"A": CLEAN, "B": CLEAN.replace("path,", "Take,"), "Key": "h,healthy"}.items():
        sheet = book.create_sheet(tab)
        for line in text.splitlines():
            sheet.append(line.split(","))
    book.save(tmp_path / "my.xlsx")
    with pytest.raises(UserError, match="several tabs: 'A', 'B'\\..*data.tab"):
        read(None, "my.xlsx")
    corpus = read(None, "my.xlsx", tab="b", columns={"path": "Take"})
    assert len(corpus.table) == 2
    assert "Ignored tabs: 'A', 'Key'." in corpus.notes


@pytest.mark.parametrize("root", ["/Volumes/Data/study/", "/content/drive/", "C:\\study\\"])
def test_another_computers_paths_find_only_their_own_files(read, tmp_path, root):
    (tmp_path / "x").mkdir()
    for name in ("x/a.wav", "b.wav"):
        (tmp_path / name).touch()

    def paths(first, second):
        content = CLEAN.replace("a.wav", root + first).replace("b.wav", root + second)
        return [Path(path) for path in read(content).table["path"]]

    assert paths("x/a.wav", "b.wav#t=1") == [tmp_path / "x/a.wav", tmp_path / "b.wav#t=1"]
    assert not paths("x/a.wav", "y/b.wav")[1].exists()
    with pytest.raises(UserError, match="would both be"):
        paths("y/b.wav", "z/b.wav")


def test_class_folders_count_what_they_leave_out(tmp_path):
    for name in ("healthy/a.qta", "healthy/b.xyz", "pathological/c.wav", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    corpus = Manifest(str(tmp_path), one_recording_per_speaker=True).read(Cache())
    assert (len(corpus.table), corpus.left_out) == (2, {"not audio, by name": 1})
    assert corpus.notes == ["Passed over as not audio, by name: notes.txt, b.xyz (2 in all)."]


def test_the_command_line_takes_names_as_typed():
    typed = ["data.columns.age=Âge (mois, ${x})", "data.columns.split=false", "data.tab=2020"]
    overrides = for_hydra(["data=manifest", "data.healthy=PD-,<1", *typed])
    data = compose.compose_config("inspect", overrides).data
    assert (data.columns.age, data.columns.split, data.tab) == ("Âge (mois, ${x})", False, "2020")
    assert data.healthy == ["PD-", "<1"]
