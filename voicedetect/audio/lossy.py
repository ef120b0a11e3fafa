"""A round trip through the codecs of phones and calls."""

import io

import av
import numpy as np

from voicedetect.audio import RATE
from voicedetect.audio.decode import decode_stream

_ENCODERS = {"aac": ("aac", "ipod"), "opus": ("libopus", "ogg")}  # with their containers


def encode(
    samples: np.ndarray,
    encoder: str,
    container: str,
    kbps: int,
    rate: int = RATE,
    **container_options: str,
) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format=container, container_options=container_options) as output:
        track = output.add_stream(encoder, rate=rate, layout="mono")
        assert isinstance(track, av.AudioStream)
        track.codec_context.bit_rate = kbps * 1000
        planar = np.ascontiguousarray(samples[None], dtype=np.float32)
        frame = av.AudioFrame.from_ndarray(planar, format="fltp", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*track.encode(frame), *track.encode(None)])
    return file.getvalue()


def round_trip(samples: np.ndarray, codec: str, kbps: int) -> np.ndarray:
    coded = encode(samples, *_ENCODERS[codec], kbps)
    return decode_stream(io.BytesIO(coded)).samples[: len(samples)]
