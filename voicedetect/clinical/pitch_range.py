"""The range in which Praat should seek a voice's pitch."""

from typing import Any

import numpy as np

PitchRange = tuple[float, float]  # floor and ceiling, in Hz
STANDARD, LOW, HIGH = (75.0, 600.0), (40.0, 300.0), (200.0, 1500.0)
_STEP_S = 0.01
_PERIODIC, _CLEARLY_PERIODIC = 0.8, 0.9  # Praat's strength, a normalised autocorrelation
_RINGING = 0.7  # the most strength that a low formant reaches
_FEWEST_FRAMES, _LEAST_BEYOND, _MOST_OTHER = 10, 0.25, 0.2
_SAME_PITCH, _OVER_AN_OCTAVE = 1.3, 2.5  # ratios of two pitches
_ABSENT_DB = 25


def choose_pitch_range(sound: Any) -> PitchRange:
    """`STANDARD`, unless a quarter of the voice in a Praat sound clearly lies outside it."""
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
