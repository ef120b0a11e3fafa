"""Pitch, CPPS, HNR, jitter and shimmer. Clinical cut-offs hold only for these very settings."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from voicedetect.clinical.pitch_range import STANDARD, PitchRange
from voicedetect.errors import import_extra

MEASURES = {
    "f0_hz": "Pitch (Hz)",
    "cpps_db": "CPPS (dB)",
    "hnr_db": "HNR (dB)",
    "jitter_percent": "Jitter (%)",
    "shimmer_percent": "Shimmer (%)",
    "shimmer_db": "Shimmer (dB)",
    "voiced_percent": "Voiced (%)",
}
PERIODS = (0, 0, 0.0001, 0.02, 1.3)  # everywhere; their shortest, longest and largest ratio
AMPLITUDE_RATIO = 1.6
# Praat finds a few voiced frames in a whisper too.
_FEWEST_VOICED_S, _LEAST_VOICED = 0.1, 0.05
CPPS_RATE = 10_000  # to which Praat resamples
CPPS_PITCH_HZ = (60, 330)  # where the cepstral peak is sought
_CPPS_STEP_S, _CPPS_WINDOW_S, _CPPS_FRAMES = 0.002, 0.1, 10_000


def sound_of(samples: np.ndarray, rate: float) -> Any:
    return import_extra("parselmouth", "praat").Sound(np.asarray(samples, float), rate)


def call(*arguments: Any) -> Any:
    return import_extra("parselmouth", "praat").praat.call(*arguments)


def praat_version() -> str:
    return str(import_extra("parselmouth", "praat").PRAAT_VERSION)


def cpps(sound: Any) -> float:
    """The smoothed cepstral peak prominence of a Praat sound in dB, with AVQI's settings."""
    cepstrogram = call(sound, "To PowerCepstrogram", 60, _CPPS_STEP_S, CPPS_RATE / 2, 50)
    peak, trend = (*CPPS_PITCH_HZ, 0.05, "Parabolic"), (0.001, 0, "Straight", "Robust")
    return call(cepstrogram, "Get CPPS", False, 0.01, 0.001, *peak, *trend)


def cpps_in_parts(sound: Any) -> float:
    """`cpps` from the same frames, 20 s at a time, as Praat needs 4 MB for each second."""
    frames = math.floor((sound.duration - _CPPS_WINDOW_S) / _CPPS_STEP_S) + 1
    if frames <= _CPPS_FRAMES:
        return cpps(sound)
    # Praat centres its frames, so each part keeps the margins that the whole has.
    margins_s = sound.duration - frames * _CPPS_STEP_S
    edges_s = _CPPS_STEP_S * np.linspace(0, frames, math.ceil(frames / _CPPS_FRAMES) + 1).round()
    values = [cpps(sound.extract_part(start, end + margins_s)) for start, end in pairwise(edges_s)]
    return float(np.average(values, weights=np.diff(edges_s)))


def measure_periods(sound: Any, pitch_range_hz: PitchRange = STANDARD) -> dict[str, float]:
    """Each of `MEASURES` but CPPS, for a Praat sound. It is NaN where this voice has none."""
    floor, ceiling = pitch_range_hz
    pitch = sound.to_pitch(pitch_floor=floor, pitch_ceiling=ceiling)
    voiced = pitch.count_voiced_frames()
    values = {name: math.nan for name in MEASURES if name != "cpps_db"}
    values["voiced_percent"] = 100 * voiced / pitch.n_frames
    if voiced * pitch.time_step < _FEWEST_VOICED_S or voiced < _LEAST_VOICED * pitch.n_frames:
        return values
    pulses = call([sound, pitch], "To PointProcess (cc)")
    periods = (*PERIODS[:3], max(PERIODS[3], 1 / floor), PERIODS[4])
    shimmer, shimmer_db = (
        call([sound, pulses], f"Get shimmer ({kind})", *periods, AMPLITUDE_RATIO)
        for kind in ("local", "local_dB")
    )
    return values | {
        "f0_hz": call(pitch, "Get quantile", 0, 0, 0.5, "Hertz"),
        "hnr_db": call(sound.to_harmonicity_cc(0.01, floor, 0.1, 1.0), "Get mean", 0, 0),
        "jitter_percent": 100 * call(pulses, "Get jitter (local)", *periods),
        "shimmer_percent": 100 * shimmer,
        "shimmer_db": shimmer_db,
    }
