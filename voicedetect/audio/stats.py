"""Signal statistics: what is measured on a recording to decide whether it can be scored."""

from dataclasses import asdict, dataclass
from functools import cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.audio.endpoints import with_short_pauses
from voicedetect.audio.frames import framed, power_spectrum, running_max
from voicedetect.audio.prepare import LOW_CUT_HZ, low_cut
from voicedetect.audio.sound_classifier import classify_sound
from voicedetect.errors import Refusal

# The recording channel: bandwidth, noise and reverberation.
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
    """Statistics of the recording channel. Levels are in dB relative to the total power."""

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
        bands = max(2, bands_under(min(bandwidth_hz, self.bandwidth_hz)))
        return (self.floors_db - _colours_db())[:, :bands].min(1)

    @property
    def floor_db(self) -> float:
        """The noise floor: the power of all bands in their quietest moments."""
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
        bands = max(2, int(np.sum(_VALLEY_HZ[1:] <= min(bandwidth_hz, self.bandwidth_hz))))
        centres_db = _decibels(np.sqrt(_VALLEY_HZ[1:] * _VALLEY_HZ[:-1]) / 1000)
        levelled = (self.valleys_db + NOISE_SLOPES[:, None] * centres_db)[:, :bands]
        low, high = np.quantile(levelled, [0.1, 0.9], axis=1)
        return low - 2 * (high - low)


def measure_channel(voice: np.ndarray) -> Channel:
    """Measures the channel of a trimmed recording."""
    filtered, step = low_cut(voice, LOW_CUT_HZ), max(_HOP, len(voice) // _MOST_FRAMES)
    frames = framed(filtered, _FFT, step)
    # Digital silence says nothing about noise.
    sounding = np.count_nonzero(framed(voice, _FFT, step), axis=1)
    frames = frames[sounding >= 0.9 * np.median(sounding[sounding > 0])]
    power = _power(frames)
    power /= power.sum(1).mean() + 1e-30
    bands, thinned = _by_band(power), voice[:: len(voice) // 2**20 + 1]
    magnitude = np.abs(thinned - thinned.mean())
    peak = np.quantile(magnitude, 0.995)
    long_frames = framed(filtered, _LONG_FFT)
    long_frames = long_frames[:: max(_LONG_FFT // 4, 4 * len(long_frames) // _MOST_FRAMES)]
    return Channel(
        _bandwidth(power.mean(0)),
        round(float(np.mean(magnitude > 0.85 * peak)), 4),
        round(float(_decibels(peak**2 / (thinned.var() + 1e-30))), 1),
        _decay_db(filtered),
        _aperiodic_db(long_frames),
        _decibels(bands.mean(0)).round(1).tolist(),
        _decibels(np.quantile(bands, _QUIETEST, axis=0)).round(1).tolist(),
        _valleys_db(long_frames),
    )


def bands_under(hz: float) -> int:
    """Counts the bands that lie wholly under a frequency."""
    return int(np.sum(BAND_EDGES_HZ[1:] <= hz))


def _decay_db(voice: np.ndarray) -> float:
    frames = framed(voice, _SHORT_FFT)
    hop, lag = _SHORT_FFT // 4, 2 * _SHORT_FFT
    starts = np.arange(0, max(1, len(frames) - lag), max(hop, len(frames) // _MOST_FRAMES))
    before, after = (
        _decibels(np.add.reduceat(_power(frames[at])[:, : _DECAY_EDGES[-1]], _DECAY_EDGES[:-1], 1))
        for at in (starts, np.minimum(starts + lag, len(frames) - 1))
    )
    return round(float(np.quantile(before - after, 0.99, axis=0).mean()), 1)


def _aperiodic_db(frames: np.ndarray) -> float:
    window, size = np.hanning(_LONG_FFT), 2 * _LONG_FFT
    power = power_spectrum(frames * window, size)
    power[:, : size * 60 // RATE] = power[:, size * 4000 // RATE :] = 0
    correlation = np.fft.irfft(power[power.sum(1) >= power.sum(1).max() / 30])
    taper = np.fft.irfft(power_spectrum(window, size))
    periodic = correlation[:, _PERIODS] / (correlation[:, :1] + 1e-30) * taper[0] / taper[_PERIODS]
    return round(float(_decibels(np.clip(1 - np.median(periodic.max(1)), 1e-4, 1))), 1)


def _valleys_db(frames: np.ndarray) -> list[float]:
    power = _power(frames)
    power /= power[:, _VALLEY_EDGES[0] :].sum(1).mean() + 1e-30
    valleys = [np.quantile(power[:, low:high], 0.15) for low, high in pairwise(_VALLEY_EDGES)]
    return _decibels(np.array(valleys)).round(1).tolist()


def _power(frames: np.ndarray) -> np.ndarray:
    window = np.blackman(frames.shape[1]).astype(np.float32)
    return power_spectrum((frames - frames.mean(1, keepdims=True)) * window)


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


# Clipping and dropouts, which spoil both a score and a clinical measure.
MOST_PLATEAU, MOST_CLIPPING = 0.15, 0.2
MOST_DROPOUTS = 0.35  # per second; one gap in 3 s lowers HNR by only 0.2 dB
CLIPPED = Refusal(
    "clipped", "clipped (record it again at a lower gain, or further from the microphone)"
)
DROPOUTS = Refusal(
    "dropouts",
    "dropouts (short gaps interrupt the voice; record it again with other programs closed, or "
    "choose a stretch without gaps with #t=START,END after the path)",
)
_FRAME_S = 0.02  # holds a whole period of a low voice
_LOUD = 0.2  # of the amplitude of the loudest frames
_DEPTHS = (0.16, 0.08, 0.04, 0.02, 0.01, 0.005)  # under the ceiling, as shares of it
_PILE_UP = 2.0  # round peaks, as of a pure tone, give 1.4
_BLOCK = RATE // 2000  # the lengths below are in these blocks of 0.5 ms
_SHORTEST_GAP, _LONGEST_GAP, _GAP_EDGE, _PERIOD = 3, 400, 4, 24
_STRONG = 0.4  # of the amplitude of the loudest periods
_QUIET, _ABRUPT = 0.02, 0.15  # of the amplitude of the voice nearby


def clipping(voice: np.ndarray, rate: int = RATE) -> float:
    """Returns the share of a trimmed recording's loud 20 ms frames that have a flat peak."""
    size = round(_FRAME_S * rate)
    frames = framed(voice - voice.mean(), size, size)
    heights = np.ptp(frames, axis=1)
    frames = frames[heights >= _LOUD * np.quantile(heights, 0.95)]
    shares = [find(side) for find in (_at_ceiling, _near_ceiling) for side in (frames, -frames)]
    return round(max(shares), 3)


def _at_ceiling(frames: np.ndarray) -> float:
    """The share of frames that reach the highest value, if it is far more common than the next."""
    is_highest = frames == frames.max()
    is_next = frames == frames.max(where=~is_highest, initial=-np.inf)
    is_flat = np.count_nonzero(is_highest) > 2 * _PILE_UP * np.count_nonzero(is_next)
    return float(is_highest.any(axis=1).mean()) if is_flat else 0.0


def _near_ceiling(frames: np.ndarray) -> float:
    """The share of frames with a flat peak that resampling, a filter or a codec has blurred."""
    peaks = frames.max(axis=1)
    ceiling = np.quantile(peaks, 0.98)
    for depth in _DEPTHS:
        # Flat peaks put more samples just under the ceiling than in twice that depth below.
        is_top = frames > ceiling * (1 - depth)
        top = np.count_nonzero(is_top)
        below = np.count_nonzero(frames > ceiling * (1 - 3 * depth)) - top
        # Either count may be off by one sample for each peak.
        slack = np.count_nonzero(is_top[:, 1:] > is_top[:, :-1])
        if below and top - slack > _PILE_UP * (below + slack):
            return float(is_top.any(axis=1).mean())
    return 0.0


def dropouts(voice: np.ndarray) -> float:
    """Returns the number of gaps per second in a trimmed recording.

    A gap is up to 0.2 s in which the signal stands still. It begins and ends abruptly in a loud
    voice, whereas a pause, a stop consonant or a noise gate follows a fading sound.
    """
    # Smoothed, since resampling makes the edges of a gap ring just under 8 kHz.
    smooth = np.convolve(voice, np.array([1, 2, 1], np.float32), "same")
    blocks = framed(smooth, _BLOCK, _BLOCK).T.copy()
    high, low = blocks.max(axis=0), blocks.min(axis=0)
    # The peak-to-peak amplitude over a period, and over an edge, from each block on.
    period, edge = (
        running_max(np.array([high, -low]), 0, count - 1).sum(axis=0)
        for count in (_PERIOD, _GAP_EDGE)
    )
    is_still = high - low < _QUIET * running_max(edge, _LONGEST_GAP, _LONGEST_GAP)
    runs = np.flatnonzero(np.diff(is_still, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[(runs[:, 0] >= _PERIOD) & (runs[:, 1] < len(high) - _PERIOD)]
    runs = runs[(np.ptp(runs, axis=1) >= _SHORTEST_GAP) & (np.ptp(runs, axis=1) <= _LONGEST_GAP)]
    starts, stops = runs.T
    nearby = np.minimum(period[starts - _PERIOD], period[stops])
    edges = np.minimum(edge[starts - _GAP_EDGE], edge[stops])
    # The middle half of each run, away from what a codec smears into it.
    margins = (stops - starts) // 4
    middles = np.column_stack([starts + margins, stops - margins]).ravel()
    top, bottom = np.maximum.reduceat(high, middles)[::2], np.minimum.reduceat(low, middles)[::2]
    is_gap = (nearby > _STRONG * np.quantile(period, 0.95)) & (edges > _ABRUPT * nearby)
    is_gap &= top - bottom < _QUIET * edges
    is_gap &= np.abs(top - smooth.mean()) < _ABRUPT * nearby  # a clipped peak stands still too
    return round(int(is_gap.sum()) * RATE / len(voice), 3)


_PIECE, _MOST_PIECES = 10 * RATE, 60


@dataclass(frozen=True)
class SignalStats:
    """All that is measured on one recording, both in training and in prediction."""

    channel: Channel
    voice: float  # the probability that it is a voice
    speech: float  # the probability that it is speech, and not a sustained vowel
    seconds: float  # once trimmed, and without long pauses
    codec: str
    kbps: float  # of a lossy codec; otherwise 0
    clipping: float  # the share of loud frames with a flat peak
    dropouts: float  # per second

    @classmethod
    def measure(cls, voice: np.ndarray, codec: str = "", kbps: float = 0.0) -> Self:
        """Measures a trimmed recording, which was stored with `codec` at `kbps`."""
        whole, voice = len(voice), _ten_minutes_of(voice)
        spoken = with_short_pauses(voice)
        # The classifier was trained on sounds with their pauses, but not on long silences.
        is_mostly_pause = len(voice) - len(spoken) > 5 * RATE
        kind = classify_sound(spoken if is_mostly_pause else voice)
        seconds = len(spoken) / RATE * (whole / len(voice))
        damage = clipping(voice), dropouts(voice)
        return cls(measure_channel(spoken), *kind, seconds, codec, kbps, *damage)

    def is_clipped(self, plateau: float = MOST_PLATEAU, clipping: float = MOST_CLIPPING) -> bool:
        """Whether it exceeds either limit. A pure tone has a high plateau without clipping."""
        has_plateau = self.channel.plateau > plateau and not self.channel.is_tonal
        return has_plateau or self.clipping > clipping

    @property
    def kind(self) -> str:
        """Either "speech" or "vowel"."""
        return "speech" if self.speech > 0.5 else "vowel"

    @property
    def has_dropouts(self) -> bool:
        """Whether there are enough gaps to spoil a measure."""
        return self.dropouts > MOST_DROPOUTS

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Rebuilds the statistics from the result of `to_dict`."""
        return cls(**{**fields, "channel": Channel(**fields["channel"])})

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields as values that JSON can hold."""
        return asdict(self)


def _ten_minutes_of(voice: np.ndarray) -> np.ndarray:
    """Ten minutes at most, spread over the recording."""
    if len(voice) <= _MOST_PIECES * _PIECE:
        return voice
    starts = np.linspace(0, len(voice) - _PIECE, _MOST_PIECES).astype(int)
    return np.concatenate([voice[start : start + _PIECE] for start in starts])
