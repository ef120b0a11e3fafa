"""A study knows what fooled it."""

import re

import numpy as np
import pandas as pd
import pytest
import soxr
from helpers import predictions_in, samples_of, write_audio, write_manifest

import voicedetect as vd
from voicedetect.audio import duplicates
from voicedetect.audio.augment import mp3_round_trip
from voicedetect.audio.duplicates import landmarks, overlapping_pairs
from voicedetect.corpora.demo import Demo
from voicedetect.models.base import Estimator
from voicedetect.storage.cache import Cache

SVM = ["feature=mfcc", "model=svm", "fold=each"]


@pytest.fixture(scope="module")
def alike():
    """Healthy voices under arbitrary labels."""
    table = Demo(speakers=80).read(Cache()).table[::2].reset_index(drop=True)
    return table.assign(label=np.where(table.index // 2 % 2, "pathological", "healthy"))


def as_mp3(file, samples):
    return write_audio(file.with_suffix(".mp3"), samples, codec="libmp3lame")


def decoded_from_mp3(file, samples):
    return write_audio(file, mp3_round_trip(samples, 16))


def faintly_noisy(file, samples):
    noise = np.random.default_rng(len(samples)).normal(size=len(samples))
    return write_audio(file, samples + noise * samples.std() / 100)


def at_another_rate(file, samples):
    return write_audio(file, soxr.resample(samples, 16000, 44100), 44100)


@pytest.mark.parametrize("plant", [as_mp3, decoded_from_mp3, faintly_noisy, at_another_rate, None])
def test_a_channel_that_gives_the_label_away_is_named(train, run, alike, tmp_path, plant):
    paths = [
        plant(tmp_path / f"{row.Index}.wav", samples_of(row.path))
        if plant and row.label != "healthy"
        else row.path
        for row in alike.itertuples()
    ]
    data = write_manifest(tmp_path / "my.csv", alike.assign(path=paths))
    result = train(*data, *SVM)
    score = pd.read_csv(result.folder / "summary.csv").set_index("system")["accuracy"][
        "control:channel"
    ]
    cautioned = "The classes seem to be recorded differently: the channel alone" in result.out
    inspected = re.search(
        r"^channel .*confound", run("inspect", *data, "folds=2").out, re.MULTILINE
    )
    assert [score > 0.85, cautioned, bool(inspected)] == [bool(plant)] * 3


@pytest.mark.slow
def test_a_site_that_gives_the_label_away_is_named_and_can_be_held_out(train, run, alike, tmp_path):
    sites = np.where(alike["label"] == "healthy", "a", "c") + (alike.index // 4 % 2).astype(str)
    data = write_manifest(tmp_path / "my.csv", alike.assign(site=sites))
    assert "the site alone (100.0%)" in train(*data, *SVM).out
    assert re.search(r"^site +100.0 .*confound", run("inspect", *data).out, re.MULTILINE)

    folder = train(*data, *SVM, "folds=site", out="by site").folder
    table = predictions_in(folder)
    assert table.groupby("fold")["site"].unique().map(list).tolist() == [
        ["a0"],
        ["a1"],
        ["c0"],
        ["c1"],
    ]
    recalls = (table["label"] == table["prediction"]).groupby(table["label"]).mean()
    row = pd.read_csv(folder / "summary.csv").iloc[0]
    assert row["balanced_accuracy_low"] <= row["balanced_accuracy"] == pytest.approx(recalls.mean())
    assert run("report", folder).status == 0

    moved = write_manifest(
        tmp_path / "moved.csv", alike.assign(site=sites, speaker=alike.index // 5, sex="", age="")
    )
    assert "several sites" in train(*moved, "folds=site", "cohort=all", status=2).err


def test_overlapping_excerpts_under_two_speakers_are_found(train, voices, tmp_path):
    table = voices.copy()
    for row in range(0, 8, 2):
        voice = samples_of(voices["path"][row])
        first, second = voice[: len(voice) * 3 // 4], voice[len(voice) // 4 + row :]
        table.loc[row, "path"] = str(write_audio(tmp_path / f"{row}a.wav", first))
        converted = soxr.resample(second / 3, 16000, 44100)
        table.loc[row + 8, "path"] = str(write_audio(tmp_path / f"{row}b.wav", converted, 44100))
    data = write_manifest(tmp_path / "my.csv", table)
    assert "8 of 24 recordings cannot be used" in train(*data, status=2).err
    used = predictions_in(train(*data, *SVM, "skip_unusable=true", "cohort=all").folder)
    assert (len(used), used["path"].str.contains(r"\d[ab]\.wav").any()) == (16, False)


def test_evaluate_recognises_an_excerpt_of_a_training_recording(run, checkpoint, voices, tmp_path):
    paths = [
        write_audio(tmp_path / f"{n}.wav", samples_of(p)[5000:])
        for n, p in enumerate(voices["path"])
    ]
    data = write_manifest(tmp_path / "my.csv", voices.assign(path=paths, speaker=range(24)))
    assert (
        "Left out 8 training"
        in run("evaluate", f"checkpoint={checkpoint}", *data, f"out={tmp_path}").out
    )


def test_real_excerpts_are_found_and_distinct_recordings_are_not(shared):
    files = [
        *sorted(shared.glob("svd/*/*/*.flac"))[::12],
        *sorted(shared.glob("pvqd/*/a.flac"))[::6],
    ]
    sounds = [samples for samples in map(samples_of, files) if len(samples) > 20_000]
    firsts = [landmarks(samples[: len(samples) * 4 // 5]) for samples in sounds]
    seconds = [
        landmarks(mp3_round_trip(samples[len(samples) // 5 :] / 2, 32)) for samples in sounds
    ]
    pairs = list(overlapping_pairs(firsts + seconds))
    assert all(second - first == len(sounds) for first, second in pairs)
    assert len(pairs) > 0.9 * len(sounds)


def test_few_pairs_are_ever_compared(monkeypatch):
    compared, random = [], np.random.default_rng(0)
    monkeypatch.setattr(duplicates, "_peaks_agree", lambda *pair: compared.append(1))
    places = np.cumsum(random.integers(241, 900, (5000, 30)), axis=1).tolist()
    overlapping_pairs([[own, ""] for own in places])
    assert 0 < len(compared) < 2000  # of 12 million


class Pessimist(Estimator):
    fitted = ()

    def fit(self, data):
        return {}

    def forward(self, examples):
        return examples.new_ones(len(examples))


def test_a_system_with_one_answer_is_flagged():
    for model, flagged in ((Pessimist, True), ("svm", False)):
        results = vd.cross_validate(Demo(speakers=20), feature="mfcc", model=model)
        assert ("One answer for everyone" in str(results)) == flagged


def test_patients_alone_are_not_said_to_lack_ages(run, checkpoint, voices, tmp_path):
    data = write_manifest(tmp_path / "my.csv", voices[17::2])
    printed = run("evaluate", f"checkpoint={checkpoint}", *data, f"out={tmp_path}").out
    assert ("unknown" in printed, "5 speakers of each class" in printed) == (False, True)


def test_stretches_that_the_manifest_says_overlap_are_found(run, voices, tmp_path):
    table = voices.assign(start=0.0, end=1.0)
    table.loc[1, ["path", "start", "end"]] = table["path"][0], 0.9, 1.3
    table.loc[3, ["path", "start", "end"]] = table["path"][2], 1.0, 1.4
    printed = run("inspect", *write_manifest(tmp_path / "my.csv", table)).out
    assert printed.count("the same audio") == 2
