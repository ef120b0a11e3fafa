from pathlib import Path

import hydra
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import DEVICE_GAP, predictions_in, samples_of, write_manifest

import voicedetect as vd
from voicedetect.audio.prepare import Preparation
from voicedetect.errors import UserError
from voicedetect.frontends.spectral import MFCC

SYSTEM = {"feature": "mfcc", "model": "svm"}


def test_cross_validate_gives_the_command_lines_tables(train, voices, tmp_path, monkeypatch):
    data = write_manifest(tmp_path / "my.csv", voices)
    folder = train(*data, "feature=mfcc", "model=svm", "feature.n_mfcc=9", "fold=each").folder
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    written = pd.read_csv(folder / "summary.csv")
    for source in (tmp_path / "my.csv", pd.read_csv(tmp_path / "my.csv")):
        results = vd.cross_validate(source, **SYSTEM, settings={"feature.n_mfcc": 9, "folds": 2})
        assert list(results.summary) == list(written)
        shown = ["system", "name", "accuracy", "auc_low"]
        pd.testing.assert_frame_equal(results.summary[shown], written[shown], check_dtype=False)
        assert results.predictions["score"].tolist() == pytest.approx(
            list(predictions_in(folder)["score"])
        )
    assert "mfcc + svm, n mfcc = 9" in repr(results)
    assert not list((tmp_path / "work").iterdir())


def test_fit_gives_a_detector_whose_card_has_the_folds_figures(voices, tmp_path):
    settings = {"folds": 2}
    results = vd.cross_validate(voices[:16], **SYSTEM, settings=settings, out=tmp_path)
    detector = vd.fit(voices[:16], **SYSTEM, settings=settings, out=tmp_path)
    assert detector.card["cross_validated"]["auc"] == pytest.approx(
        results.summary["auc"][0], abs=1e-4
    )
    tested = vd.evaluate(detector, voices).predictions
    assert set(tested["speaker"]) == set(voices["speaker"][16:])
    assert [p.score for p in detector.predict(tested["path"])] == pytest.approx(
        list(tested["score"]), rel=1e-6, abs=1e-12 + DEVICE_GAP
    )


def test_extract_gives_the_front_ends_frames_by_name(voices):
    path = voices["path"][0]
    from_file, from_array = vd.extract([path, samples_of(path)], feature="mfcc", sample_rate=16000)
    expected = MFCC()(torch.from_numpy(Preparation()(samples_of(path)))[None])[0][0]
    np.testing.assert_allclose(from_file, expected.T, rtol=0, atol=100 * DEVICE_GAP)
    pd.testing.assert_frame_equal(from_file, from_array)
    assert (from_file.columns[1], from_file.index[2], from_file.attrs["path"]) == ("c1", 0.01, path)
    assert vd.extract(path, feature="quality")[0].shape == (1, 90)
    with pytest.raises(UserError, match="absent.wav: missing"):
        vd.extract("absent.wav", feature="mfcc")


def test_extract_takes_the_dataframe_that_cross_validate_takes(voices, monkeypatch):
    paths = list(map(Path, voices["path"][:2]))
    monkeypatch.chdir(paths[0].parent)
    renamed = pd.DataFrame({"File": [path.name for path in paths], "speaker": ["a", "b"]})
    expected = vd.extract(paths, feature="mfcc")
    for table in (voices[:2], renamed, renamed.set_index("File")):
        for ours, theirs in zip(vd.extract(table, feature="mfcc"), expected, strict=True):
            pd.testing.assert_frame_equal(ours, theirs)
    (stretch,) = vd.extract(renamed[:1].assign(start=0, end=0.6), feature="mfcc")
    assert len(stretch) < len(expected[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feature": "wavelets"}, "Choose from"),
        ({"feature": "mfcc", "settings": {"feature.T_ms": 100}}, "no setting 'T_ms'"),
        ({"settings": {"epochs": 3}}, "no setting epochs"),
        ({"settings": {"audio.trimm": False}}, "no setting audio.trimm. Did you mean audio.trim"),
        ({"model": "svm", "settings": {"model.C": 3}}, "Did you mean model.classifier.C"),
        ({"settings": {"fold": "all"}}, "Use `fit`"),
        ({"experiment": "wsn_table1"}, "sweeps data.task, feature.T_ms"),
        ({"data": "nowhere.csv"}, "does not exist"),
        ({"data": pd.DataFrame({"path": ["a.wav"], "label": ["healthy"]})}, "no speaker column"),
        ({"data": ["a.wav"]}, "a path, a DataFrame or a Reader"),
        ({"model": int}, "subclass of Classifier"),
    ],
)
def test_a_mistake_raises_one_error(arguments, message):
    with pytest.raises(UserError, match=message):
        vd.cross_validate(**arguments)


def test_it_works_inside_a_users_own_hydra_application(voices, tmp_path):
    (tmp_path / "mine.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert len(vd.extract(voices["path"][0], feature="mfcc")) == 1
        assert hydra.compose("mine").answer == 42
