"""Praat's measures."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from helpers import samples_of
from scipy.signal import lfilter

import voicedetect as vd
from voicedetect.audio.augment import round_trip
from voicedetect.audio.decode import decode
from voicedetect.clinical import praat
from voicedetect.clinical.avqi import crossing_rate
from voicedetect.clinical.praat import MEASURES, cpps, sound_of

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
    def measure(*sounds, rate=44100, options=()):
        for number, sound in enumerate(sounds):
            soundfile.write(tmp_path / f"{number}.wav", sound, rate, "PCM_24")
        return pd.read_csv(io.StringIO(run("measure", tmp_path, *options).out))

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
        file := tmp_path / "a.wav", decode(stored, keep_rate=True).samples, 50000, "FLOAT"
    )
    script = """
        sound = selected()
        Subtract mean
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


def test_the_front_end_keeps_the_pitch_range_of_stored_detectors():
    (features,) = vd.extract([vowel(16000, f0=700)], feature="clinical", sample_rate=16000)
    assert features["f0_hz"].item() == pytest.approx(350, rel=0.01)


def test_a_dc_offset_changes_no_measure(measure):
    voice = vowel(shimmer=0.03, snr_db=30)
    rows = measure(voice, voice + 0.2, voice - 0.05)[list(MEASURES)].to_numpy()
    np.testing.assert_allclose(rows[1:], rows[[0, 0]], atol=1e-3)


def test_a_clipped_voice_has_no_shimmer(measure):
    voice = vowel(shimmer=0.04, snr_db=30)
    rows = measure(voice, voice.clip(-0.2, 0.2), voice.clip(max=0.35))
    assert rows["status"].str[:7].tolist() == ["ok", "clipped", "clipped"]
    assert [m for m in MEASURES if np.isnan(rows[m][1])] == ["shimmer_percent", "shimmer_db"]


def test_dropouts_leave_only_the_pitch_and_no_avqi(run, voices, tmp_path):
    held = vowel(snr_db=30)
    held[np.arange(len(held)) % 11000 > 10650] = 0
    soundfile.write(tmp_path / "a.wav", held, 44100)
    (tmp_path / "my.csv").write_text(f"path,speaker\na.wav,p\n{voices['path'][0]},p\n")
    row = pd.read_csv(io.StringIO(run("measure", tmp_path / "my.csv").out)).iloc[0]
    assert row[[*MEASURES, "avqi"]].dropna().to_dict() == {"f0_hz": pytest.approx(125, abs=1)}
    assert row["status"][:8] == row["avqi_status"][:8] == "dropouts"


def test_the_pitch_range_fits_the_voice_unless_it_is_given(measure):
    pitches = [48, 68, 72, 85, 350, 580, 700, 1000]
    rows = measure(*(vowel(16000, f0, snr_db=30) for f0 in pitches), rate=16000)
    assert rows["f0_hz"].tolist() == pytest.approx(pitches, rel=0.005)
    assert rows["pitch_floor_hz"].tolist() == [40] * 3 + [75] * 3 + [200] * 2
    assert rows["pitch_ceiling_hz"].tolist() == [300] * 3 + [600] * 3 + [1500] * 2
    assert (rows["hnr_db"] > 20).all()
    assert set(rows["status"]) == {"ok"}
    is_remarked = rows["remark"].fillna("").str.contains("pitch outside 60 to 330 Hz")
    assert is_remarked.tolist() == [not 60 <= f0 <= 330 for f0 in pitches]
    given = measure(options=["--pitch-range", 75, 600])
    assert set(given["pitch_floor_hz"]) == {75}
    assert given["f0_hz"][6] == pytest.approx(350, rel=0.005)


def test_a_subharmonic_a_strong_harmonic_or_hum_does_not_move_the_range(measure):
    time = np.arange(24000) / 16000
    diplophonic = vowel(16000, 130, shimmer=0.6, snr_db=30)
    tripled = vowel(16000, 201, snr_db=30) * (1 + 0.5 * np.cos(2 * np.pi * 67 * time))
    strong_second = 0.03 * np.sin(2 * np.pi * 350 * time) + 0.45 * np.sin(2 * np.pi * 700 * time)
    humming = np.r_[vowel(16000, 220)[:6000], np.zeros(12000), vowel(16000, 220)[:6000]]
    humming += 0.03 * np.sin(2 * np.pi * 60 * time)
    rows = measure(diplophonic, tripled, strong_second, humming, rate=16000)
    assert rows["pitch_floor_hz"].tolist() == [75] * 4


def test_lossy_coding_raises_shimmer_and_keeps_the_pitch(measure):
    voice = vowel(16000, 260, snr_db=30).astype(np.float32)
    rows = measure(voice, round_trip(voice, "opus", 16), rate=16000)
    assert rows["f0_hz"][1] == pytest.approx(rows["f0_hz"][0], abs=1)
    assert rows["shimmer_percent"][1] > 2 * rows["shimmer_percent"][0]


def test_cpps_of_a_long_sound_is_taken_in_parts_with_the_same_value(monkeypatch):
    sound = sound_of(np.r_[vowel(22050, snr_db=5), vowel(22050, 200)], 22050)
    whole, durations = cpps(sound), []
    monkeypatch.setattr(praat, "_CPPS_FRAMES", 600)
    monkeypatch.setattr(praat, "cpps", lambda part: durations.append(part.duration) or cpps(part))
    assert praat.cpps_in_parts(sound) == pytest.approx(whole, abs=0.01)
    assert max(durations) < 1.3


def test_zero_crossings_are_counted_as_in_the_avqi_script():
    time = (np.arange(1500) + 0.5) / 50000
    for hz in (230, 1499, 1501):
        assert crossing_rate(np.sin(2 * np.pi * hz * time + 1), 50000) == pytest.approx(
            2 * hz, 1e-4
        )
    # It crosses at 7, 17 and 27 ms, so it has no last crossing.
    assert crossing_rate(np.sin(2 * np.pi * 50 * (time - 0.007)), 50000) == np.inf


def test_avqi_is_that_of_the_published_script(run, shared, tmp_path):
    published = {1: 2.383, 10: 2.396, 100: 1.165, 102: 1.283, 103: -1.362, 1084: 10.826}
    published |= {1340: 3.204, 1467: 9.537, 1486: 5.865, 1625: 1.759, 1931: 2.305, 1941: 1.704}
    published |= {2137: 0.711, 2144: 1.848, 2500: 1.241}
    rows = []
    for archive in shared.glob("svd-downloads/zenodo/*.zip"):
        with zipfile.ZipFile(archive) as opened:
            names = [n for n in opened.namelist() if n.endswith(("-a_n.nsp", "-phrase.nsp"))]
        rows += [(archive / name, name.rpartition("/")[2].partition("-")[0]) for name in names]
    table = pd.DataFrame(rows, columns=["path", "speaker"]).drop_duplicates()
    table.to_csv(tmp_path / "my.csv", index=False)
    measured = pd.read_csv(io.StringIO(run("measure", tmp_path / "my.csv").out))
    assert measured.groupby("speaker")["avqi"].first().to_dict() == pytest.approx(
        published, abs=0.002
    )
