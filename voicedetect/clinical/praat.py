"""Pitch, CPPS, HNR, jitter and shimmer. Clinical cut-offs hold only for these exact settings."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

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
PitchRange = tuple[float, float]  # floor and ceiling, in Hz
STANDARD, LOW, HIGH = (75.0, 600.0), (40.0, 300.0), (200.0, 1500.0)
PERIODS = (0, 0, 0.0001, 0.02, 1.3)  # everywhere; their shortest, longest and largest ratio
AMPLITUDE_RATIO = 1.6
# Praat finds a few voiced frames in a whisper too.
_FEWEST_VOICED_S, _LEAST_VOICED = 0.1, 0.05
CPPS_RATE = 10_000  # to which Praat resamples
CPPS_PITCH_HZ = (60, 330)  # where the cepstral peak is sought
_CPPS_STEP_S, _CPPS_WINDOW_S, _CPPS_FRAMES = 0.002, 0.1, 10_000


def sound_of(samples: np.ndarray, rate: float) -> Any:
    """Returns mono samples as a Praat sound."""
    return import_extra("parselmouth", "praat").Sound(np.asarray(samples, float), rate)


def call(*arguments: Any) -> Any:
    """Runs a Praat command. The arguments are its objects, its name and its settings."""
    return import_extra("parselmouth", "praat").praat.call(*arguments)


def praat_version() -> str:
    """Returns the version of the Praat that parselmouth holds."""
    return str(import_extra("parselmouth", "praat").PRAAT_VERSION)


def cpps(sound: Any) -> float:
    """The smoothed cepstral peak prominence of a Praat sound in dB, with AVQI's settings."""
    cepstrogram = call(sound, "To PowerCepstrogram", 60, _CPPS_STEP_S, CPPS_RATE / 2, 50)
    peak, trend = (*CPPS_PITCH_HZ, 0.05, "Parabolic"), (0.001, 0, "Straight", "Robust")
    return call(cepstrogram, "Get CPPS", False, 0.01, 0.001, *peak, *trend)


def cpps_in_parts(sound: Any) -> float:
    """Computes `cpps` 20 s at a time, because Praat needs 4 MB for each second."""
    frames = math.floor((sound.duration - _CPPS_WINDOW_S) / _CPPS_STEP_S) + 1
    if frames <= _CPPS_FRAMES:
        return cpps(sound)
    # Praat centres its frames, so each part keeps the margins that the whole has.
    margins_s = sound.duration - frames * _CPPS_STEP_S
    edges_s = _CPPS_STEP_S * np.linspace(0, frames, math.ceil(frames / _CPPS_FRAMES) + 1).round()
    values = [cpps(sound.extract_part(start, end + margins_s)) for start, end in pairwise(edges_s)]
    return float(np.average(values, weights=np.diff(edges_s)))


def shimmers(sound: Any, pulses: Any, periods: tuple[float, ...] = PERIODS) -> list[float]:
    """Returns the local shimmer as a ratio, and in dB."""
    commands = ("Get shimmer (local)", "Get shimmer (local_dB)")
    return [call([sound, pulses], command, *periods, AMPLITUDE_RATIO) for command in commands]


def measure_periods(sound: Any, pitch_range_hz: PitchRange = STANDARD) -> dict[str, float]:
    """Returns all `MEASURES` except CPPS for a Praat sound. An undefined measure is NaN."""
    floor, ceiling = pitch_range_hz
    pitch = sound.to_pitch(pitch_floor=floor, pitch_ceiling=ceiling)
    voiced = pitch.count_voiced_frames()
    values = {name: math.nan for name in MEASURES if name != "cpps_db"}
    values["voiced_percent"] = 100 * voiced / pitch.n_frames
    if voiced * pitch.time_step < _FEWEST_VOICED_S or voiced < _LEAST_VOICED * pitch.n_frames:
        return values
    pulses = call([sound, pitch], "To PointProcess (cc)")
    periods = (*PERIODS[:3], max(PERIODS[3], 1 / floor), PERIODS[4])
    shimmer, shimmer_db = shimmers(sound, pulses, periods)
    return values | {
        "f0_hz": call(pitch, "Get quantile", 0, 0, 0.5, "Hertz"),
        "hnr_db": call(sound.to_harmonicity_cc(0.01, floor, 0.1, 1.0), "Get mean", 0, 0),
        "jitter_percent": 100 * call(pulses, "Get jitter (local)", *periods),
        "shimmer_percent": 100 * shimmer,
        "shimmer_db": shimmer_db,
    }


# The choice of a pitch range.
_STEP_S = 0.01
_PERIODIC, _CLEARLY_PERIODIC = 0.8, 0.9  # Praat's strength, a normalised autocorrelation
_RINGING = 0.7  # the most strength that a low formant reaches
_FEWEST_FRAMES, _LEAST_BEYOND, _MOST_OTHER = 10, 0.25, 0.2
_SAME_PITCH, _OVER_AN_OCTAVE = 1.3, 2.5  # ratios of two pitches
_ABSENT_DB = 25


def choose_pitch_range(sound: Any) -> PitchRange:
    """Returns `STANDARD`, unless a quarter of the voice clearly lies outside that range."""
    pitch = sound.to_pitch(_STEP_S, *STANDARD)
    if _is_low(sound, pitch):
        return LOW
    return HIGH if _is_high(sound, pitch) else STANDARD


def _is_low(sound: Any, standard: Any) -> bool:
    low = sound.to_pitch(_STEP_S, *LOW)
    hz, strength = _frames(low, low.xs())
    if not _is_enough((hz < STANDARD[0]) & (strength > _PERIODIC), hz):
        return False
    if (median := np.median(hz[hz > 0])) > 2 * LOW[0]:
        return False
    # A rough voice also repeats at a fraction of its pitch, and so may the hum in a pause. Thus a
    # higher pitch in the standard range stands, unless it is only a formant that rings.
    standard_hz, standard_strength = _frames(standard, low.xs())
    is_formant = standard_hz > _OVER_AN_OCTAVE * median
    is_formant &= (hz < _SAME_PITCH * median) & (strength > _CLEARLY_PERIODIC)
    # Where a speaking voice could lie, a formant must also repeat less well than a voice does.
    is_formant &= standard_strength < np.where(standard_hz > LOW[1], strength, _RINGING)
    is_higher = (standard_hz > 1.5 * median) & ~is_formant
    return bool(is_higher.sum() < _MOST_OTHER * np.count_nonzero(hz))


def _is_high(sound: Any, standard: Any) -> bool:
    high = sound.to_pitch(_STEP_S, *HIGH)
    (hz, strength), (standard_hz, _) = (_frames(pitch, high.xs()) for pitch in (high, standard))
    beyond = (hz > STANDARD[1]) & (strength > _PERIODIC) & (standard_hz > 0)
    if not _is_enough(beyond, np.maximum(hz, standard_hz)):
        return False
    # A strong harmonic can pass for a high pitch, but then the true pitch is in the spectrum too.
    places = np.flatnonzero(beyond)
    levels_db = [
        _level_db(sound, high.xs()[at], standard_hz[at], hz[at])
        for at in places[:: len(places) // _FEWEST_FRAMES]
    ]
    return bool(np.median(levels_db) < -_ABSENT_DB)


def _frames(pitch: Any, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frequency and strength of the frame nearest to each time. Both are 0 if unvoiced."""
    nearest = np.round((times - pitch.x1) / pitch.dx).astype(int).clip(0, pitch.n_frames - 1)
    frames = pitch.selected_array[nearest]
    return frames["frequency"], frames["strength"] * (frames["frequency"] > 0)


def _is_enough(chosen: np.ndarray, hz: np.ndarray) -> bool:
    return bool(chosen.sum() >= max(_FEWEST_FRAMES, _LEAST_BEYOND * np.count_nonzero(hz)))


def _level_db(sound: Any, time: float, hz: float, reference_hz: float) -> float:
    """The level at one frequency against that at another, over 60 ms around a time."""
    samples = sound.extract_part(time - 0.03, time + 0.03).values[0]
    waves = np.exp(-2j * np.pi * np.outer([hz, reference_hz], np.arange(len(samples))) * sound.dx)
    amplitude, reference = np.abs(waves @ (samples * np.hanning(len(samples)))) + 1e-30
    return float(20 * np.log10(amplitude / reference))
