"""Audio files as people really have them."""

import zipfile
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr
from helpers import samples_of, write_audio
from scipy.signal import lfilter

from voicedetect.audio import channels, media
from voicedetect.audio import decode as decoding
from voicedetect.audio.augment import Augmentation, Augmented
from voicedetect.audio.decode import content_digest, decode, from_array
from voicedetect.audio.files import scan
from voicedetect.errors import UnusableAudio
from voicedetect.experiment.compose import shipped
from voicedetect.runtime.sources import list_sources, read


@pytest.fixture(scope="module")
def voice(voices):
    return samples_of(voices["path"][0])


@pytest.fixture(scope="module")
def other(voices, voice):
    return np.resize(samples_of(voices["path"][1]), len(voice))


@pytest.fixture(scope="module")
def long(voices):
    return np.concatenate([samples_of(path) for path in voices["path"][:8]])[: 6 * 16000]


def saved(path, *channels, rate=16000, subtype="PCM_16", **options):
    soundfile.write(path, np.stack(channels, axis=1), rate, subtype, **options)
    return path


def changed(file, change):
    file.write_bytes(change(file.read_bytes()))
    return file


def pcm(samples):
    return (samples * 32768).astype("<i2")


def nsp(path, *chunks):
    def chunk(name, content):
        return name + len(content).to_bytes(4, "little") + content

    header = bytes(20) + np.array([16000, 0, 0], "<u4").tobytes()
    body = b"".join(chunk(*each) for each in [(b"HEDR", header), *chunks])
    path.write_bytes(chunk(b"FORMDS16", body))
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"endian": "BIG"},
        {"endian": "BIG", "subtype": "PCM_24"},
        {"endian": "BIG", "subtype": "FLOAT"},
        *({"format": name} for name in ("NIST", "RF64", "W64", "CAF", "AU", "AIFF")),
    ],
    ids=str,
)
def test_pcm_in_any_container_is_exact_and_refused_when_cut(tmp_path, voice, options):
    file = saved(tmp_path / "a.wav", voice, **options)
    audio = decode(file)
    np.testing.assert_allclose(audio.samples, voice, atol=4e-5)
    assert (audio.codec[:4], audio.lossy, audio.kbps, audio.remark) == ("pcm_", False, 0, "")
    with pytest.raises(UnusableAudio, match="cut short"):
        decode(changed(file, lambda content: content[: len(content) // 2]))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "libmp3lame"), ("a.wma", "wmav2"), ("a.webm", "libopus")]
)
def test_a_lossy_file_that_states_its_length_is_refused_when_cut(tmp_path, long, name, codec):
    with av.open(tmp_path / name, "w") as output:
        track = output.add_stream(codec, rate=16000, layout="mono")
        track.codec_context.bit_rate = 32000
        frame = av.AudioFrame.from_ndarray(long[None], format="fltp", layout="mono")
        frame.sample_rate, frame.pts = 16000, 0
        output.mux([*track.encode(frame), *track.encode(None)])
    audio = decode(tmp_path / name)
    assert audio.lossy
    assert audio.kbps == pytest.approx(32, rel=0.25)
    assert len(audio.samples) == pytest.approx(len(long), rel=0.03)
    with pytest.raises(UnusableAudio, match="cut short"):
        decode(changed(tmp_path / name, lambda content: content[: len(content) // 2]))


def test_amr_keeps_its_pauses(tmp_path):
    speech, pause = b"\x3c" + bytes(range(31)), b"\x7c"
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + 30 * speech + 20 * pause + 50 * speech)
    audio = decode(tmp_path / "a.amr")
    assert (audio.codec, audio.source_rate, len(audio.samples)) == ("amr_nb", 8000, 32000)
    assert not audio.remark


@pytest.mark.parametrize("size", [0, 36, 10**6, 2**32 - 1])
def test_a_wrong_riff_size_does_not_matter(tmp_path, voice, size):
    file = write_audio(tmp_path / "a.wav", voice)
    changed(file, lambda content: content[:4] + size.to_bytes(4, "little") + content[8:])
    np.testing.assert_array_equal(samples_of(file), voice)


@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AIFF", "CAF"])
def test_samples_beyond_a_stale_header_are_noticed(tmp_path, voice, container):
    file = saved(tmp_path / "a.wav", voice[:8000], format=container)
    with pytest.raises(UnusableAudio, match="follow the end that its header states"):
        decode(changed(file, lambda content: content + pcm(voice[8000:]).tobytes()))


@pytest.mark.parametrize(
    "tail",
    [b"iXML" + (9000).to_bytes(4, "little") + 9000 * b"x", b"ID3" + 9000 * b"x", bytes(9000)],
)
def test_tags_and_padding_after_the_samples_are_not(tmp_path, voice, tail):
    file = changed(write_audio(tmp_path / "a.wav", voice), lambda content: content + tail)
    np.testing.assert_array_equal(samples_of(file), voice)


@pytest.mark.parametrize("junk", [bytes(4096), b"saved by a recorder " * 200], ids=len)
def test_bytes_after_an_mp3_change_nothing(tmp_path, voice, junk):
    file = write_audio(tmp_path / "a.mp3", voice, codec="libmp3lame")
    clean = samples_of(file)
    np.testing.assert_array_equal(samples_of(changed(file, lambda content: content + junk)), clean)


def test_one_bad_packet_is_skipped_and_stated(tmp_path, long):
    file = write_audio(tmp_path / "a.mp3", long, codec="libmp3lame")
    length = len(samples_of(file))
    with av.open(file) as container:
        at = [packet.pos for packet in container.demux()][50] + 4
    audio = decode(changed(file, lambda content: content[:at] + 20 * b"\xff" + content[at + 20 :]))
    assert len(audio.samples) == length - 576
    assert audio.remark == "0.6% of the audio was damaged and skipped"


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.aac", "aac"), ("a.opus", "libopus")],
)
def test_much_damage_is_refused(tmp_path, long, name, codec):
    def zeroed(content):
        fifth = len(content) // 5
        return content[: 2 * fifth] + bytes(fifth) + content[3 * fifth :]

    with pytest.raises(UnusableAudio, match="% of it is damaged"):
        decode(changed(write_audio(tmp_path / name, long, codec=codec), zeroed))


def test_channels_are_averaged_only_if_that_filters_nothing(tmp_path, voice):
    alike = from_array(np.stack([voice, 0.5 * voice]), 16000)
    np.testing.assert_allclose(alike.samples, 0.75 * voice, atol=1e-6)
    hiss = 0.002 * np.random.default_rng(0).standard_normal(len(voice))
    for delay in (3, 8, 37, 1500):
        second = 0.4 * lfilter([0.6], [1, -0.4], np.roll(voice, delay)) + hiss
        audio = from_array(np.stack([voice, second]).astype(np.float32), 16000)
        np.testing.assert_allclose(audio.samples, voice, atol=1e-6)
        assert audio.remark.startswith("used channel 1 of 2")


@pytest.mark.parametrize(
    ("kind", "at"),
    [("opposite phase", 0), ("silent", 1), ("only noise", 1), ("electroglottograph", 1)],
)
def test_a_channel_that_would_spoil_the_voice_is_dropped(tmp_path, voice, kind, at):
    dull = lfilter([1], np.poly([0.95] * 3), voice)
    spoiler = {
        "opposite phase": -voice,
        "silent": 0 * voice,
        "only noise": 0.01 * np.random.default_rng(0).standard_normal(len(voice)),
        "electroglottograph": 0.9 * dull / np.abs(dull).max(),
    }[kind]
    pair = [spoiler, voice] if at else [voice, spoiler]
    audio = decode(saved(tmp_path / "a.wav", *pair, subtype="FLOAT"))
    np.testing.assert_array_equal(audio.samples, voice)
    assert audio.remark.startswith(f"used channel {at + 1} of 2")
    assert kind in audio.remark


def test_real_electroglottographs_are_dropped(shared):
    pairs = [
        (archive / name.replace("-egg.egg", ".nsp"), archive / name)
        for archive in (shared / "svd-downloads/zenodo").glob("*.zip")
        for name in zipfile.ZipFile(archive).namelist()
        if name.endswith(".egg")
    ]
    assert len(pairs) == 15
    for speech, egg in (map(samples_of, pair) for pair in pairs):
        np.testing.assert_array_equal(from_array(np.stack([egg, speech]), 16000).samples, speech)


def test_two_voices_are_refused_until_one_is_chosen(tmp_path, voice, other):
    chunks = [(b"SDA_", pcm(voice).tobytes()), (b"SD_B", pcm(other).tobytes())]
    woven = (b"SDAB", pcm(np.stack([voice, other], axis=1)).tobytes())
    for file in (
        saved(tmp_path / "a.wav", voice, other, subtype="FLOAT"),
        nsp(tmp_path / "a.nsp", *chunks),
        nsp(tmp_path / "b.nsp", woven),
    ):
        with pytest.raises(UnusableAudio, match="different voices.*#channel=1"):
            decode(file)
        np.testing.assert_array_equal(samples_of(f"{file}#channel=1"), voice)
        np.testing.assert_array_equal(samples_of(f"{file}#t=0.5,1&channel=2"), other[8000:16000])
        with pytest.raises(UnusableAudio, match="no channel 3"):
            samples_of(f"{file}#channel=3")


def test_two_people_who_take_turns_are_refused_despite_crosstalk(voice, other):
    first, second = np.pad(voice, (0, len(other))), np.pad(other, (len(voice), 0))
    first, second = first / first.std() / 20, second / second.std() / 20
    with pytest.raises(UnusableAudio, match="different voices"):
        from_array(np.stack([first + 0.35 * second, second + 0.35 * first]), 16000)


def test_nsp_ends_with_its_samples(tmp_path, voice):
    file = nsp(tmp_path / "a.nsp", (b"SDA_", pcm(voice).tobytes()), (b"NOTE", b"a note"))
    np.testing.assert_array_equal(samples_of(file), voice)
    with pytest.raises(UnusableAudio, match="cut short"):
        decode(changed(file, lambda content: content[:9000]))


def test_the_excerpt_is_bounded_and_keeps_each_channels_sound():
    excerpt, quiet = channels.LoudestSeconds(100), np.tile(np.float32([1e-3, -1e-3]), (2, 50))
    for second in range(5000):
        excerpt.add(quiet * np.float32([[900 if second == 7 else 1], [5 if second == 99 else 1]]))
    assert excerpt.samples().shape[1] <= 80 * 100
    assert excerpt.samples().max(axis=1) == pytest.approx([0.9, 0.005])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *[("a.wav", "pcm_s16le"), ("a.wav", "adpcm_ima_wav"), ("a.flac", "flac")],
        *[("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.opus", "libopus")],
    ],
)
def test_a_stretch_is_that_part_of_the_whole(tmp_path, long, name, codec):
    file = write_audio(tmp_path / name, long, codec=codec)
    whole = samples_of(file)
    for times, part in {
        "0.2,1": (3200, 16000),
        "3.5,4": (56000, 64000),
        "5": (80000, None),
    }.items():
        stretch, expected = samples_of(f"{file}#t={times}"), whole[slice(*part)]
        assert len(stretch) == len(expected)
        assert np.std(stretch - expected) <= 0.1 * np.std(expected)
    for times in ("5,9", "200,1000"):
        with pytest.raises(UnusableAudio, match="past the end"):
            samples_of(f"{file}#t={times}")


def test_stretches_cost_neither_a_whole_decode_nor_a_whole_hash(tmp_path, long, monkeypatch):
    file = write_audio(tmp_path / "a.flac", np.tile(long, 10), codec="flac")
    decoded, hashed = [], []
    values, digest = media.MediaSignal._values, decoding._digest
    monkeypatch.setattr(
        media.MediaSignal, "_values", lambda *a: decoded.append(a[1].samples) or values(*a)
    )
    monkeypatch.setattr(decoding, "_digest", lambda parts: hashed.append(parts) or digest(parts))
    assert len(samples_of(f"{file}#t=50,51")) == 16000
    assert sum(decoded) < 4 * 16000
    paths = [Path(f"{file}#t={start},{start + 1}") for start in range(20)]
    before = set(map(content_digest, paths))
    assert (len(before), len(hashed)) == (20, 1)
    write_audio(file, long, codec="flac")
    assert content_digest(paths[0]) not in before


def test_a_file_named_like_a_stretch_wins(tmp_path, voice, other):
    write_audio(tmp_path / "a.wav", voice)
    write_audio(tmp_path / "a.wav#t=0,1", other, container="wav")
    np.testing.assert_array_equal(samples_of(tmp_path / "a.wav#t=0,1"), other)


def test_wfdb_by_its_header(tmp_path, voice):
    (tmp_path / "r.hea").write_text(f"r 1 16000 {len(voice)}\nr.dat 16 32768/NU 16 0 0 0 0 voice\n")
    (tmp_path / "r.dat").write_bytes(pcm(voice).tobytes())
    np.testing.assert_array_equal(samples_of(tmp_path / "r.hea"), voice)
    np.testing.assert_array_equal(samples_of(tmp_path / "r.hea#t=0.5,1"), voice[8000:16000])
    assert (scan(tmp_path).audio, scan(tmp_path).passed_over) == ([tmp_path / "r.hea"], {})
    before = content_digest(tmp_path / "r.hea")
    changed(tmp_path / "r.dat", lambda content: content[::-1])
    assert content_digest(tmp_path / "r.hea") != before


def test_a_folder_gives_its_memos_and_names_the_rest(tmp_path, voice, caplog):
    write_audio(tmp_path / "memo.qta", soxr.resample(voice, 16000, 48000), 48000, "aac", 1, "mov")
    saved(tmp_path / "b.wav", voice, -voice)
    for name in ("a.xyz", ".DS_Store"):
        (tmp_path / name).touch()
    codecs = [read(path, None, 8000)[0].codec for _, path, *_ in list_sources(tmp_path)]
    assert codecs == ["pcm_s16le", "aac"]
    assert "not audio, by name: a.xyz (1 in all)" in caplog.text
    assert "hidden: .DS_Store (1 in all)" in caplog.text
    assert "b.wav: used channel 1 of 2" in caplog.text


NUMBERS = {
    "int32": lambda voice: pcm(voice).astype(np.int32),
    "int64": lambda voice: pcm(voice).astype(np.int64),
    "floats": lambda voice: pcm(voice).astype(float),
    "24 bits": lambda voice: pcm(voice).astype(np.int32) * 256 + 1,
    "32 bits": lambda voice: pcm(voice).astype(np.int32) * 65536,
    "32 bits in 64": lambda voice: pcm(voice).astype(np.int64) * 65536,
    "a list": lambda voice: voice.tolist(),
    "a tuple of integers": lambda voice: tuple(pcm(voice).tolist()),
    "a list of pairs": lambda voice: np.stack([voice, voice], axis=1).tolist(),
}


@pytest.mark.parametrize("form", NUMBERS)
def test_numbers_in_any_form_are_one_recording_at_its_level(voice, form):
    ((_, array, *_),) = list_sources(NUMBERS[form](voice))
    np.testing.assert_allclose(read(array, 16000, 8000)[0].samples, voice, atol=1e-6)


def test_lists_of_samples_are_several_recordings(voice):
    assert [len(array) for _, array, *_ in list_sources([voice.tolist(), voice[:9000]])] == [
        len(voice),
        9000,
    ]


def test_a_glottograph_that_is_no_duller_is_still_not_taken_for_the_voice(shared):
    folder = shared / "svd-downloads/zenodo/healthy.zip/1/vowels"
    speech, egg = samples_of(folder / "1-a_n.nsp"), samples_of(folder / "1-a_n-egg.egg")
    dull = lfilter([0.2], [1, -0.8], lfilter([0.2], [1, -0.8], speech)).astype(np.float32)
    sharp = np.diff(egg, prepend=0) / np.diff(egg).std() * dull.std()
    audio = from_array(np.stack([sharp, dull]).astype(np.float32), 16000)
    assert audio.remark.startswith("used channel 2 of 2")


def test_a_vowel_in_opus_does_not_burst(shared):
    """This copy makes FFmpeg's own decoder unstable."""
    vowel = decode(shared / "svd/1553/vowels/1553-a_n.flac")
    copy = Augmented(Augmentation(**shipped("augment")["everyday"]), seed=0, copy=0)
    assert abs(copy(vowel.samples, vowel.digest)).max() < 0.5
