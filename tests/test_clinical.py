"""Praat's measures."""

import io

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from helpers import samples_of
from scipy.signal import lfilter

import voicedetect as vd
from voicedetect.audio.decode import decode
from voicedetect.clinical.praat import cpps, sound_of

parselmouth = pytest.importorskip("parselmouth")


def vowel(rate=44100, f0=125, jitter=0.0, shimmer=0.0, snr_db=80):
    """Periods and pulses alternate, so that each differs from the last by just that share."""
    count, fine = int(1.5 * f0), 8 * rate
    turns = (-1.0) ** np.arange(count)
    pulses = np.zeros(int(1.6 * fine))
    pulses[np.cumsum((1 + turns * jitter / 2) * fine / f0).round().astype(int)] = (
        1 + turns * shimmer / 2
    )
    sound = soxr.resample(pulses, fine, rate)[: int(1.5 * rate)]
    for hz in (700, 1200):
        radius = np.exp(-np.pi * 250 / rate)
        sound = lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * hz / rate), radius**2], sound)
    sound -= sound.mean()
    sound += np.random.default_rng(0).normal(0, sound.std() * 10 ** (-snr_db / 20), len(sound))
    return 0.5 * sound / abs(sound).max()


@pytest.fixture
def measure(run, tmp_path):
    def measure(*sounds, rate=44100):
        for number, sound in enumerate(sounds):
            soundfile.write(tmp_path / f"{number}.wav", sound, rate, "PCM_24")
        return pd.read_csv(io.StringIO(run("measure", tmp_path).out))

    return measure


def test_known_values_on_synthetic_voices(measure):
    rows = measure(vowel(f0=210), vowel(jitter=0.004), vowel(shimmer=0.04), vowel(snr_db=15))
    assert list(rows)[:6] == [
        "path",
        "f0_hz",
        "cpps_db",
        "hnr_db",
        "jitter_percent",
        "shimmer_percent",
    ]
    assert list(rows)[-1] == "status"
    assert rows["f0_hz"].tolist() == pytest.approx([210, 125, 125, 125], rel=0.005)
    assert rows["jitter_percent"][:2].tolist() == pytest.approx([0, 0.4], abs=0.06)
    assert rows["shimmer_percent"][[0, 2]].tolist() == pytest.approx([0, 4], abs=0.4)
    assert rows["hnr_db"][3] == pytest.approx(15, abs=1)
    assert rows["cpps_db"][3] < rows["cpps_db"][2]


def test_measures_are_praats_own_at_the_files_rate(run, shared, tmp_path):
    stored = shared / "svd-downloads/zenodo/healthy.zip/1/vowels/1-a_n.nsp"
    soundfile.write(
        file := tmp_path / "a.wav", decode(stored, own_rate=True).samples, 50000, "FLOAT"
    )
    script = """
        sound = selected()
        To Pitch: 0, 75, 600
        f0_hz = Get quantile: 0, 0, 0.5, "Hertz"
        selectObject: sound
        To PowerCepstrogram: 60, 0.002, 5000, 50
        cpps_db = Get CPPS: "no", 0.01, 0.001, 60, 330, 0.05, "Parabolic", 0.001, 0, "Straight", "Robust"
        selectObject: sound
        To Harmonicity (cc): 0.01, 75, 0.1, 1
        hnr_db = Get mean: 0, 0
        selectObject: sound
        To PointProcess (periodic, cc): 75, 600
        jitter = Get jitter (local): 0, 0, 0.0001, 0.02, 1.3
        plusObject: sound
        shimmer = Get shimmer (local): 0, 0, 0.0001, 0.02, 1.3, 1.6
        writeInfo: f0_hz, " ", cpps_db, " ", hnr_db, " ", 100 * jitter, " ", 100 * shimmer
    """  # noqa: E501
    _, printed = parselmouth.praat.run(parselmouth.Sound(str(file)), script, capture_output=True)
    for row in pd.read_csv(io.StringIO(run("measure", file, stored).out)).to_numpy():
        assert row[1:6].tolist() == pytest.approx([*map(float, printed.split())], abs=1e-4)


def test_an_undefined_measure_is_empty_with_its_reason(measure):
    whisper = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(0, 0.05, 44100))
    rows = measure(whisper, np.zeros(44100))
    assert rows.iloc[0][["f0_hz", "hnr_db", "jitter_percent", "shimmer_percent"]].isna().all()
    assert rows["cpps_db"].notna().tolist() == [True, False]
    assert rows["status"].str[:6].tolist() == ["no pit", "silent"]


def test_a_long_silence_does_not_lower_cpps(measure):
    rows = measure(vowel(snr_db=30), np.pad(vowel(snr_db=30), 88200))
    assert rows["cpps_db"][1] == pytest.approx(rows["cpps_db"][0], abs=1)
    assert cpps(sound_of(np.pad(vowel(snr_db=30), 88200), 44100)) < rows["cpps_db"][0] - 2
    assert rows["start_s"].tolist() == pytest.approx([0, 2], abs=0.02)


def test_avqi_needs_both_tasks_and_the_band_up_to_10_khz(run, voices, tmp_path):
    rows, random = [], np.random.default_rng(0)
    visits = {
        "clear": (32000, 45),
        "hoarse": (32000, 8),
        "narrow": (16000, 45),
        "upsampled": (32000, 200),
    }
    for name, (rate, snr_db) in visits.items():
        held = soxr.resample(vowel(16000), 16000, rate)
        for task, sound in (
            ("a", held),
            ("text", soxr.resample(samples_of(voices["path"][0]), 16000, rate)),
        ):
            noise = random.normal(0, sound.std() * 10 ** (-snr_db / 20), len(sound))
            soundfile.write(tmp_path / f"{name}{task}.wav", (sound + noise) / 2, rate, "FLOAT")
            rows.append((f"{name}{task}.wav", name, task))
    rows.append(("cleara.wav", "lone", "a"))
    pd.DataFrame(rows, columns=["path", "speaker", "task"]).to_csv(tmp_path / "my.csv", index=False)
    table = (
        pd.read_csv(io.StringIO(run("measure", tmp_path / "my.csv").out)).groupby("speaker").first()
    )
    assert table["avqi"]["hoarse"] > table["avqi"]["clear"] + 1
    reasons = table["avqi_status"][["narrow", "upsampled", "lone"]].str[:7].tolist()
    assert (reasons, table["avqi"].count()) == (["sampled", "nothing", "needs a"], 2)


def test_the_measures_are_a_front_end(measure):
    voice = vowel(16000, shimmer=0.03, snr_db=25)
    untouched = {"audio.trim": False, "audio.normalize": False}
    (features,) = vd.extract([voice], feature="clinical", sample_rate=16000, settings=untouched)
    expected = measure(voice, rate=16000)[list(features)]
    np.testing.assert_allclose(features, expected, atol=2e-3)
    assert list(vd.extract([voice], feature="cpps", sample_rate=16000)[0]) == ["cpps_db"]
