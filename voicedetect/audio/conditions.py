"""What a recording's signal says about its way from the mouth to the file."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.audio.filters import low_cut
from voicedetect.audio.prepare import LOW_CUT_HZ

BAND_EDGES_HZ = np.array(
    [62, 156, 281, 500, 812, 1187, 1812, 2500, 3187, 3812, 4594, 5594, 6594, 7406]
)
# White noise, pink noise and a room's rumble: their power falls as frequency to these powers.
NOISE_SLOPES = np.array([0, 1, 1.5])
_FFT, _HOP = 512, 128
_SHORT_FFT, _LONG_FFT = 256, 1024
_PERIODS = slice(RATE // 500, RATE // 60)
_DECAY_EDGES = [5, 13, 25, 40, 60]  # 300 to 3,750 Hz
_VALLEY_HZ = np.append(np.geomspace(62, 1000, 9), np.linspace(1300, 7400, 16))
_VALLEY_EDGES = np.round(_VALLEY_HZ * _LONG_FFT / RATE).astype(int)
_EDGES = np.round(BAND_EDGES_HZ * _FFT / RATE).astype(int)
_MOST_FRAMES = 4000  # spread over a long recording
_QUIETEST = 0.02
_STEP, _SPAN = 4, 4  # bins in a step of the spectrum, and steps in a cliff
_CLIFF_DB, _EMPTY_DB = 22.0, 60.0


@dataclass(frozen=True)
class Channel:
    """Levels are in dB against the recording's whole power."""

    bandwidth_hz: float  # where the spectrum drops off a cliff, whatever the sample rate
    plateau: float  # the share of samples near the peak, which clipping raises at any gain
    crest_db: float  # the peaks' height, which clipping lowers even if a filter then tilts them
    decay_db: float  # the steepest falls within 32 ms, which an echo softens
    aperiodic_db: float  # what does not repeat from period to period, in the loud moments
    bands_db: list[float]  # the mean of a bin in each band
    floors_db: list[float]  # the same in each band's quietest moments
    valleys_db: list[float]  # between the harmonics, in narrower bands

    def noise_db(self, bandwidth_hz: float) -> np.ndarray:
        """For each of `NOISE_SLOPES`, the most such noise that fits under every band's floor."""
        heard = max(2, bands_under(min(bandwidth_hz, self.bandwidth_hz)))
        return (self.floors_db - _colours_db())[:, :heard].min(1)

    @property
    def floor_db(self) -> float:
        """All bands' quietest moments together."""
        return float(_decibels(10 ** (np.array(self.floors_db) / 10) @ np.diff(_EDGES)))

    @property
    def is_tonal(self) -> bool:
        """Whether two neighbouring bands hold nearly all the power, as in a falsetto."""
        power = 10 ** (np.array(self.bands_db) / 10) * np.diff(_EDGES)
        return bool((power[1:] + power[:-1]).max() > 0.95 * power.sum())

    def even_noise_db(self, bandwidth_hz: float) -> np.ndarray:
        """For each of `NOISE_SLOPES`, how high the valleys lie, less twice their unevenness.

        Breath passes through the mouth and takes on its formants. A room's noise does not.
        """
        heard = max(2, int(np.sum(_VALLEY_HZ[1:] <= min(bandwidth_hz, self.bandwidth_hz))))
        centres_db = _decibels(np.sqrt(_VALLEY_HZ[1:] * _VALLEY_HZ[:-1]) / 1000)
        levelled = (self.valleys_db + NOISE_SLOPES[:, None] * centres_db)[:, :heard]
        low, high = np.quantile(levelled, [0.1, 0.9], axis=1)
        return low - 2 * (high - low)


def measure_channel(voice: np.ndarray) -> Channel:
    """Of a trimmed recording."""
    heard, step = low_cut(voice, LOW_CUT_HZ), max(_HOP, len(voice) // _MOST_FRAMES)
    frames = _frames(heard, _FFT)[::step]
    # Digital silence says nothing about noise.
    sounding = np.count_nonzero(_frames(voice, _FFT)[::step], axis=1)
    frames = frames[sounding >= 0.9 * np.median(sounding[sounding > 0])]
    power = _power(frames)
    power /= power.sum(1).mean() + 1e-30
    bands, some = _by_band(power), voice[:: len(voice) // 2**20 + 1]
    magnitude = np.abs(some - some.mean())
    peak = np.quantile(magnitude, 0.995)
    return Channel(
        _bandwidth(power.mean(0)),
        round(float(np.mean(magnitude > 0.85 * peak)), 4),
        round(float(_decibels(peak**2 / (some.var() + 1e-30))), 1),
        _decay_db(heard),
        _aperiodic_db(heard),
        _decibels(bands.mean(0)).round(1).tolist(),
        _decibels(np.quantile(bands, _QUIETEST, axis=0)).round(1).tolist(),
        _valleys_db(heard),
    )


def bands_under(hz: float) -> int:
    return int(np.sum(BAND_EDGES_HZ[1:] <= hz))


def _decay_db(voice: np.ndarray) -> float:
    frames = _frames(voice, _SHORT_FFT)
    hop, lag = _SHORT_FFT // 4, 2 * _SHORT_FFT
    starts = np.arange(0, max(1, len(frames) - lag), max(hop, len(frames) // _MOST_FRAMES))
    before, after = (
        _decibels(np.add.reduceat(_power(frames[at])[:, : _DECAY_EDGES[-1]], _DECAY_EDGES[:-1], 1))
        for at in (starts, np.minimum(starts + lag, len(frames) - 1))
    )
    return round(float(np.quantile(before - after, 0.99, axis=0).mean()), 1)


def _aperiodic_db(voice: np.ndarray) -> float:
    frames, size = _frames(voice, _LONG_FFT), 2 * _LONG_FFT
    frames = frames[:: max(_LONG_FFT // 4, 4 * len(frames) // _MOST_FRAMES)]
    window = np.hanning(_LONG_FFT)
    power = np.square(np.abs(np.fft.rfft(frames * window, size)))
    power[:, : size * 60 // RATE] = power[:, size * 4000 // RATE :] = 0
    correlation = np.fft.irfft(power[power.sum(1) >= power.sum(1).max() / 30])
    taper = np.fft.irfft(np.square(np.abs(np.fft.rfft(window, size))))
    periodic = correlation[:, _PERIODS] / (correlation[:, :1] + 1e-30) * taper[0] / taper[_PERIODS]
    return round(float(_decibels(np.clip(1 - np.median(periodic.max(1)), 1e-4, 1))), 1)


def _valleys_db(voice: np.ndarray) -> list[float]:
    frames = _frames(voice, _LONG_FFT)
    power = _power(frames[:: max(_LONG_FFT // 4, 4 * len(frames) // _MOST_FRAMES)])
    power /= power[:, _VALLEY_EDGES[0] :].sum(1).mean() + 1e-30
    valleys = [np.quantile(power[:, low:high], 0.15) for low, high in pairwise(_VALLEY_EDGES)]
    return _decibels(np.array(valleys)).round(1).tolist()


def _frames(voice: np.ndarray, size: int) -> np.ndarray:
    """One from each sample on."""
    return sliding_window_view(np.pad(voice, (0, max(0, size - len(voice)))), size)


def _power(frames: np.ndarray) -> np.ndarray:
    window = np.blackman(frames.shape[1]).astype(np.float32)
    return np.square(np.abs(np.fft.rfft((frames - frames.mean(1, keepdims=True)) * window)))


@cache
def _colours_db() -> np.ndarray:
    colours = np.arange(1.0, _FFT // 2 + 1) ** -NOISE_SLOPES[:, None]
    return _decibels(_by_band(np.pad(colours / colours.sum(1, keepdims=True), ((0, 0), (1, 0)))))


def _by_band(power: np.ndarray) -> np.ndarray:
    return np.add.reduceat(power[:, : _EDGES[-1]], _EDGES[:-1], axis=1) / np.diff(_EDGES)


def _bandwidth(spectrum: np.ndarray) -> float:
    """The lowest frequency past which all is nearly empty, and far weaker than just under it."""
    levels = _decibels(spectrum[1:].reshape(-1, _STEP).mean(1))
    beyond = np.maximum.accumulate(levels[::-1])[::-1]
    under = np.median(sliding_window_view(levels, 2 * _SPAN), axis=1)
    for at in range(3 * _SPAN, len(levels) - _SPAN):
        before = under[at - 2 * _SPAN]
        if beyond[at + _SPAN] < min(before - _CLIFF_DB, levels.max() - _EMPTY_DB):
            edge = at + np.argmax(levels[at : at + _SPAN + 1] < before - 10)
            return float(edge * _STEP * RATE / _FFT)
    return float(FULL_BAND_HZ)


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power.astype(float) + 1e-14)
