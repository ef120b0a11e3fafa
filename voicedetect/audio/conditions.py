"""What a recording's signal says about its way from the mouth to the file."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import FULL_BAND_HZ, RATE

BAND_EDGES_HZ = np.array(
    [62, 156, 281, 500, 812, 1187, 1812, 2500, 3187, 3812, 4594, 5594, 6594, 7406]
)
# White noise, pink noise and a room's rumble: their power falls as frequency to these powers.
NOISE_SLOPES = np.array([0, 1, 1.5])
_FFT, _HOP = 512, 128
_LONG_FFT, _RUMBLE = 4096, slice(2, 7)  # about 6 to 25 Hz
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
    rumble_db: float  # the power far under any voice's pitch
    bands_db: list[float]  # the mean of a bin in each band
    floors_db: list[float]  # the same in each band's quietest moments

    def noise_db(self, bandwidth_hz: float) -> np.ndarray:
        """For each of `NOISE_SLOPES`, the most such noise that fits under every band's floor."""
        heard = max(2, bands_under(min(bandwidth_hz, self.bandwidth_hz)))
        return (self.floors_db - _colours_db())[:, :heard].min(1)


def measure_channel(voice: np.ndarray) -> Channel:
    """Of a trimmed recording."""
    frames = sliding_window_view(np.pad(voice, (0, max(0, _FFT - len(voice)))), _FFT)
    frames = frames[:: max(_HOP, len(frames) // _MOST_FRAMES)]
    sounding = np.count_nonzero(frames, axis=1)  # digital silence says nothing about noise
    frames = frames[sounding >= 0.9 * np.median(sounding[sounding > 0])]
    window = np.blackman(_FFT).astype(np.float32)
    power = np.square(np.abs(np.fft.rfft((frames - frames.mean(1, keepdims=True)) * window)))
    power /= power.sum(1).mean() + 1e-30
    bands, some = _by_band(power), voice[:: len(voice) // 2**20 + 1]
    magnitude = np.abs(some - some.mean())
    peak = np.quantile(magnitude, 0.995)
    return Channel(
        _bandwidth(power.mean(0)),
        round(float(np.mean(magnitude > 0.85 * peak)), 4),
        round(float(_decibels(peak**2 / (some.var() + 1e-30))), 1),
        _rumble_db(voice),
        _decibels(bands.mean(0)).round(1).tolist(),
        _decibels(np.quantile(bands, _QUIETEST, axis=0)).round(1).tolist(),
    )


def bands_under(hz: float) -> int:
    return int(np.sum(BAND_EDGES_HZ[1:] <= hz))


def _rumble_db(voice: np.ndarray) -> float:
    frames = sliding_window_view(np.pad(voice, (0, max(0, _LONG_FFT - len(voice)))), _LONG_FFT)
    frames = frames[:: max(_LONG_FFT // 2, len(frames) // (_MOST_FRAMES // 10))] - voice.mean()
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(_LONG_FFT)))).sum(0)
    return round(float(_decibels(power[_RUMBLE].sum() / (power.sum() + 1e-30))), 1)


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
