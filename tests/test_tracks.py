"""Files with several audio tracks."""

from pathlib import Path

import av
import numpy as np
import pytest
import soxr
from helpers import samples_of

from voicedetect.audio.decode import content_digest, decode
from voicedetect.errors import UnusableAudio


def write_tracks(path, *tracks, rate=16000):
    with av.open(str(path), "w") as output:
        streams = [output.add_stream("pcm_f32le", rate=rate, layout="mono") for _ in tracks]
        for stream, samples in zip(streams, tracks, strict=True):
            planes = np.asarray(samples, np.float32)[None]
            frame = av.AudioFrame.from_ndarray(planes, format="flt", layout="mono")
            frame.sample_rate, frame.pts = rate, 0
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize("noise", [0, 0.001, 0.05])
def test_the_track_with_the_voice_is_used(voices, tmp_path, noise):
    voice = soxr.resample(samples_of(voices["path"][0]), 16000, 32000)
    unused = np.random.default_rng(0).normal(0, noise, len(voice) + 5000)
    file = write_tracks(tmp_path / "a.mkv", unused, voice, rate=32000)
    audio = decode(file, keep_rate=True)
    np.testing.assert_array_equal(audio.samples, voice)
    assert audio.remark == "used audio track 2 of 2"


def test_of_tracks_with_one_voice_the_first_is_used(voices, tmp_path):
    voice = samples_of(voices["path"][0])
    file = write_tracks(tmp_path / "a.mkv", voice, 1.2 * voice)
    np.testing.assert_array_equal(samples_of(file), voice)


def test_different_voices_are_refused_until_a_track_is_chosen(voices, tmp_path):
    first, second = (samples_of(path) for path in voices["path"][:2])
    file = write_tracks(tmp_path / "a.mkv", first, second)
    with pytest.raises(UnusableAudio, match=r"different voices.*#track=1"):
        decode(file)
    np.testing.assert_array_equal(samples_of(f"{file}#track=2"), second)
    np.testing.assert_array_equal(samples_of(f"{file}#t=0,1&channel=1&track=2"), second[:16000])
    assert content_digest(Path(f"{file}#track=1")) != content_digest(Path(f"{file}#track=2"))
    for number in (0, 3):
        with pytest.raises(UnusableAudio, match=f"no audio track {number} .it has 2"):
            samples_of(f"{file}#track={number}")
