import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import DEVICE_GAP, predictions_in, samples_of, write_audio, write_manifest

from voicedetect import Detector
from voicedetect.experiment.compose import shipped
from voicedetect.frontends.base import FrontEnd

SPECTRAL = ["feature=mfcc", "model=svm"]


def test_a_sweep_writes_the_documented_files(trained):
    summary = pd.read_csv(trained / "summary.csv").set_index("system")
    assert list(summary.columns[:4]) == ["feature", "model", "folds", "accuracy"]
    folders = sorted(folder for folder in trained.iterdir() if folder.is_dir())
    assert [folder.name.rpartition("-")[0] for folder in folders] == ["mfcc_delta-cnn2d", "wsn-mlp"]
    tables = [predictions_in(folder, "fold*/predictions.csv") for folder in folders]
    for folder, table in zip(folders, tables, strict=True):
        assert list(table.columns[:6]) == [
            "path",
            "speaker",
            "label",
            "fold",
            "score",
            "prediction",
        ]
        assert table["score"].between(0, 1).all()
        by_fold = (table["label"] == table["prediction"]).groupby(table["fold"]).mean()
        row = summary.loc[folder.name]
        assert [row["accuracy"], row["accuracy_sd"]] == pytest.approx(
            [by_fold.mean(), by_fold.std()]
        )
        record = json.loads((folder / "fold1/metrics.json").read_text())
        assert record["accuracy"] == by_fold[1]
        assert (folder / "fold1/config.yaml").is_file()
    pd.testing.assert_frame_equal(*(table[["path", "fold"]] for table in tables))


def test_the_table_says_synthetic_and_flags_missing_folds(train):
    result = train(*SPECTRAL)
    assert "SYNTHETIC" in result.out
    assert "1 of 2" in result.out
    assert "Missing fold 1:" in result.out
    assert "no control for date" in result.out


def test_scattering_learns_the_demo_and_not_shuffled_labels(train, voices, tmp_path):
    table = predictions_in(train("data.speakers=60", "fold=each").folder)
    assert (table["label"] == table["prediction"]).mean() > 0.75
    table["label"] = np.random.default_rng(0).permutation(table["label"])
    data = write_manifest(tmp_path / "shuffled.csv", table[["path", "speaker", "label"]])
    shuffled = predictions_in(train(*data, "fold=each", out="shuffled").folder)
    assert (shuffled["label"] == shuffled["prediction"]).mean() < 0.68


@pytest.mark.parametrize("feature", ["wsn", "mfcc"])
def test_a_seed_repeats_with_a_cold_or_warm_cache(train, tmp_path, feature):
    def weights(out, seed):
        settings = [f"feature={feature}", "trainer.max_epochs=2", f"cache_dir={tmp_path / 'cache'}"]
        folder = train(*settings, f"seed={seed}", out=out).folder
        state = torch.load(next(folder.glob("*/fold0/model.ckpt")), weights_only=True)["models"][0][
            "state"
        ]
        return torch.cat([value.flatten().float() for value in state.values()])

    assert torch.equal(weights("cold", 0), weights("warm", 0))
    assert not torch.equal(weights("cold", 0), weights("other", 1))


@pytest.mark.parametrize(
    "system", [["feature=wsn"], ["feature=mfcc"], ["feature=fusion", "model=stack"]]
)
def test_test_speakers_do_not_shape_the_detector(train, voices, tmp_path, system):
    def state(tested, out):
        table = pd.concat([voices[:12].assign(fold=1), tested.assign(fold=0)])
        data = write_manifest(tmp_path / f"{out}.csv", table)
        cache = f"cache_dir={tmp_path / 'cache'}"
        folder = train(*data, *system, cache, "trainer.max_epochs=2", out=out).folder
        return torch.load(next(folder.glob("*/fold0/model.ckpt")), weights_only=True)["models"][0][
            "state"
        ]

    torch.testing.assert_close(state(voices[12:16], "a"), state(voices[16:], "b"), atol=0, rtol=0)


def test_early_stopping_keeps_the_best_epoch(train):
    settings = ["feature=mfcc", "model=dnn", "model.fit.patience=2", "model.fit.learning_rate=0.05"]
    (folder,) = train(*settings).folder.glob("*/fold0")
    curve = pd.read_csv(folder / "training.csv").set_index("epoch")
    best = curve["validation_loss"].idxmin()
    assert len(curve) == best + 2
    stopped_there = train(*settings, f"trainer.max_epochs={best}", out="short").folder
    assert predictions_in(stopped_there).equals(predictions_in(folder.parents[1]))


def test_trainer_limits_suit_mixed_sweeps_and_never_leave_a_network_untrained(train):
    limits = [
        "trainer.limit_train_batches=0.5",
        "trainer.gradient_clip_val=1",
        "trainer.max_epochs=1",
    ]
    train("model=mlp,svm", *limits)
    result = train("feature=mfcc", "model=dnn,svm", "trainer.max_steps=0", out="none", status=2)
    assert "take no step" in result.err
    (finished,) = result.folder.glob("*/fold0")
    assert finished.parent.name.startswith("mfcc-svm")
    assert "mfcc + svm" in result.out


def test_a_second_sweep_computes_no_feature_and_decodes_no_file(train, tmp_path, monkeypatch):
    cache = f"cache_dir={tmp_path / 'cache'}"
    train(*SPECTRAL, cache)
    monkeypatch.setattr("voicedetect.audio.store.decode", None)
    monkeypatch.setattr(FrontEnd, "each", None)
    assert len(predictions_in(train("feature=mfcc", "model=rf", "fold=1", cache).folder)) == 16


@pytest.mark.parametrize("model", ["svm", "dnn"])
def test_augmentation_changes_the_fit_and_only_the_first_copies_are_cached(train, tmp_path, model):
    settings = ["feature=mfcc", f"model={model}", "trainer.max_epochs=2", f"cache_dir={tmp_path}/c"]
    plain = predictions_in(train(*settings).folder)
    cached = set(tmp_path.glob("c/**/*.npy"))
    first, again = (predictions_in(train(*settings, "augment=channel", out=o).folder) for o in "ab")
    assert first.equals(again)
    assert not first["score"].equals(plain["score"])
    assert 6 <= len(set(tmp_path.glob("c/**/*.npy")) - cached) <= 8  # less any that validate


def test_mp3_rates_share_one_fit(train, monkeypatch):
    train(*SPECTRAL, "mp3_kbps=8")
    monkeypatch.setattr("voicedetect.experiment.fitting.Fitter.fit", None)
    folder = train(*SPECTRAL, "mp3_kbps=[8,128]").folder
    clean, high, low = (pd.read_csv(f)["score"] for f in sorted(folder.glob("*/*/predictions.csv")))
    assert 0 < (high - clean).abs().mean() < (low - clean).abs().mean()


def test_the_final_detector_has_a_card_in_either_order(train, run):
    folder = train(*SPECTRAL, "fold=all").folder
    (file,) = folder.glob("*/foldall/model.ckpt")
    card = Detector.load(file).card
    assert (card["trained_on"]["speakers"]["healthy"], card["cross_validated"]) == (8, None)
    train(*SPECTRAL, "fold=each")
    accuracy = pd.read_csv(folder / "summary.csv")["accuracy"][0]
    assert Detector.load(file).card["cross_validated"]["accuracy"] == pytest.approx(accuracy)
    assert "bandwidth_hz: 8000" in run("card", file).out


def test_paths_work_as_typed(train, voices, tmp_path):
    folder = tmp_path / "Größe (neu), ${x} [1]"
    folder.mkdir()
    result = train(*write_manifest(folder / "a=b.csv", voices), *SPECTRAL, out=folder.name)
    assert len(pd.read_csv(next(result.folder.glob("*/fold0/predictions.csv")))) == 12


def test_narrowband_corpora_set_the_bandwidth_and_mixed_ones_stop(
    train, run, voices, checkpoint, tmp_path
):
    narrow = [
        str(write_audio(tmp_path / f"narrow{at}.wav", samples_of(path)[::2], 8000))
        for at, path in enumerate(voices["path"])
    ]
    data = write_manifest(tmp_path / "narrow.csv", voices.assign(path=narrow))
    (file,) = train(*data, *SPECTRAL).folder.glob("*/fold0/model.ckpt")
    assert Detector.load(file).preparation.bandwidth_hz == 4000
    assert "audio.bandwidth_hz=4000" in run("evaluate", f"checkpoint={checkpoint}", *data).err

    mixed = write_manifest(
        tmp_path / "mixed.csv", voices.assign(path=[narrow[0], *voices["path"][1:]])
    )
    error = train(*mixed, *SPECTRAL, status=2).err
    assert "narrow0.wav" in error
    train(*mixed, *SPECTRAL, "audio.bandwidth_hz=4000")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["data=svd"], "Set data.path"),
        (["data=manifest", "data.path=nowhere.csv"], "nowhere.csv does not exist"),
        (["data.path=my.csv"], "data is the synthetic demo"),
        (["feature=wavelets"], "Choose from: clinical"),
        (["feture=wsn"], "no setting feture"),
        (["+epochs=3"], "no setting epochs"),
        (["feature=mfcc", "feature.T_ms=50"], "no setting feature.T_ms for feature=mfcc"),
        (["+feature.J=3"], "no setting 'J'"),
        (["trainer.max_epoch=3"], "no setting max_epoch"),
        (["feature.T_ms=-1"], "feature.T_ms must be"),
        (["fold=0,2"], "fold=2 is out of range"),
        (["fold=-1"], "out of range"),
        (["folds=9"], "too few for folds=9"),
        (["cohort=some"], "cohort must be"),
        (["mp3_kbps=17"], "mp3_kbps must be"),
        (["feature=wsn,waveform", "model=svm"], "It works with: cnnnet"),
        (["trainer.max_epochs=two"], "trainer.max_epochs must be"),
        (["augment=null", "logger=true"], "--help lists the choices"),
        (["trainer=gpu"], "trainer.KEY=VALUE"),
        (["out=null"], "out is empty"),
        (["wsn"], "key=value"),
    ],
)
def test_a_mistake_gets_one_message_before_training(train, arguments, message):
    result = train(*arguments, status=2)
    assert message in result.err
    assert not result.folder.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(label="healthy"), "no pathological recordings"),
        (
            lambda t: t.assign(speaker=t.index // 2, fold=t.index % 2, age=""),
            "more than one fold: 0, 1",
        ),
        (lambda t: t.assign(fold=t.index % 2), "leaves 0 healthy"),
    ],
)
def test_a_faulty_cohort_is_refused(train, voices, tmp_path, change, message):
    assert message in train(*write_manifest(tmp_path / "my.csv", change(voices)), status=2).err


def test_all_unusable_files_are_listed_at_once_or_left_out_on_the_record(
    train, run, voices, tmp_path
):
    (tmp_path / "broken.wav").write_text("not audio")
    voice = samples_of(voices["path"][23])
    table = voices.copy()
    table.loc[:5, "path"] = [
        str(tmp_path / "absent.wav"),
        str(tmp_path / "broken.wav"),
        str(write_audio(tmp_path / "silent.wav", 0 * voice)),
        str(write_audio(tmp_path / "short.wav", voice[5000:6000])),
        str(write_audio(tmp_path / "copy.flac", voice, codec="flac")),
        str(write_audio(tmp_path / "loud.wav", (30 * samples_of(voices["path"][5])).clip(-1, 1))),
    ]
    data = write_manifest(tmp_path / "my.csv", table)
    inspected = run("inspect", *data, "folds=2")
    assert (inspected.status, "loud.wav" in inspected.out) == (1, True)
    reasons = ["missing", "unreadable", "silent", "too short", "copy.flac: the same audio"]
    for text in (inspected.out, train(*data, status=2).err):
        assert all(reason in text for reason in reasons)
    (file,) = train(*data, *SPECTRAL, "skip_unusable=true", "cohort=all").folder.glob(
        "*/*/metrics.json"
    )
    assert sum(json.loads(file.read_text())["study"]["left_out"].values()) == 6


def test_a_finished_fold_is_skipped_and_a_change_is_not_mistaken_for_it(train, voices, tmp_path):
    table = voices.assign(path=[shutil.copy(path, tmp_path) for path in voices["path"]])
    settings = [*write_manifest(tmp_path / "my.csv", table), "feature=mfcc", "model=logreg"]
    train(*settings)
    assert "already finished" in train(*settings).err
    for change in ("seed=1", "split_seed=1", "audio.trim=false", "model.classifier.C=2", "folds=3"):
        assert "already finished" not in train(*settings, change).err
    write_audio(table["path"][0], samples_of(table["path"][0])[::-1])
    assert "already finished" not in train(*settings).err


def tiny(feature, request):
    if feature in ("egemaps", "is10"):
        pytest.importorskip("opensmile")
    if feature in ("clinical", "cpps"):
        pytest.importorskip("parselmouth")
    if feature == "ssl":
        folder = request.getfixturevalue("tiny_encoders") / "whisper"
        return [f"feature.encoder={folder}", "feature.layers=[1,2]"]
    return ["feature.n_fft=400"] * (feature == "spectrogram")


@pytest.mark.parametrize(
    "choice",
    [
        *(f"feature={feature}" for feature in shipped("feature")),
        *(f"model={model}" for model in shipped("model") if model != "cnnnet"),
    ],
)
def test_every_front_end_and_classifier_trains_and_reloads(train, request, choice):
    """A front end is paired with its usual classifier, and a classifier with MFCCs."""
    group, name = choice.split("=")
    feature = name if group == "feature" else "mfcc"
    quick = ["data.speakers=12", "trainer.max_epochs=1", *tiny(feature, request)]
    folder = train(*{f"feature={feature}", choice}, *quick).folder
    tested = predictions_in(folder)[:2]
    again = Detector.load(next(folder.glob("*/fold0/model.ckpt"))).predict(
        tested["path"], check=False
    )
    assert [r.score for r in again] == pytest.approx(list(tested["score"]), abs=1e-5 + DEVICE_GAP)


@pytest.mark.slow
@pytest.mark.parametrize("feature", shipped("feature"))
def test_every_pair_trains_and_reloads_or_is_refused(train, request, feature):
    models = set(shipped("model"))
    fitting = (
        models
        - {"cnnnet"}
        - (
            {"cnn2d"}
            if feature in ("egemaps", "is10", "fusion", "quality", "clinical", "cpps")
            else set()
        )
    )
    fitting = {"cnnnet"} if feature == "waveform" else fitting
    settings = [
        f"feature={feature}",
        *tiny(feature, request),
        "data.speakers=12",
        "trainer.max_epochs=1",
    ]
    assert (
        ", ".join(sorted(fitting))
        in train(*settings, f"model={max(models - fitting)}", status=2).err
    )
    if "mlp" in fitting:
        train(*settings, "model=mlp", "model.fit.max_iterations=3")
    folders = list(train(*settings, f"model={','.join(fitting - {'mlp'})}").folder.glob("*/fold0"))
    assert {folder.parent.name.split("-")[1] for folder in folders} == fitting
    for folder in folders:
        saved = pd.read_csv(folder / "predictions.csv")[:2]
        results = Detector.load(folder / "model.ckpt").predict(saved["path"])
        assert [result.score for result in results] == pytest.approx(list(saved["score"]), abs=1e-4)
