import csv
import re

import numpy as np
import pandas as pd
import pytest
from helpers import in_chromium, predictions_in, write_manifest
from hypothesis import given
from hypothesis import strategies as st

from voicedetect.cli.main import main
from voicedetect.storage.spreadsheet import as_text, from_text

HOSTILE = ["<b>x</b>", "=1+1", "@SUM(A1)", r"\input{x} 5% $a$"]


@pytest.fixture(scope="module")
def out(voices, tmp_path_factory):
    """Labels that age gives away and the voices do not, under awkward names."""
    folder = tmp_path_factory.mktemp("report")
    ill = voices.index // 4 % 2
    table = voices.assign(
        label=["pathological" if i else "healthy" for i in ill],
        age=25 + 40 * ill + voices.index % 5,
        speaker=[*HOSTILE, *voices["speaker"][4:]],
        diagnosis=[", ".join(HOSTILE) if i else "" for i in ill],
    )
    data = write_manifest(folder / "my.csv", table)
    assert (
        main(
            [
                "train",
                *data,
                "feature=mfcc",
                "model=svm,logreg",
                "folds=2",
                "fold=each",
                f"out={folder}",
            ]
        )
        == 0
    )
    assert main(["report", str(folder)]) == 0
    return folder


def test_a_planted_confound_is_reported(out, run):
    summary = pd.read_csv(out / "summary.csv").set_index("system")
    assert summary["accuracy"]["control:age"] == 1
    assert {"control:sex", "control:duration", "control:level"} < set(summary.index)
    assert "do not beat age alone (100.0%)" in (out / "report.html").read_text(encoding="utf-8")
    inspected = run("inspect", "data=manifest", f"data.path={out / 'my.csv'}", "folds=2")
    assert re.search(r"^age +100.0 .*confound", inspected.out, re.MULTILINE)


def test_users_text_stays_text_in_every_table(out):
    cells = {
        cell
        for file in out.rglob("*.csv")
        if file.name != "my.csv"
        for row in csv.reader(file.read_text(encoding="utf-8").splitlines())
        for cell in row
    }
    assert {"'=1+1", "'@SUM(A1)", "<b>x</b>"} <= cells
    assert not [cell for cell in cells if re.match(r"[=@+]|-\D", cell)]
    (latex,) = (file.read_text(encoding="utf-8") for file in out.glob("tables/subgroups-*.tex"))
    assert r"\textbackslash{}input\{x\} 5\% \$a\$" in latex
    assert r"\textless{}b\textgreater{}x" in latex


@given(st.text("'=+-@ \ta1"))
def test_guarding_a_cell_can_be_undone(cell):
    assert from_text(as_text(cell)) == cell
    assert not as_text(cell).lstrip().startswith(("=", "+", "-", "@"))


def test_the_page_is_self_contained_and_names_nobody(out):
    page = (out / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", page)
    assert not any(secret in page for secret in ("synthetic00", ".wav", str(out)))


@pytest.mark.slow
def test_the_page_in_chromium(out, tmp_path):
    page = (out / "report.html").read_text(encoding="utf-8")
    for heading in ("Ranking", "ROC, DET and calibration", "Operating points", "Methods"):
        assert f"<h3>{heading}</h3>" in page
    assert "<td>&lt;b&gt;x&lt;/b&gt;</td>" in page
    assert in_chromium(out / "report.html", tmp_path) == {"pictures": 3, "bold": 0, "fits": True}


def test_an_empty_folder_has_no_report(run, tmp_path):
    assert "holds no tested fold" in run("report", tmp_path).err


@pytest.mark.slow
def test_the_cautions_stay_short_for_many_systems(train):
    sweep = ["feature=mfcc", "model=svm", "model.classifier.C=range(1,13)"]
    cautions = train(*sweep).out.rpartition("\n\n")[2].splitlines()
    assert "Missing fold 1: 12 of 12 systems." in cautions
    assert len(cautions) <= 10
    assert max(map(len, cautions)) <= 100


def test_people_read_names_and_no_digests(out):
    for file in out.glob("tables/*.tex"):
        assert not re.search(r"mfcc-\w+-[0-9a-f]{8}", file.read_text(encoding="utf-8"))
    assert "mfcc + svm &" in next(out.glob("tables/ranking-*.tex")).read_text(encoding="utf-8")


def test_one_answer_is_noticed_when_each_fold_has_its_own(train, monkeypatch):
    answers = iter([-1, 1])
    monkeypatch.setattr(
        "voicedetect.models.stack.combining_weights",
        lambda s, *_: (next(answers), np.zeros(s.shape[1])),
    )
    result = train("feature=mfcc", "model=stack", "fold=each")
    assert predictions_in(result.folder)["prediction"].nunique() == 2
    assert "One answer for everyone: mfcc + stack" in result.out


@pytest.mark.parametrize("dated", [False, True])
def test_the_methods_speak_of_earliest_visits_only_where_some_were_chosen(
    train, run, voices, tmp_path, dated
):
    table = voices[["path", "speaker", "label"]].copy()
    table.loc[2, "speaker"] = table["speaker"][0]
    if dated:
        table["date"] = [f"2020-01-{day + 1:02}" for day in table.index]
    table.to_csv(file := tmp_path / "my.csv", index=False)
    folder = train("data=manifest", f"data.path={file}", "feature=mfcc", "model=svm").folder
    run("report", folder)
    assert ("earliest visit" in (folder / "report.html").read_text(encoding="utf-8")) == dated


def test_the_summary_says_which_rating_each_row_is_of(train, voices, tmp_path):
    data = write_manifest(tmp_path / "my.csv", voices.assign(strain=voices["severity"] / 2))
    sweep = ["target=rating", "target.column=severity,strain", "feature=mfcc", "model=svm"]
    summary = pd.read_csv(train(*data, *sweep).folder / "summary.csv").query("feature == 'mfcc'")
    errors = summary.set_index("target")["mae"]
    assert errors["severity"] == pytest.approx(2 * errors["strain"])
