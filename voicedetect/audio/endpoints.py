"""Where the voice begins and ends, among a room's steady noise and stray clicks."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import RATE
from voicedetect.audio.frames import framed, pitch_and_level, power_spectrum

_HOP = RATE // 100  # lengths below are in these frames
_SUSTAINED = 17  # a sound that fills less than half of this is no peak of the voice
_ROOM = 30  # the shortest stretch that shows a room's noise
_STEADY_DB, _ROOM_BELOW_DB, _ABOVE_ROOM_DB, _BELOW_PEAK_DB = 5.0, 20.0, 6.0, 40.0
_LONGEST_CLICK, _LONGEST_CLOSURE = 15, 25
_LONGEST_KNOCK, _SET_APART, _LONGEST_STRAY, _LONG_ROOM = 50, 60, 150, 60
_SHRILL_CENTS = 3200  # 380 Hz
_COMPARED = 10 * RATE  # of the voice beside a stray sound
_PAUSE_BELOW_DB, _LONGEST_PAUSE, _KEPT_PAUSE = 35.0, 40, 16
_MARGIN = 3
_BLOCK = 4096


def voice_region(samples: np.ndarray) -> slice:
    """Returns the span without steady noise or stray sounds at either end."""
    levels, everything = _levels(samples), slice(0, len(samples))
    if len(levels) < 2 * _ROOM:
        return everything
    peak = _peak(levels)
    room = _room_level(samples, levels, peak)
    loud = np.flatnonzero(levels > max(peak - _BELOW_PEAK_DB, room + _ABOVE_ROOM_DB))
    sounds = np.split(loud, np.flatnonzero(np.diff(loud) > _LONGEST_CLOSURE) + 1)
    voiced = [sound for sound in sounds if len(sound) > _LONGEST_CLICK]
    if not voiced:
        return everything
    for end, inner in ((0, 1), (-1, -2)):
        while len(voiced) > 1 and _is_stray(
            samples, voiced[end], voiced[inner], max(voiced, key=len)
        ):
            del voiced[end]
    first, last = voiced[0][0], voiced[-1][-1]
    cuts_start = first > _LONGEST_CLOSURE and (room > -np.inf or first > loud[0])
    cuts_end = len(levels) - last > _LONGEST_CLOSURE and (room > -np.inf or last < loud[-1])
    return slice(
        (first - _MARGIN) * _HOP if cuts_start else 0,
        (last + 1 + _MARGIN) * _HOP if cuts_end else len(samples),
    )


def with_short_pauses(voice: np.ndarray) -> np.ndarray:
    """Returns a copy without the middle of each long pause, which holds only room noise."""
    levels = _levels(voice)
    if len(levels) < 2 * _ROOM:
        return voice.copy()
    loud = np.flatnonzero(levels > _peak(levels) - _PAUSE_BELOW_DB)
    before = np.flatnonzero(np.diff(loud) > _LONGEST_PAUSE)
    cuts = np.stack([loud[before] + _KEPT_PAUSE // 2, loud[before + 1] - _KEPT_PAUSE // 2], axis=1)
    return np.concatenate(np.split(voice, cuts.ravel() * _HOP)[::2])


def _is_stray(samples: np.ndarray, sound: np.ndarray, beside: np.ndarray, main: np.ndarray) -> bool:
    """Whether the frames of a sound at either end are a knock, a cough, a breath or a beep."""
    gap = np.abs(beside[[0, -1], None] - sound[[0, -1]]).min()
    if len(sound) < min(_LONGEST_KNOCK, len(main) / 2) and gap >= _SET_APART:
        return True
    if sound is main or len(sound) > _LONGEST_STRAY:
        return False
    (share, pitch, spread), (usual_share, usual_pitch, _) = (
        _voicing(samples[span[0] * _HOP : span[-1] * _HOP][:_COMPARED]) for span in (sound, main)
    )
    is_shrill = pitch > max(_SHRILL_CENTS, usual_pitch + 600)
    return usual_share > 0.6 and (share < 0.3 or is_shrill or spread < 1)


def _voicing(sound: np.ndarray) -> tuple[float, float, float]:
    """Returns the voiced share of the loud frames, and their median pitch and spread in cents."""
    cents, under_db = pitch_and_level(sound)
    loud = cents[under_db < 15]
    low, middle, high = np.percentile(loud[loud > 0] if loud.any() else [0], [25, 50, 75])
    return float(np.mean(loud > 0)), middle, high - low


def _peak(levels: np.ndarray) -> float:
    return float(np.median(sliding_window_view(levels, _SUSTAINED), axis=1).max())


def _room_level(samples: np.ndarray, levels: np.ndarray, peak: float) -> float:
    """Returns the level of steady noise before or after the voice, or -inf if there is none.

    Unlike a weak voice, such noise is the quietest sound or has no pitch.
    """
    stretches = sliding_window_view(levels, _ROOM)[:: _ROOM // 6]
    low, middle, high = np.percentile(stretches, [10, 50, 90], axis=1)
    voice = np.flatnonzero(high >= peak - _ROOM_BELOW_DB)
    within = np.arange(len(middle)).clip(voice[0], voice[-1]) == np.arange(len(middle))
    sounding = levels[levels > peak - 100]  # digital silence is no room
    underneath = middle < np.percentile(sounding, 3) + _STEADY_DB
    is_steady = (high - low < _STEADY_DB) & ~within
    room = middle[is_steady & underneath]
    if len(above := np.flatnonzero(is_steady & ~underneath)) * (_ROOM // 6) > _LONG_ROOM:
        start = above[len(above) // 2] * (_ROOM // 6) * _HOP
        if _voicing(samples[start : start + _ROOM * _HOP])[0] < 0.1:
            room = middle[above]
    return float(np.median(room)) if len(room) else -np.inf


def _levels(samples: np.ndarray) -> np.ndarray:
    """Returns levels in dB over 60 ms, without the unsteady rumble below 150 Hz."""
    frames = framed(np.pad(samples, (_HOP, 2 * _HOP)), 3 * _HOP, _HOP)
    window = np.hanning(3 * _HOP).astype(np.float32)
    power = [
        power_spectrum(frames[at : at + _BLOCK] * window)[:, 5:].sum(1)
        for at in range(0, len(frames), _BLOCK)
    ]
    return 10 * np.log10(np.convolve(np.concatenate(power), np.ones(4), "same") + 1e-20)
