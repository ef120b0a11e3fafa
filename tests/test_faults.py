"""Clipping and dropouts are found, and nothing else is taken for them."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import soxr
from helpers import samples_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter1d

import voicedetect as vd
from voicedetect.audio.frames import running_max
from voicedetect.audio.prepare import trimmed
from voicedetect.audio.stats import MOST_CLIPPING, MOST_DROPOUTS, SignalStats, clipping, dropouts
from voicedetect.corpora.demo import Demo
from voicedetect.runtime.limits import Limits
from voicedetect.storage.cache import Cache


@pytest.fixture(scope="module")
def vowel(private_folders):
    return trimmed(samples_of(Demo(task="a", speakers=4).read(Cache()).table["path"][0]))


def at_48_khz(samples, change):
    return soxr.resample(change(soxr.resample(samples, 16000, 48000)), 48000, 16000)


def with_gaps(samples, length):
    def change(fine):
        return np.where(np.arange(len(fine)) % 12000 < 12000 - length, fine, 0)

    return at_48_khz(samples, change)


@pytest.mark.parametrize("length", [128, 384, 2880])
def test_gaps_are_found_after_resampling_and_under_an_offset(vowel, length):
    assert dropouts(vowel) == 0
    assert dropouts(with_gaps(vowel, length)) > 1
    assert dropouts(with_gaps(vowel, length) + np.float32(0.1)) > 1


def test_one_gap_in_a_long_vowel_is_tolerated(vowel):
    held = np.resize(vowel, 4 * 16000)
    held[8000:8128] = 0
    assert 0 < dropouts(held) < MOST_DROPOUTS


def test_a_noise_gate_and_clipped_peaks_are_no_dropouts(voices):
    for path in voices["path"][:8]:
        voice = samples_of(path)
        frames = voice[: len(voice) // 160 * 160].reshape(-1, 160)
        is_open = frames.std(axis=1, keepdims=True) > frames.std(axis=1).max() / 20
        assert dropouts(trimmed((frames * is_open).ravel())) == 0
        assert dropouts(trimmed(voice.clip(-voice.std(), voice.std()))) == 0


@pytest.mark.parametrize("sides", [(-1, 1), (-9, 1), (-1, 9)])
def test_clipping_is_found_on_either_side_at_any_gain(vowel, sides):
    ceiling = min(vowel.max(), -vowel.min()) / 2
    clipped = vowel.clip(*np.multiply(sides, ceiling)) / 10
    assert clipping(vowel) < MOST_CLIPPING < clipping(clipped)


def test_clipping_is_found_after_resampling(vowel):
    assert clipping(at_48_khz(vowel, lambda x: x.clip(-x.std(), x.std()))) > MOST_CLIPPING


def test_a_tone_that_is_sampled_alike_in_every_period_is_not_clipped():
    noise = np.random.default_rng(0).normal(0, 0.001, 16000)
    for period in range(16, 130, 7):
        for phase in (0, 0.3, 0.5):
            assert clipping(np.cos(2 * np.pi * (np.arange(16000) + phase) / period) + noise) == 0


def test_coarse_samples_are_not_clipped(vowel):
    assert clipping(np.round(vowel / vowel.max() * 12)) < MOST_CLIPPING


def test_a_pure_falsetto_is_not_clipped():
    tone = np.sin(2 * np.pi * 433 * np.arange(16000) / 16000).astype(np.float32)
    assert not SignalStats.measure(tone).is_clipped()
    assert SignalStats.measure(tone.clip(-0.7, 0.7)).is_clipped()


def test_predict_gives_no_score_with_dropouts(checkpoint, voices):
    detector, voice = vd.Detector.load(checkpoint), samples_of(voices["path"][20])
    whole, broken = detector.predict([voice, with_gaps(voice, 384)], 16000)
    assert (whole.code, broken.code, broken.score) == ("ok", "dropouts", None)


def test_only_training_on_clipped_recordings_admits_them(vowel):
    clipped = replace(SignalStats.measure(vowel), clipping=0.6)
    stored = {name: value for name, value in asdict(Limits(0)).items() if name != "clipping"}
    assert Limits(**stored).refusal(clipped, 8000).code == "clipped"
    assert Limits(**stored | {"plateau": 0.3}).refusal(clipped, 8000) is None
    trained = Limits.around([clipped] * 8, 8, 8000)
    assert trained.refusal(clipped, 8000) is None
    assert Limits(**stored).widened(trained).refusal(clipped, 8000) is None


@pytest.mark.parametrize(
    "pattern",
    ["voiced/**/*.hea", "svd/*/vowels/*.flac", "pvqd/*/a.flac", "ordinary/librispeech/*.flac"],
)
def test_real_recordings_have_neither(shared, pattern):
    files = sorted(shared.glob(pattern))[::5]
    voices = [trimmed(samples_of(file)) for file in files]
    assert max(map(dropouts, voices)) <= MOST_DROPOUTS
    assert sum(clipping(voice) > MOST_CLIPPING for voice in voices) <= 1


@given(st.integers(1, 300), st.integers(0, 40), st.integers(0, 40))
def test_the_running_maximum_is_scipys(length, before, after):
    values = np.random.default_rng(length).normal(size=(2, length))
    size = before + after + 1
    expected = maximum_filter1d(values, size, origin=before - size // 2)
    np.testing.assert_array_equal(running_max(values, before, after), expected)
