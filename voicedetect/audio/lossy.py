"""Round trips through lossy codecs: LAME for MP3, and those of phones and calls."""

import io
from typing import Any

import av
import numpy as np

from voicedetect.audio import RATE
from voicedetect.audio.decode import decode
from voicedetect.errors import require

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
    return decode(io.BytesIO(coded)).samples[: len(samples)]


BIT_RATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)  # MPEG-2 layer III
_DELAY = 1105  # samples: LAME's 576 and the decoder's 529
# Without the header that states the delay, which FFmpeg's versions fill in differently.
_BARE = {"write_xing": "0"}


def bit_rates(setting: Any) -> list[int]:
    """The rates that an `mp3_kbps` setting names: none, one or a list."""
    rates = setting if isinstance(setting, list | tuple) else [] if setting is None else [setting]
    for kbps in rates:
        require(kbps in BIT_RATES, f"mp3_kbps must be among {BIT_RATES} at 16 kHz, not {kbps}.")
    return list(dict.fromkeys(map(int, rates)))


def encode_mp3(samples: np.ndarray, kbps: int) -> bytes:
    return encode(samples, "libmp3lame", "mp3", kbps, RATE, **_BARE)


def mp3_round_trip(samples: np.ndarray, kbps: int) -> np.ndarray:
    """The samples after coding and decoding to 16 bits, at the same length and with no delay."""
    decoded = decode(io.BytesIO(encode_mp3(samples, kbps))).samples
    return np.round(decoded[_DELAY : _DELAY + len(samples)] * 32768) / 32768
