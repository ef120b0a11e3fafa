"""Pitch, CPPS, HNR, jitter and shimmer. Clinical cut-offs hold only for these very settings."""

import math
from typing import Any

import numpy as np

from voicedetect.parts.extras import import_extra

MEASURES = {
    "f0_hz": "Pitch (Hz)",
    "cpps_db": "CPPS (dB)",
    "hnr_db": "HNR (dB)",
    "jitter_percent": "Jitter (%)",
    "shimmer_percent": "Shimmer (%)",
    "shimmer_db": "Shimmer (dB)",
    "voiced_percent": "Voiced (%)",
}
PITCH_RANGE_HZ = (75.0, 600.0)
PERIODS = (0, 0, 0.0001, 0.02, 1.3)  # everywhere; their shortest, longest and largest ratio
AMPLITUDE_RATIO = 1.6
# Praat finds a few voiced frames in a whisper too.
_FEWEST_VOICED_S, _LEAST_VOICED = 0.1, 0.05


def sound_of(samples: np.ndarray, rate: float) -> Any:
    return import_extra("parselmouth", "praat").Sound(samples.astype(float), rate)


def call(*arguments: Any) -> Any:
    return import_extra("parselmouth", "praat").praat.call(*arguments)


def praat_version() -> str:
    return str(import_extra("parselmouth", "praat").PRAAT_VERSION)


def cpps(sound: Any) -> float:
    """As AVQI has it."""
    cepstrogram = call(sound, "To PowerCepstrogram", 60, 0.002, 5000, 50)
    peak, trend = (60, 330, 0.05, "Parabolic"), (0.001, 0, "Straight", "Robust")
    return call(cepstrogram, "Get CPPS", False, 0.01, 0.001, *peak, *trend)


def measure_sound(
    sound: Any, pitch_range_hz: tuple[float, float] = PITCH_RANGE_HZ
) -> dict[str, float]:
    """Each of `MEASURES`, which is NaN where this voice has none."""
    floor, ceiling = pitch_range_hz
    pitch = sound.to_pitch(pitch_floor=floor, pitch_ceiling=ceiling)
    voiced = pitch.count_voiced_frames()
    values = dict.fromkeys(MEASURES, math.nan)
    values |= {"cpps_db": cpps(sound), "voiced_percent": 100 * voiced / pitch.n_frames}
    if voiced * pitch.time_step < _FEWEST_VOICED_S or voiced < _LEAST_VOICED * pitch.n_frames:
        return values
    pulses = call(sound, "To PointProcess (periodic, cc)", floor, ceiling)
    shimmer, shimmer_db = (
        call([sound, pulses], f"Get shimmer ({kind})", *PERIODS, AMPLITUDE_RATIO)
        for kind in ("local", "local_dB")
    )
    return values | {
        "f0_hz": call(pitch, "Get quantile", 0, 0, 0.5, "Hertz"),
        "hnr_db": call(sound.to_harmonicity_cc(0.01, floor, 0.1, 1.0), "Get mean", 0, 0),
        "jitter_percent": 100 * call(pulses, "Get jitter (local)", *PERIODS),
        "shimmer_percent": 100 * shimmer,
        "shimmer_db": shimmer_db,
    }
