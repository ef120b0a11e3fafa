"""A round trip through the LAME encoder."""

import io
from typing import Any

import numpy as np

from voicedetect.audio import RATE
from voicedetect.audio.decode import decode_stream
from voicedetect.audio.lossy import encode
from voicedetect.errors import require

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
    decoded = decode_stream(io.BytesIO(encode_mp3(samples, kbps))).samples
    return np.round(decoded[_DELAY : _DELAY + len(samples)] * 32768) / 32768
