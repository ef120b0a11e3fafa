import gc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from helpers import samples_of, write_audio
from hypothesis import given
from hypothesis import strategies as st

from voicedetect.audio import prepare, signals
from voicedetect.audio.augment import Augmentation, encode_mp3, mp3_round_trip
from voicedetect.audio.decode import decode, from_array
from voicedetect.audio.duplicates import copy_groups, signature
from voicedetect.audio.prepare import Preparation, check_usable, level_dbfs
from voicedetect.errors import UnusableAudio


@pytest.fixture(scope="module")
def voice(voices):
    return samples_of(voices["path"][0])


def similarity(first, second):
    length = min(len(first), len(second))
    return np.corrcoef(first[:length], second[:length])[0, 1]


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels"),
    [
        ("8 bit.wav", "pcm_u8", 16000, 1),
        ("24 bit.WAV", "pcm_s24le", 48000, 2),
        ("ä (1), ü.wav", "pcm_s32le", 192000, 1),
        ("http:x.wav", "pcm_f32le", 8000, 1),
        ("a.flac", "flac", 44100, 2),
        ("a.aiff", "pcm_s16be", 22050, 1),
        ("a.mp3", "libmp3lame", 44100, 2),
        ("a.m4a", "aac", 44100, 1),
        ("a.opus", "libopus", 48000, 1),
    ],
)
def test_every_format_decodes_in_time_and_level(tmp_path, voice, name, codec, rate, channels):
    source = soxr.resample(voice, 16000, rate)
    audio = decode(write_audio(tmp_path / name, source, rate, codec, channels))
    assert audio.source_rate == rate
    assert abs(len(audio.samples) - len(voice)) < 500
    assert similarity(audio.samples, voice) > 0.97
    assert level_dbfs(audio.samples) == pytest.approx(level_dbfs(voice), abs=0.7)


def test_lossless_copies_share_a_digest_and_match_soundfile(tmp_path, voice):
    copies = [
        write_audio(tmp_path / "a.flac", voice, codec="flac"),
        write_audio(tmp_path / "b.wav", voice, codec="pcm_s24le", channels=2),
        write_audio(tmp_path / "c.aiff", voice, codec="pcm_s16be"),
    ]
    assert {decode(copy).digest for copy in copies} == {from_array(voice, 16000).digest}
    np.testing.assert_array_equal(samples_of(copies[0]), soundfile.read(copies[0])[0])


def test_nsp_in_an_archive_decodes_to_its_stored_samples(shared):
    archive, member = shared / "svd-downloads/zenodo/healthy.zip", "1/vowels/1-a_n.nsp"
    content = zipfile.ZipFile(archive).read(member)
    stored = np.frombuffer(content[content.index(b"SDA_") + 8 :], "<i2")
    assert decode(archive / member).digest == from_array(stored, 50000).digest


def test_decoding_leaves_no_buffers_for_the_garbage_collector(voices):
    gc.collect()
    gc.disable()
    try:
        decode(Path(voices["path"][0]))
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_nsp(tmp_path, voice):
    def chunk(name, content):
        return name + len(content).to_bytes(4, "little") + content

    pcm = (voice * 32768).astype("<i2")
    header = bytes(20) + np.array([16000, len(pcm), 0xFFFF0000], "<u4").tobytes()
    body = chunk(b"HEDR", header) + chunk(b"SDA_", pcm.tobytes())
    (tmp_path / "a.nsp").write_bytes(chunk(b"FORMDS16", body))
    np.testing.assert_array_equal(samples_of(tmp_path / "a.nsp"), voice)


def test_latin_1_tags_are_no_obstacle(tmp_path, voice):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 16000, 1, "PCM_16") as file:
        file.artist = "M?ller"
        file.write(voice)
    content = (tmp_path / "a.wav").read_bytes()
    assert b"M?ller" in content
    (tmp_path / "a.wav").write_bytes(content.replace(b"M?ller", "Müller".encode("latin-1")))
    np.testing.assert_array_equal(samples_of(tmp_path / "a.wav"), voice)


def test_a_playlist_is_not_followed(tmp_path, voice):
    write_audio(tmp_path / "real.wav", voice)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile real.wav\n")
    with pytest.raises(UnusableAudio, match="unreadable"):
        decode(tmp_path / "list.wav")


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.wav", "pcm_s16le")])
def test_a_truncated_file_is_refused(tmp_path, voice, name, codec):
    file = write_audio(tmp_path / name, voice, codec=codec)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 4 * 2])
    with pytest.raises(UnusableAudio, match="unreadable"):
        decode(file)


def test_a_recording_past_the_limit_is_refused(tmp_path, voice, monkeypatch):
    monkeypatch.setattr(signals, "MAX_SECONDS", 0.5)
    with pytest.raises(UnusableAudio, match="longer than the limit"):
        decode(write_audio(tmp_path / "a.wav", voice))


@given(
    st.integers(0, 20000), st.integers(0, 20000), st.floats(-30, 6), st.sampled_from([4000, 8000])
)
def test_preparation_ignores_silence_and_gain(voice, before, after, gain_db, bandwidth_hz):
    preparation = Preparation(bandwidth_hz=bandwidth_hz)
    changed = np.pad(voice, (before, after)) * np.float32(10 ** (gain_db / 20))
    np.testing.assert_allclose(preparation(changed), preparation(voice), atol=1e-5)


def test_trimming_removes_room_noise_and_works_in_blocks(voice, monkeypatch):
    hiss = 1e-4 * np.random.default_rng(0).standard_normal(8000).astype(np.float32)
    padded = np.concatenate([hiss, voice, hiss])
    span = prepare.sound_span(padded)
    assert span.stop - span.start == len(Preparation()(voice)) < len(voice)
    monkeypatch.setattr(prepare, "_BLOCK", 1000)
    assert prepare.sound_span(padded) == span


def test_a_quiet_whisper_is_usable_and_background_noise_is_not():
    random = np.random.default_rng(0)
    hiss = 10 ** (-60 / 20) * random.standard_normal(16000)
    check_usable(hiss * np.sin(np.linspace(0, 4 * np.pi, 16000)))  # whispered syllables
    check_usable(10 * hiss)  # a whispered vowel
    with pytest.raises(UnusableAudio, match="too short"):
        check_usable(np.bincount([1000, 15000]).astype(float))  # two clicks
    for silence in (hiss, random.integers(-1, 2, 16000) / 32768, np.full(16000, 0.2)):
        with pytest.raises(UnusableAudio, match="silent"):
            check_usable(silence)


@pytest.mark.parametrize("kbps", [8, 16, 128])
def test_mp3_has_its_bit_rate_and_keeps_length_and_timing(voice, kbps):
    long = np.tile(voice, 8)
    assert len(encode_mp3(long, kbps)) * 8 / (len(long) / 16) == pytest.approx(kbps, rel=0.06)
    coded = mp3_round_trip(voice, kbps)
    assert len(coded) == len(voice)
    assert 0.8 < similarity(coded, voice) < 1 - 1e-9


@pytest.mark.parametrize(
    "effect",
    [
        {"gain_db": [-6, -3]},
        {"noise_snr_db": [10, 20]},
        {"reverb_rt60_s": [0.2, 0.4]},
        {"band_limit_hz": [1000, 2000]},
        {"mp3_kbps": [16]},
    ],
)
def test_each_augmentation_changes_the_audio_repeatably(voice, effect):
    augmentation = Augmentation(probability=1, **effect)
    first, again = (augmentation(voice, np.random.default_rng(1)) for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert first.shape == voice.shape
    assert np.abs(first - voice).max() > 1e-3


def test_added_noise_has_the_asked_level(voice):
    noisy = Augmentation(probability=1, noise_snr_db=[20, 20])(voice, np.random.default_rng(0))
    assert level_dbfs(voice) - level_dbfs(noisy - voice) == pytest.approx(20, abs=1)


def test_copies_are_found_through_gain_rate_codec_and_silence(voices, voice):
    resampled = from_array(soxr.resample(voice, 16000, 8000), 8000).samples
    copies = [-0.2 * voice, resampled, mp3_round_trip(voice, 64), np.pad(voice, (777, 3000))]
    others = [samples_of(path) for path in voices["path"]]
    groups = copy_groups([signature(samples) for samples in others + copies])
    assert groups.tolist() == [*range(24), 0, 0, 0, 0]


def test_steady_tones_are_not_copies_of_each_other():
    random, time = np.random.default_rng(0), np.arange(16000) / 16000
    tones = [np.sin(2 * np.pi * hz * time) + 0.003 * random.normal(size=16000) for hz in [150] * 5]
    assert copy_groups([signature(tone) for tone in tones]).tolist() == list(range(5))
