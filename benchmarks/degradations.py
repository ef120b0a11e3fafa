"""What rooms, phones and codecs do to 16 kHz samples. Each gives the bytes of a file."""

import io
from collections.abc import Callable

import numpy as np
import soxr
from scipy.signal import butter, fftconvolve, sosfilt

from voicedetect.audio import RATE
from voicedetect.audio.augment import encode
from voicedetect.audio.decode import decode
from voicedetect.audio.prepare import trimmed

Degradation = Callable[[np.ndarray, np.random.Generator], bytes]


def saved(samples: np.ndarray, rate: int = RATE, codec: str = "pcm_s16le", kbps: int = 0) -> bytes:
    container = {"aac": "ipod", "libopus": "ogg", "libmp3lame": "mp3"}.get(codec, "wav")
    return encode(soxr.resample(samples, RATE, rate).clip(-1, 1), codec, container, kbps, rate)


def with_noise(
    samples: np.ndarray, snr_db: float, random: np.random.Generator, pad: int = 0, slope: float = 1
) -> np.ndarray:
    """Power falls as frequency to the `slope`: 0 is white, 1 is pink."""
    padded = np.pad(samples, pad)
    spectrum = np.fft.rfft(random.standard_normal(len(padded)))
    noise = np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** (slope / 2), len(padded))
    return padded + noise / noise.std() * samples.std() * 10 ** (-snr_db / 20)


def between_noise(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noisy = with_noise(samples, 30, random, pad=2 * RATE)
    noisy[2 * RATE : -2 * RATE] = samples
    return noisy


def with_fan(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise = sosfilt(butter(4, 1000, fs=RATE, output="sos"), random.standard_normal(len(samples)))
    return samples + noise / noise.std() * samples.std() / 10


def with_hum(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    phase = 2 * np.pi * random.choice([50, 60]) * np.arange(len(samples)) / RATE
    hum = np.sum([np.sin(n * phase + random.uniform(0, 6)) / n for n in range(1, 7)], axis=0)
    return samples + hum / hum.std() * samples.std() * 10 ** (-30 / 20)


def with_echo(samples: np.ndarray, below_db: float, random: np.random.Generator) -> np.ndarray:
    """It dies away by 60 dB in 0.4 s."""
    room = random.standard_normal(taps := RATE * 4 // 10) * np.geomspace(1, 1e-3, taps)
    return fftconvolve(samples, np.r_[1, room / np.linalg.norm(room) * 10 ** (-below_db / 20)]) / 2


def two_takes(samples: np.ndarray, seconds: int, random: np.random.Generator) -> np.ndarray:
    pause = random.standard_normal(seconds * RATE) * samples.std() * 10 ** (-55 / 20)
    return np.r_[samples, pause, samples]


def knock(random: np.random.Generator) -> np.ndarray:
    return 0.2 * random.standard_normal(RATE // 4) * np.geomspace(1, 0.02, RATE // 4)


def clipped(samples: np.ndarray) -> np.ndarray:
    return (8 * samples / abs(samples).max()).clip(-1, 1)


def low_cut(samples: np.ndarray, order: int, hz: float) -> np.ndarray:
    return sosfilt(butter(order, hz, "high", fs=RATE, output="sos"), samples)


def telephone(samples: np.ndarray) -> np.ndarray:
    return sosfilt(butter(6, [300, 3400], "band", fs=RATE, output="sos"), samples)


HARMLESS: dict[str, Degradation] = {
    "Unchanged": lambda x, _: saved(x),
    "48 kHz, 24-bit": lambda x, _: saved(x, 48000, "pcm_s24le"),
    "Gain of -12 dB": lambda x, _: saved(x / 4),
    "0.5 s of silence at each end": lambda x, _: saved(np.pad(x, RATE // 2)),
    "A click 1 s before": lambda x, _: saved(np.r_[0.9, -0.9, 0.9, np.zeros(RATE), x]),
    "A knock 1 s before": lambda x, random: saved(np.r_[knock(random), np.zeros(RATE), x]),
}
HARMFUL: dict[str, Degradation] = {
    "Pink noise at 30 dB": lambda x, random: saved(with_noise(x, 30, random)),
    "Pink noise at 20 dB": lambda x, random: saved(with_noise(x, 20, random)),
    "Pink noise at 15 dB": lambda x, random: saved(with_noise(x, 15, random)),
    "Noise at 30 dB for 2 s at each end only": lambda x, random: saved(between_noise(x, random)),
    "A quiet room": lambda x, random: saved(with_noise(x, 35, random, pad=2 * RATE)),
    "Telephone band, saved at 44.1 kHz": lambda x, _: saved(telephone(x), 44100),
    "Clipped at eight times full scale": lambda x, _: saved(clipped(x)),
    "Clipped, then filtered": lambda x, _: saved(low_cut(clipped(x), 1, 30) / 2),
    "A low-cut filter at 80 Hz": lambda x, _: saved(low_cut(x, 2, 80)),
    "A fan at 20 dB": lambda x, random: saved(with_fan(x, random)),
    "Mains hum at 30 dB": lambda x, random: saved(with_hum(x, random)),
    "An echo 20 dB down": lambda x, random: saved(with_echo(x, 20, random)),
    "An echo 10 dB down": lambda x, random: saved(with_echo(x, 10, random)),
    "An echo 5 dB down": lambda x, random: saved(with_echo(x, 5, random)),
    "Two takes, 2 s apart": lambda x, random: saved(two_takes(x, 2, random)),
    "The first 0.6 s": lambda x, _: saved(trimmed(x)[: RATE * 6 // 10]),
    "AAC at 64 kb/s": lambda x, _: saved(x, 44100, "aac", 64),
    "Opus at 10 kb/s": lambda x, _: saved(x, 48000, "libopus", 10),
    "Opus at 10 kb/s, saved as WAV": lambda x, _: saved(
        decode(io.BytesIO(saved(x, 48000, "libopus", 10))).samples
    ),
    "MP3 at 16 kb/s": lambda x, _: saved(x, RATE, "libmp3lame", 16),
}
