import pandas as pd
import pytest
import yaml
from helpers import predictions_in, write_manifest
from sklearn.metrics import accuracy_score

from voicedetect.experiment.compose import shipped

QUICK = ["data.speakers=8", "fold=0", "trainer.max_epochs=1"]


def accuracies(folder, pattern="*"):
    """In percent, worked out anew from the predictions of each system that matches."""
    tested = [
        predictions_in(system, "fold0/predictions.csv") for system in folder.glob(f"{pattern}/")
    ]
    return sorted(round(100 * accuracy_score(t["label"], t["prediction"]), 1) for t in tested)


def ours(*cells):
    """Each cell has our figure, and then the published one in brackets."""
    return sorted(float(cell.split()[0]) for cell in cells)


def test_every_experiment_is_tested_here():
    assert set(shipped("experiment")) == {
        "best",
        "spectral_table1",
        "wsn_table1",
        "wsn_table2",
        "wsn_table3",
    }


def test_experiments_keep_their_sweeps_when_combined(run):
    configs = yaml.safe_load_all(
        run("train", "-m", "experiment=wsn_table1,wsn_table3", "--cfg").out
    )
    assert [config["feature"].get("T_ms") for config in configs] == [
        *range(50, 351, 50),
        250,
        None,
    ]


def test_table1(train):
    result = train("experiment=wsn_table1", *QUICK, "data.task=a")
    (row,) = pd.read_csv(result.folder / "wsn_table1.csv").to_dict("records")
    assert row["Task"] == "/a/ only"
    assert ours(*(row[str(ms)] for ms in range(50, 351, 50))) == accuracies(result.folder)
    assert row["250"].endswith("[75.33]")
    assert "from another cohort" in result.out
    assert "trainer.max_epochs=1" in row["Changed"]
    assert (result.folder / "wsn_table1.png").stat().st_size > 10_000


@pytest.mark.slow
def test_table2(train):
    pytest.importorskip("opensmile")
    folder = train("experiment=wsn_table2", *QUICK).folder
    table = pd.read_csv(folder / "wsn_table2.csv")
    for system, pattern in {
        "CNNnet": "waveform-*",
        "IS10": "is10-*",
        "Scattering": "wsn-*",
    }.items():
        assert ours(*table["Accuracy"][table["System"] == system]) == accuracies(folder, pattern)
    assert table["System"].tolist() == ["CNNnet", "eGeMAPS", "IS10", "Scattering"] * 2
    assert table["Accuracy"][7].endswith("[81.32]")


@pytest.mark.slow
def test_table3(train):
    pytest.importorskip("opensmile")
    folder = train("experiment=wsn_table3", *QUICK).folder
    table = pd.read_csv(folder / "wsn_table3.csv")
    assert ours(table["IS10"][0]) == accuracies(folder, "is10-*mp3_8")
    assert ours(*table["Scattering"]) == accuracies(folder, "wsn-*")
    assert table["Bit rate (kb/s)"].tolist() == ["8", "16", "32", "64", "96", "128", "Uncompressed"]
    assert table["IS10"][0].endswith("[62.38]")


def test_each_corpus_of_a_sweep_gets_its_own_row(train):
    result = train(
        "experiment=spectral_table1", *QUICK, "feature=mfcc", "model=svm", "data.task=a,phrase"
    )
    changed = pd.read_csv(result.folder / "spectral_table1.csv")["Changed"]
    assert changed.str.split().str[-1].tolist() == ["data.task=a", "data.task=phrase"]


@pytest.mark.slow
def test_spectral_table(train):
    result = train("experiment=spectral_table1", *QUICK)
    table = pd.read_csv(result.folder / "spectral_table1.csv").set_index(["Classifier", "Feature"])
    assert len(table) == 28
    assert ours(*table["Accuracy"]) == accuracies(result.folder)
    assert ours(*table["Accuracy"]["2-D CNN"]) == accuracies(result.folder, "*-cnn2d-*")
    assert len(set(ours(*table["Accuracy"]))) > 1
    assert table["Accuracy"]["2-D CNN", "Dynamic MFCCs"].endswith("[81.00]")


def test_best(train, tiny_encoders):
    parts = [
        setting
        for name in ("wav2vec2", "whisper")
        for setting in (
            f"feature.parts.{name}.encoder={tiny_encoders / name}",
            f"feature.parts.{name}.layers=[1,2]",
        )
    ]
    summary = pd.read_csv(
        train("experiment=best", "data.speakers=24", *parts).folder / "summary.csv"
    )
    assert (summary["feature"][0], summary["folds"][0]) == ("fusion", 2)


def test_a_task_that_the_corpus_lacks_is_skipped(train, shared):
    data = ["data=voiced", f"data.path={shared / 'voiced'}", "speakers_per_class=4", "fold=0"]
    result = train("experiment=wsn_table2", *data, "data.task=phrase,a", "feature=wsn")
    assert pd.read_csv(result.folder / "wsn_table2.csv")["Folds"].tolist() == ["skipped", "1 of 2"]
    assert "Skipped: VOICED has no phrase task" in result.out


def test_a_manifest_is_not_shown_as_two_tasks(train, voices, tmp_path):
    data = write_manifest(tmp_path / "my.csv", voices)
    assert "data.task=phrase" in train("experiment=wsn_table2", "feature=wsn", *data, status=2).err


def test_figures(run, voices, tmp_path):
    result = run("figures", *voices["path"][:2], "--out", tmp_path)
    names = {"filter_banks", "coefficients", "mp3_healthy", "mp3_pathological"}
    assert (result.status, {file.stem for file in tmp_path.glob("*.png")}) == (0, names)
