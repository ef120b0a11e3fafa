"""Whether a sound is a voice, and whether it is a sustained vowel or speech.

A small network on statistics of the band under 3.8 kHz, so that it serves any sample rate.
`python -m benchmarks.fit_sound_classifier` fits it, and tests it on other speakers and sounds.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from voicedetect.audio import RATE
from voicedetect.audio.frames import framed, power_spectrum

WEIGHTS = Path(__file__).with_name("sound_classifier.json")
_WINDOW, _HOP, _FFT = 640, 160, 1024
_TOP_BIN = 3800 * _FFT // RATE
_LAGS = slice(RATE // 2 // 700, RATE // 2 // 60)  # at half the rate, which the band allows
_PIECE, _MOST_PIECES = 5 * RATE, 12
_BANDS, _CEPSTRA = 24, 12
_MELS = np.log1p(np.arange(_TOP_BIN) * RATE / _FFT / 700)
_CENTRES = np.linspace(_MELS[4], _MELS[-1], _BANDS + 2)
_MEL_FILTERS = (1 - np.abs(_MELS[:, None] - _CENTRES[1:-1]) / np.diff(_CENTRES)[0]).clip(0)
_DCT = np.cos(np.pi / _BANDS * np.outer(np.arange(_BANDS) + 0.5, range(1, _CEPSTRA + 1)))
_QUANTILES = (0.1, 0.5, 0.9)


def classify_sound(voice: np.ndarray) -> tuple[float, float]:
    """Returns the probabilities that a trimmed recording is a voice, and that it is speech."""
    pieces = np.array_split(voice, max(1, round(len(voice) / _PIECE)))
    spread = pieces[:: -(-len(pieces) // _MOST_PIECES)]
    features = np.stack([describe_sound(piece) for piece in spread])
    odds = [np.median(log_odds(features, _networks()[name])) for name in ("voice", "speech")]
    is_voice, is_speech = (float(1 / (1 + np.exp(-value.clip(-30, 30)))) for value in odds)
    return is_voice, is_speech


def log_odds(features: np.ndarray, layers: list) -> np.ndarray:
    """Runs a network whose `layers` are (weights, biases), with a tanh between them."""
    for weights, biases in layers[:-1]:
        features = np.tanh(features @ np.asarray(weights) + biases)
    return (features @ np.asarray(layers[-1][0]) + layers[-1][1])[:, 0]


def describe_sound(samples: np.ndarray) -> np.ndarray:
    """Returns the classifier's features: spectral shape and change, level, periodicity, pitch."""
    padded = np.pad(samples, (0, max(0, _WINDOW + 58 * _HOP - len(samples))), mode="wrap")
    frames = framed(padded, _WINDOW, _HOP)
    frames = (frames - frames.mean(1, keepdims=True)) * np.hanning(_WINDOW).astype(np.float32)
    power = power_spectrum(frames, _FFT)[:, :_TOP_BIN].astype(float)
    power[:, :4] = 0  # rumble, under 60 Hz
    power = power / (np.quantile(power.sum(1), 0.95) + 1e-30) + 1e-9
    level = (10 * np.log10(power.sum(1))).clip(-45)
    loud = level >= min(-20, np.sort(level)[-8])

    bands = np.log(power @ _MEL_FILTERS + 1e-6 * power.sum(1, keepdims=True))
    cepstra = bands @ _DCT
    correlation = np.fft.irfft(np.sqrt(power[loud]), _FFT // 2)
    periodic = correlation[:, _LAGS] / correlation[:, :1]
    pitch = np.log2(periodic.argmax(1) + _LAGS.start)
    fine = np.log(power[loud, 4:] + 1e-6 * power[loud].sum(1, keepdims=True))
    ripple = np.fft.irfft(fine - fine.mean(1, keepdims=True), _FFT // 2)[:, _LAGS].max(1)
    mean_fine = np.log(power[loud, 4:].mean(0) + 1e-7)
    centred = frames[loud] / (frames[loud].std(1, keepdims=True) + 1e-12)

    motion = []
    for lag in (2, 6, 15, 28):
        pairs = loud[lag:] | loud[:-lag]
        shape = np.linalg.norm(cepstra[lag:, :8] - cepstra[:-lag, :8], axis=1)[pairs]
        motion += [*np.log(np.quantile(shape, (0.25, 0.75)) + 1)]
        motion += [np.log(np.abs(level[lag:] - level[:-lag])[pairs].mean() + 0.1)]
    spreads = [
        periodic.max(1),
        ripple,
        pitch,
        np.log(np.abs(np.diff(pitch)) + 0.01),
        np.log(np.square(np.square(centred)).mean(1) + 1e-3),
        np.log(power[loud].max(1) / power[loud].sum(1)),
    ]
    return np.array(
        [
            *cepstra[loud].mean(0),
            *np.log(cepstra[loud].std(0) + 0.5),
            *motion,
            *(value for track in spreads for value in np.quantile(track, _QUANTILES)),
            *np.quantile(level, (0.1, 0.25, 0.5)),
            np.log(np.abs(np.diff(mean_fine)).mean() + 0.01),
            np.log(np.abs(np.diff(fine, axis=0)).mean() + 0.01),
        ]
    )


@cache
def _networks() -> dict[str, list]:
    return json.loads(WEIGHTS.read_bytes())
