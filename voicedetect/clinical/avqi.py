"""The Acoustic Voice Quality Index, version 03.01 (Barsties and Maryn)."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from voicedetect.clinical.praat import AMPLITUDE_RATIO, call, cpps_in_parts, shimmers, sound_of

LOWEST_RATE = 20_000  # its slope reaches 10 kHz
_VOWEL_S, _WINDOW_S = 3.0, 0.03
_LEAST_POWER, _MOST_CROSSINGS_HZ = 0.3, 3000
_FIRST_CROSSING_S, _LAST_CROSSING_S = 0.0025, 0.0275
_EMPTY_DB = 25
_SLOPE = (0, 1000, 1000, 10000, "energy")


class Undefined(Exception):
    """These recordings have no AVQI. The message gives the reason."""


def avqi(vowel: Any, speech: Sequence[Any]) -> float:
    """Computes AVQI from Praat sounds: the voiced speech, followed by the last 3 s of the /a/."""
    rate = min(sound.sampling_frequency for sound in (vowel, *speech))
    if rate < LOWEST_RATE:
        raise Undefined(f"sampled at {rate:g} Hz, and it needs {LOWEST_RATE}")
    held, *spoken = (
        sound if sound.sampling_frequency == rate else sound.resample(rate)
        for sound in (vowel, *speech)
    )
    held, chained = (
        call(sound, "Filter (stop Hann band)", 0, 34, 0.1)
        for sound in (held, sound_of(np.concatenate([s.values[0] for s in spoken]), rate))
    )
    if any(map(_lacks_top_band, (held, chained))):
        raise Undefined("nothing between 8 and 10 kHz, as in a file that was once narrower")
    vowel_end = held.values[0][-round(_VOWEL_S * rate) :]
    parts = [np.zeros(round(rate / 1000)), _voiced(chained), vowel_end]
    index = _index(sound_of(np.concatenate(parts), rate))
    if math.isnan(index):
        raise Undefined("too few regular periods")
    return index


def _index(sound: Any) -> float:
    spectrum = call(sound, "To Ltas", 1)
    slope = call(spectrum, "Get slope", *_SLOPE)
    tilt = call(call(spectrum, "Compute trend line", 1, 10000), "Get slope", *_SLOPE)
    pulses = call(sound, "To PointProcess (periodic, cc)", 50, 400)
    shimmer, shimmer_db = shimmers(sound, pulses)
    return 2.8902 * (
        4.152
        - 0.177 * cpps_in_parts(sound)
        - 0.006 * _hnr(sound)
        - 0.037 * 100 * shimmer
        + 0.941 * shimmer_db
        + 0.01 * slope
        + 0.093 * tilt
    )


def _hnr(sound: Any) -> float:
    """Returns the HNR of Praat's voice report, which is the one that AVQI uses."""
    pitch = sound.to_pitch_cc()
    objects = [sound, pitch, call([sound, pitch], "To PointProcess (cc)")]
    report = call(objects, "Voice report", 0, 0, 75, 600, 1.3, AMPLITUDE_RATIO, 0.03, 0.45)
    found = re.search(r"Mean harmonics-to-noise ratio: (-?\d\S*)", report)
    return float(found[1]) if found else math.nan


def _voiced(speech: Any) -> np.ndarray:
    """Outside the pauses, each 30 ms that is strong and has few zero crossings."""
    grid = call(speech, "To TextGrid (silences)", 50, 0.003, -25, 0.1, 0.1, "silence", "sounding")
    stretches = call([speech, grid], "Extract intervals where", 1, False, "is equal to", "sounding")
    stretches = stretches if isinstance(stretches, list) else [stretches]
    loud = np.concatenate([stretch.values[0] for stretch in stretches])
    width = round(_WINDOW_S * speech.sampling_frequency)
    windows = loud[: max(0, len(loud) // width - 1) * width].reshape(-1, width)
    crossings_hz = np.array([crossing_rate(w, speech.sampling_frequency) for w in windows])
    is_strong = np.square(windows).mean(1) > _LEAST_POWER * np.square(loud).mean()
    if not (kept := is_strong & (crossings_hz < _MOST_CROSSINGS_HZ)).any():
        raise Undefined("the speech has no voiced part")
    return windows[kept].ravel()


def crossing_rate(window: np.ndarray, rate: float) -> float:
    """Zero crossings per second in 30 ms of samples, as the published script counts them.

    The count runs from the crossing nearest to 2.5 ms to the first at or after 27.5 ms. Without
    such a last crossing the rate is infinite, so that the window is dropped.
    """
    at = np.flatnonzero(np.diff(window < 0))
    # Praat places each sample in the middle of its period, and interpolates between samples.
    times = (at + 0.5 + window[at] / (window[at] - window[at + 1])) / rate
    if (last := np.searchsorted(times, _LAST_CROSSING_S)) == len(times):
        return math.inf
    first = np.abs(times - _FIRST_CROSSING_S).argmin()
    return float((last - first) / (times[last] - times[first])) if last > first else math.inf


def _lacks_top_band(sound: Any) -> bool:
    samples = sound.values[0]
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples)))) ** 2
    hz = np.fft.rfftfreq(len(samples), 1 / sound.sampling_frequency)
    below, top = (power[(hz > low) & (hz < low + 1000)].mean() for low in (6000, 8300))
    return bool(top < below * 10 ** (-_EMPTY_DB / 10))
