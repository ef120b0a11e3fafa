"""Nothing is lost, damaged unnoticed, or given away."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import only_model, predictions_in, samples_of, write_manifest

import voicedetect as vd
from voicedetect.errors import UserError
from voicedetect.protocol.overlap import speaker_digests
from voicedetect.storage.cache import read_arrays

SVM = ["feature=mfcc", "model=svm"]


@pytest.mark.parametrize(
    "name", ["summary.csv", "comparisons.csv", "subgroups.csv", "wsn_table1.csv"]
)
def test_a_manifest_in_the_results_folder_is_not_replaced(train, voices, tmp_path, name):
    (tmp_path / "out").mkdir()
    data = write_manifest(file := tmp_path / "out" / name, voices)
    before = file.read_bytes()
    result = train(*data, *(["experiment=wsn_table1"] if "table" in name else SVM), status=2)
    assert f"{name} would be replaced" in result.err
    assert (file.read_bytes(), list(result.folder.iterdir())) == (before, [file])


@pytest.mark.parametrize("name", ["predictions.csv", "config.yaml", "metrics.json", "summary.csv"])
def test_evaluate_replaces_no_file_of_the_users(run, checkpoint, tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = run("evaluate", f"checkpoint={checkpoint}", "data.speakers=20", f"out={tmp_path}")
    assert (result.status, [file.read_text() for file in tmp_path.iterdir()]) == (2, ["mine"])


def test_an_evaluation_replaces_only_itself(run, checkpoint, tmp_path):
    command = ["evaluate", f"checkpoint={checkpoint}", f"out={tmp_path}"]
    assert run(*command, "data.speakers=20").status == run(*command, "data.speakers=20").status == 0
    before = (tmp_path / "predictions.csv").read_bytes()
    assert "holds another evaluation" in run(*command, "data.speakers=24").err
    stricter = vd.Detector.load(checkpoint)
    only_model(stricter).rule = {"threshold": 0.8}
    stricter.save(other := tmp_path / "stricter.ckpt")
    again = run("evaluate", f"checkpoint={other}", f"out={tmp_path}", "data.speakers=20")
    assert "holds another evaluation" in again.err
    assert (tmp_path / "predictions.csv").read_bytes() == before


def test_edited_tables_and_others_pages_and_pictures_stay(train, run, voices, tmp_path):
    folder = train(*SVM).folder
    (folder / "report.html").write_text("my notes")
    assert run("report", folder).status == 2
    edited = (folder / "summary.csv").read_text() + "my remark\n"
    (folder / "summary.csv").write_text(edited)
    assert "has been edited" in train(*SVM, "fold=1", status=2).err
    (folder / "filter_banks.png").write_text("my picture")
    assert run("figures", *voices["path"][:2], "--out", folder).status == 2
    names = ["report.html", "summary.csv", "filter_banks.png"]
    assert [(folder / name).read_text() for name in names] == ["my notes", edited, "my picture"]


def test_no_stale_report_stays_beside_newer_results(train, run):
    folder = train(*SVM).folder
    run("report", folder)
    train(*SVM)
    assert (folder / "report.html").exists()
    assert "old report is removed" in train(*SVM, "fold=1").err
    assert not [*folder.glob("*.html"), *folder.glob("tables/[!.]*")]
    assert run("report", folder).status == 0


def test_edits_survive_in_a_folder_without_its_ledger(train, run):
    folder = train(*SVM).folder
    run("report", folder)
    (folder / ".voicedetect").unlink()
    for name in ("summary.csv", "report.html"):
        (folder / name).write_text((folder / name).read_text() + "my remark")
    train(*SVM, "fold=1")
    kept = [file.name for file in folder.glob("*.*") if "my remark" in file.read_text()]
    assert sorted(kept) == ["report.earlier1.html", "summary.earlier1.csv"]


@pytest.mark.parametrize(
    ("name", "damage"),
    [("metrics.json", ('"auc": ', '"auc": -')), ("model.private.json", ("}", ""))],
)
def test_an_altered_record_is_no_finished_fold(train, name, damage):
    (file,) = train(*SVM).folder.glob(f"*/fold0/{name}")
    file.write_text(file.read_text().replace(*damage))
    assert "was changed or damaged" in train(*SVM).err


def test_features_that_could_be_played_stay_off_the_disk(train, tmp_path):
    train("-m", "feature=spectrogram,mel", "model=svm", f"cache_dir={tmp_path / 'cache'}")
    assert not list(tmp_path.glob("cache/features*/*/*"))


def test_zeroed_cache_entries_are_computed_again(train, tmp_path):
    settings = [*SVM, f"cache_dir={tmp_path / 'cache'}"]
    before = predictions_in(train(*settings).folder)
    for entry in tmp_path.glob("cache/features*/*/*.npy"):
        content = entry.read_bytes()
        entry.write_bytes(content[:500] + bytes(len(content) - 1000) + content[-500:])
    for entry in tmp_path.glob("cache/facts/*/*.json"):
        entry.write_bytes(entry.read_bytes().replace(b'"duration": 1', b'"duration": 7'))
    assert predictions_in(train(*settings, out="again").folder).equals(before)


@pytest.mark.parametrize("name", ["predictions.csv", "controls.csv", "model.ckpt", "metrics.json"])
def test_a_cut_file_is_no_finished_fold(train, run, name):
    folder = train(*SVM).folder
    before, (file,) = predictions_in(folder), folder.glob(f"*/fold0/{name}")
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(cut := b"".join(lines[: len(lines) // 2]))
    assert name == "model.ckpt" or "changed or damaged" in run("report", folder).err
    assert "already finished" not in train(*SVM).err
    assert predictions_in(folder).equals(before)
    assert next(folder.glob(f"*/damaged-fold0-*/{name}")).read_bytes() == cut


@pytest.mark.parametrize("library", ["av", "soxr", "kymatio", "transformers"])
def test_a_new_library_retires_its_features(train, tmp_path, monkeypatch, tiny_encoders, library):
    encoder = ["feature=ssl", f"feature.encoder={tiny_encoders / 'whisper'}", "feature.layers=[1]"]
    settings = [
        *(encoder if library == "transformers" else []),
        "model=svm",
        f"cache_dir={tmp_path / 'c'}",
    ]
    train(*settings)
    if library in ("av", "soxr"):
        monkeypatch.setitem(vd.audio.store.DECODERS, library, "99")
    monkeypatch.setattr("kymatio.__version__", "99") if library == "kymatio" else None
    monkeypatch.setattr("voicedetect.frontends.encoder.version", lambda _: "99")
    train(*settings, out="again")
    assert len(list(tmp_path.glob("c/features*/*/"))) == 2


def test_a_checkpoint_alone_gives_away_no_id_and_no_path(voices, tiny_encoders, tmp_path):
    encoder = shutil.copytree(tiny_encoders / "whisper", tmp_path / "secret_folder")
    settings = {"feature.encoder": encoder, "feature.layers": [1], "folds": 2}
    table = voices[:12].assign(speaker=range(1, 13))
    vd.fit(table, feature="ssl", settings=settings).save(tmp_path / "model.ckpt")
    content, salt = (
        (tmp_path / "model.ckpt").read_bytes(),
        torch.load(tmp_path / "model.ckpt")["seen_audio"][0]["salt"],
    )
    guesses = speaker_digests(
        pd.DataFrame({"speaker": list(map(str, range(3001))), "digest": "", "landmarks": ""}), salt
    )
    private = (tmp_path / "model.private.json").read_text()
    assert sum(guess in private for guess in guesses["speakers"]) == 12
    assert not any(guess.encode() in content for guess in guesses["speakers"])
    assert b"secret_folder" not in content

    expected = vd.Detector.load(tmp_path / "model.ckpt").predict(voices["path"][0])
    (tmp_path / "model.private.json").unlink()
    with pytest.raises(UserError, match="its encoder was a local folder.*--local"):
        vd.Detector.load(tmp_path / "model.ckpt")
    assert (
        vd.Detector.load(tmp_path / "model.ckpt", local=[encoder]).predict(voices["path"][0])
        == expected
    )


def test_a_checkpoint_alone_is_not_tested_on_its_speakers_unawares(
    run, checkpoint, voices, tmp_path
):
    alone = shutil.copy(checkpoint, tmp_path)
    # Another fold's private file is no help.
    shutil.copy(checkpoint.parents[1] / "fold1/model.private.json", tmp_path)

    def evaluate(out, *settings):
        return run("evaluate", f"checkpoint={alone}", f"out={tmp_path / out}", *settings)

    assert (
        "Left out 8 training speaker(s), recognised by audio, as every"
        in evaluate("all", "data.speakers=20").out
    )
    vowels = evaluate("vowels", "data.task=a", "same_speakers=false")
    assert (vowels.status, ".private.json" in vowels.err) == (2, True)
    data = write_manifest(tmp_path / "my.csv", voices[16:])
    assert "same_speakers=false" in evaluate("asked", *data).err
    assert evaluate("declared", *data, "same_speakers=false").status == 0


def test_no_playable_audio_outlives_the_command(train, voices, tmp_path):
    old = tmp_path / "cache/audio-v1"
    old.mkdir(parents=True)
    np.save(old / f"{'a' * 32}.npy", samples_of(voices["path"][0]))
    data = write_manifest(tmp_path / "my.csv", voices[:12])
    settings = ["feature=waveform,mfcc", "trainer.max_epochs=1", "augment=mp3", "mp3_kbps=64"]
    train(*data, *settings, "model.view.hop_ms=1000", f"cache_dir={tmp_path / 'cache'}")
    stored = [read_arrays(file)[0].shape for file in tmp_path.glob("cache/**/*.npy")]
    assert {rows for rows, _ in stored} == {13}
    assert max(file.stat().st_size for file in tmp_path.glob("cache/**/*.*")) < 20_000
    assert not old.exists()


def test_the_cache_has_a_limit_and_a_command(train, run, tmp_path):
    cache = tmp_path / "cache"
    train(*SVM, f"cache_dir={cache}")
    older = set(cache.glob("features*/*/*.npy"))
    train("feature=mfcc_delta", "model=svm", f"cache_dir={cache}", "cache_gb=0.0008")
    kept = set(cache.glob("features*/*/*.npy"))
    assert 0.75e6 < sum(file.stat().st_size for file in kept) <= 0.8e6
    assert (len(kept - older), len(kept & older) < len(older)) == (16, True)

    (cache / "demo/thesis.txt").write_text("mine")
    assert f"{len(kept)} files: features" in run("cache", "--dir", cache).out
    assert run("cache", "clear", "--dir", cache).out.count(" 0 files") == 3
    assert [file.name for file in cache.rglob("*") if file.is_file()] == ["thesis.txt"]


def test_saving_a_detector_replaces_only_a_checkpoint(checkpoint, tmp_path):
    detector, notes = vd.Detector.load(checkpoint), tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(UserError, match="is no checkpoint"):
        detector.save(notes)
    for _ in range(2):
        detector.save(tmp_path / "model.ckpt")
    (beside := tmp_path / "m.private.json").write_text("{}")
    with pytest.raises(UserError, match="is not ours"):
        detector.save(tmp_path / "m.ckpt")
    assert (notes.read_text(), beside.read_text()) == ("mine", "{}")
