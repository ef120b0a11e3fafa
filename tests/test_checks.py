"""A detector scores only what it can judge."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
import soxr
from helpers import ROOT, only_model, predictions_in, samples_of, write_manifest
from hypothesis import given
from hypothesis import strategies as st

import voicedetect as vd
from voicedetect.audio.prepare import Preparation, low_pass, sound_span, trimmed
from voicedetect.audio.sound_classifier import classify_sound
from voicedetect.audio.stats import SignalStats, measure_channel
from voicedetect.corpora.demo import Demo
from voicedetect.runtime.limits import Limits
from voicedetect.storage.cache import Cache

sys.path.append(str(ROOT))
from benchmarks.degradations import HARMFUL, HARMLESS, with_noise  # noqa: E402

SYSTEM = {"feature": "mfcc", "model": "svm"}


@pytest.fixture(scope="module")
def real(shared):
    """A detector of 300 SVD sentences, and 30 more by other speakers."""
    table = pd.read_csv(shared / "cohorts/phrase-balanced.csv").sample(330, random_state=0)
    table = table.assign(path=[shared / "cohorts" / path for path in table["path"]]).drop(
        columns="fold"
    )
    return vd.fit(table[:300], **SYSTEM, settings={"cohort": "all"}), list(table["path"][300:])


def codes(detector, paths, change, tmp_path):
    random = np.random.default_rng(0)
    for number, path in enumerate(paths):
        (tmp_path / f"{number}.wav").write_bytes(change(samples_of(path), random))
    return pd.Series([result.code for result in detector.predict(tmp_path)])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        *((name, "ok") for name in [*HARMLESS, "AAC at 64 kb/s"]),
        *(
            (name, "too_noisy")
            for name in ("Pink noise at 30 dB", "Pink noise at 15 dB", "A quiet room")
        ),
        ("Telephone band, saved at 44.1 kHz", "narrowband"),
        ("Clipped at eight times full scale", "clipped"),
        ("Opus at 10 kb/s", "too_compressed"),
        ("MP3 at 16 kb/s", "narrowband"),
    ],
)
def test_each_change_gets_its_reason(real, tmp_path, change, reason):
    assert codes(*real, (HARMLESS | HARMFUL)[change], tmp_path).eq(reason).mean() >= 0.8


def test_other_sounds_and_tasks_get_no_score(real, shared):
    detector, _ = real
    sounds = [f for f in shared.glob("sounds/*/") if f.name not in ("baby-cry", "person-sneeze")]
    glottis = shared / "svd-downloads/zenodo/healthy.zip/1/vowels/1-a_n-egg.egg"
    assert [
        result.path for result in detector.predict([*sounds, glottis]) if result.score is not None
    ] == []
    vowels = detector.predict(sorted(shared.glob("svd/*/vowels/*.flac"))[::20])
    assert {result.status for result in vowels} == {
        "wrong task (this is a held vowel; record running speech)"
    }


def test_the_sickest_voices_are_voices(shared):
    severe = pd.read_csv(shared / "pvqd/pvqd.csv").query("severity >= 60")["path"]
    voices = [trimmed(samples_of(shared / "pvqd" / path)) for path in severe]
    assert min(classify_sound(voice)[0] for voice in voices) > 0.5


def test_tones_and_noise_get_no_score_unless_asked(checkpoint, run, tmp_path):
    detector, time = vd.Detector.load(checkpoint), np.arange(24000) / 16000
    sounds = [
        0.1 * np.sin(2 * np.pi * 220 * time),
        0.1 * np.random.default_rng(0).normal(size=24000),
    ]
    assert all(result.code == "not_a_voice" for result in detector.predict(sounds, 16000))
    (tmp_path / "tone.wav").write_bytes(HARMLESS["Unchanged"](sounds[0], None))
    row = pd.read_csv(io.StringIO(run("predict", checkpoint, tmp_path, "--unchecked").out)).iloc[0]
    assert (row["status"], 0 <= row["score"] <= 1) == ("unchecked", True)


def test_a_format_1_checkpoint_gets_the_checks_that_need_nothing_stored(shared, tmp_path):
    files = list(shared.parent.glob("released/format-1/results/wsn-mlp-*/fold0/model.ckpt"))
    if not files:
        pytest.skip("no released/ beside VOICEDETECT_TEST_DATA")
    detector, paths = vd.Detector.load(files[0]), [shared / "svd/6/sentences/6-phrase.flac"]
    assert not detector.preparation.find_voice
    for change, reason in (
        ("MP3 at 16 kb/s", "narrowband"),
        ("Clipped at eight times full scale", "clipped"),
    ):
        assert codes(detector, paths, HARMFUL[change], tmp_path)[0] == reason
    assert detector.predict(shared / "sounds/rain")[0].code == "not_a_voice"


@pytest.mark.parametrize("cutoff_hz", [2500, 3400, 5000])
def test_the_real_bandwidth_is_found_at_any_rate(voices, cutoff_hz):
    voice = samples_of(voices["path"][1])
    voice += np.random.default_rng(0).normal(0, voice.std() / 20, len(voice))  # breath
    assert measure_channel(voice).bandwidth_hz > 7000
    assert measure_channel(low_pass(voice, cutoff_hz)).bandwidth_hz == pytest.approx(
        cutoff_hz, abs=350
    )


@given(st.integers(8000, 40000), st.floats(22, 45), st.floats(0, 1.2), st.booleans())
def test_trimming_finds_the_voice_in_a_room_and_after_a_click(voices, pad, snr_db, slope, click):
    voice = trimmed(samples_of(voices["path"][0]))
    heard = with_noise(voice, snr_db, np.random.default_rng(pad), pad, slope).astype(np.float32)
    heard[1000:1020] += 0.9 * click
    assert len(trimmed(heard)) == pytest.approx(len(voice), abs=2400)
    assert len(Preparation(find_voice=False)(heard)) == len(heard[sound_span(heard)])


def test_a_fading_vowel_is_no_room():
    (path,) = Demo(task="a", speakers=4).read(Cache()).table["path"][:1]
    vowel = soxr.resample(trimmed(samples_of(path)), 16000, 32000)
    fading = vowel * np.where(np.arange(len(vowel)) < 8000, 1, 0.15).astype(np.float32)
    assert len(trimmed(fading)) > 0.97 * len(vowel)


@pytest.mark.parametrize("count", [8, 40])
def test_few_training_recordings_make_wide_limits(count):
    paths = Demo(speakers=100).read(Cache()).table["path"]
    measured = [SignalStats.measure(trimmed(samples_of(path))) for path in paths]
    limits = Limits.around(measured[:count], count, 8000)
    assert sum(limits.refusal(own, 8000) is not None for own in measured[40:]) <= 3


@pytest.mark.slow
def test_a_detector_accepts_what_it_was_shown_to_withstand(tmp_path):
    """The patients' pitch is far lower, which MP3 leaves alone."""
    table = Demo(speakers=72).read(Cache()).table
    table["label"] = np.where(table["sex"] == "male", "pathological", "healthy")
    settings = {"augment": "mp3", "feature": "quality", "cohort": "all"}
    tried, untried = (
        vd.fit(table[:64], settings=settings | {"try_degradations": t}) for t in (None, False)
    )
    assert any(name.startswith("MP3") for name in tried.card["withstands"])
    assert only_model(tried).limits.kbps < 24 < only_model(untried).limits.kbps


@pytest.mark.slow
def test_a_detector_still_refuses_what_changes_its_decisions():
    """The demo's patients are breathier, which noise mimics."""
    table = Demo(speakers=72).read(Cache()).table
    detector = vd.fit(table, feature="quality", settings={"try_degradations": True})
    assert detector.card["decisions_changed_by"]["noise at 20 dB"] > 0.25
    noisy = with_noise(samples_of(table["path"][0]), 15, np.random.default_rng(0), slope=0)
    assert detector.predict(noisy, 16000)[0].code == "too_noisy"


def test_tests_score_everything_and_count_what_predict_would_refuse(
    train, run, checkpoint, tmp_path
):
    result = train("feature=mfcc", "model=svm", "mp3_kbps=8")
    coded = predictions_in(result.folder, "*mp3_8/fold0/predictions.csv")
    assert coded["score"].notna().all()
    assert "`predict` would refuse 8 of the 8 recordings" in result.out
    assert pd.read_csv(result.folder / "summary.csv")["refused"].max() == 8

    vowels = Demo(task="a", speakers=12, seed=1).read(Cache()).table
    data = write_manifest(tmp_path / "my.csv", vowels)
    result = run(
        "evaluate",
        f"checkpoint={checkpoint}",
        *data,
        "same_speakers=false",
        f"out={tmp_path / 'e'}",
    )
    tested = predictions_in(tmp_path / "e", "predictions.csv")
    assert "12 wrong task" in result.out
    assert tested["status"].tolist() == [
        p.status for p in vd.Detector.load(checkpoint).predict(tested["path"])
    ]


@pytest.fixture(scope="module")
def sentences(shared):
    """Limits from 150 speakers, and 12 others."""
    sounds = [samples_of(file) for file in sorted(shared.glob("svd/*/sentences/*.flac"))[::5][:162]]
    return Limits.around(
        [SignalStats.measure(trimmed(x)) for x in sounds[:150]], 150, 8000
    ), sounds[150:]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("Clipped, then filtered", "clipped"),
        ("A low-cut filter at 80 Hz", "ok"),
        ("A fan at 20 dB", "too_noisy"),
        ("Two takes, 2 s apart", "ok"),
        ("An echo 5 dB down", "too_much_echo"),
        ("The first 0.6 s", "too_short"),
        ("A knock 1 s before", "ok"),
    ],
)
def test_everyday_mishaps_get_their_reason(sentences, tmp_path, change, reason):
    (limits, sounds), file, given = sentences, tmp_path / "changed.wav", []
    for sound in sounds:
        file.write_bytes((HARMFUL | HARMLESS)[change](sound, np.random.default_rng(0)))
        refusal = limits.refusal(SignalStats.measure(trimmed(samples_of(file))), 8000)
        given.append(refusal.code if refusal else "ok")
    assert given.count(reason) >= 9, given


def test_noise_under_a_held_vowel_is_not_taken_for_breath(shared):
    vowels = [trimmed(samples_of(f)) for f in sorted(shared.glob("svd/*/vowels/*.flac"))[::3]]
    limits = Limits.around([*map(SignalStats.measure, vowels[:150])], 150, 8000)
    noisy = [with_noise(x, 20, np.random.default_rng(0)) for x in vowels[150:]]
    clean, refused = (
        np.mean([limits.refusal(SignalStats.measure(x), 8000) is not None for x in group])
        for group in (vowels[150:], noisy)
    )
    assert clean < 0.1 < 0.7 < refused


@pytest.mark.parametrize("feature", ["wsn", "mel", "fusion"])
def test_infrasound_does_not_move_a_score(voices, feature):
    detector, voice = (
        vd.fit(voices[:16], feature=feature, model="svm"),
        samples_of(voices["path"][20]),
    )
    voice = trimmed(voice)
    time = np.arange(len(voice)) / 16000
    rumble = sum(np.sin(2 * np.pi * hz * time) for hz in (9, 23, 38)) * np.hanning(len(time))
    plain, rumbling = detector.predict([voice, voice + rumble * voice.std() / 10], 16000, False)
    assert rumbling.score == pytest.approx(plain.score, abs=0.002)


@given(st.integers(8000, 60000))
def test_a_long_pause_is_shortened(voices, gap):
    voice = trimmed(samples_of(voices["path"][0]))
    pause = np.random.default_rng(gap).normal(0, voice.std() / 1000, gap).astype(np.float32)
    assert len(Preparation()(np.r_[voice, pause, voice])) == pytest.approx(2 * len(voice), abs=4000)
    assert len(Preparation()(voice)) == pytest.approx(len(voice), abs=50)


def test_an_aphonic_voice_is_not_taken_for_a_noisy_room(shared):
    def measured(visits):
        return [
            SignalStats.measure(trimmed(samples_of(shared / f"svd/{v}/vowels/{v}-a_n.flac")))
            for v in visits
        ]

    healthy = pd.read_csv(shared / "cohorts/a-balanced.csv").query("label == 'healthy'")["path"]
    limits = Limits.around(measured(path.split("/")[2] for path in healthy[:100]), 100, 8000)
    rows = pd.read_csv(shared / "svd/voice_data.csv").query("SprecherID in (1412, 1364, 2396)")
    visits = [v for v in rows["AufnahmeID"] if (shared / f"svd/{v}/vowels").is_dir()]
    aphonic = [own for own in measured(visits) if own.channel.aperiodic_db > -4]
    assert aphonic
    assert not any("too_noisy" in (limits.refusal(stats, 8000) or ()) for stats in aphonic)


@pytest.mark.parametrize("stray", ["breath", "beep", "louder room"])
def test_what_is_not_of_the_voice_is_trimmed(voices, stray):
    voice, random = trimmed(samples_of(voices["path"][0])), np.random.default_rng(0)
    before = {
        "breath": np.r_[random.normal(0, 0.2, 11000) * np.hanning(11000), np.zeros(6000)],
        "beep": np.r_[np.sin(np.arange(11000) * np.pi / 8), np.zeros(6000)],
        "louder room": random.normal(0, 0.1, 32000),
    }[stray]
    heard = np.r_[before * voice.std(), voice].astype(np.float32)
    assert len(trimmed(heard)) == pytest.approx(len(voice), abs=2400)


def test_takes_far_apart_are_still_a_voice(voices):
    voice = samples_of(voices["path"][0])
    assert (
        SignalStats.measure(trimmed(np.r_[voice, np.zeros(30 * 16000, np.float32), voice])).voice
        > 0.5
    )
