"""What the commands print fits a terminal of 100 columns."""

import pandas as pd
from helpers import write_manifest

from voicedetect.results.terminal import table_text

QUICK = ["feature=quality", "model=logreg", "reference_ranges=false"]


def widest(text):
    return max(map(len, text.splitlines()))


def test_a_wide_table_wraps_long_names_and_names_the_file_with_the_other_columns():
    name = "wsn + mlp, " + ", ".join(f"setting {at} = {at}" for at in range(9))
    figures = {f"Metric{at}": ["82.1±3.0 [81.25]"] for at in range(9)}
    table = pd.DataFrame({"System": [name], **figures})
    text = table_text(table, list(figures), "all.csv")
    assert widest(text) <= 100
    assert set(name.split()) <= set(text.split())
    assert "Metric0" in text and "82.1±3.0 [81.25]" in text and "Metric8" not in text
    assert text.endswith("The other columns are in all.csv.")
    stacked = table_text(table, list(figures), "all.csv", narrowest=11)  # as in a paper's table
    assert widest(stacked) <= 100
    assert stacked.count("82.1±3.0") == stacked.count("[81.25]") > text.count("[81.25]")
    assert "all.csv" not in table_text(table[["System", "Metric0"]], ["Metric0"], "all.csv")


def test_train_evaluate_and_inspect_fit(train, run, voices, tmp_path):
    trained = train(*QUICK)
    assert widest(trained.out) <= 100
    assert "The other columns are in summary.csv." in trained.out
    data = write_manifest(tmp_path / "new.csv", voices[16:][["path", "speaker", "label"]])
    file = next(trained.folder.glob("*/fold0/model.ckpt"))
    evaluated = run(
        "evaluate", f"checkpoint={file}", *data, "same_speakers=false", f"out={tmp_path / 'new'}"
    )
    assert widest(evaluated.out.partition("Predictions: ")[0]) <= 100  # a path stays whole
    inspected = run("inspect", "data.speakers=16", "target=rating", "target.column=severity")
    assert "Rating" in inspected.out and widest(inspected.out) <= 100


def test_several_ratings_share_one_heading_and_one_ranking(train, voices, tmp_path):
    rated = voices[["path", "speaker", "severity"]].assign(depth=voices["age"])
    data = write_manifest(tmp_path / "rated.csv", rated)
    out = train(*data, *QUICK, "target=rating", "target.column=[severity,depth]").out
    assert widest(out) <= 100
    for once in ("target severity, depth", "Mean±SD", "Pearson r", "There is no control"):
        assert out.count(once) == 1
    assert "\nseverity  quality + logreg" in out and "\ndepth     quality + logreg" in out
