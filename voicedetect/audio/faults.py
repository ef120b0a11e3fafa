"""Clipping and dropouts, which spoil a score and a clinical measure alike."""

import numpy as np

from voicedetect.audio import RATE
from voicedetect.errors import Refusal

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
_SHORTEST_GAP, _LONGEST_GAP, _EDGE, _PERIOD = 3, 400, 4, 24
_STRONG = 0.4  # of the amplitude of the loudest periods
_QUIET, _ABRUPT = 0.02, 0.15  # of the amplitude of the voice nearby


def clipping(voice: np.ndarray, rate: int = RATE) -> float:
    """The share of a trimmed recording's loud 20 ms frames that have a flat peak, at any gain."""
    frames = _in_rows(voice - voice.mean(), round(_FRAME_S * rate))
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
    """The number of gaps per second in a trimmed recording.

    A gap is up to 0.2 s in which the signal stands still. It begins and ends abruptly in a loud
    voice, whereas a pause, a stop consonant or a noise gate follows a fading sound.
    """
    from scipy.ndimage import maximum_filter1d  # slow to import

    # Smoothed, since resampling makes the edges of a gap ring just under 8 kHz.
    smooth = np.convolve(voice, np.array([1, 2, 1], np.float32), "same")
    blocks = _in_rows(smooth, _BLOCK).T.copy()
    high, low = blocks.max(axis=0), blocks.min(axis=0)
    period, edge = _swing(high, low, _PERIOD), _swing(high, low, _EDGE)
    is_still = high - low < _QUIET * maximum_filter1d(edge, 2 * _LONGEST_GAP + 1)
    runs = np.flatnonzero(np.diff(is_still, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[(runs[:, 0] >= _PERIOD) & (runs[:, 1] < len(high) - _PERIOD)]
    runs = runs[(np.ptp(runs, axis=1) >= _SHORTEST_GAP) & (np.ptp(runs, axis=1) <= _LONGEST_GAP)]
    starts, stops = runs.T
    nearby = np.minimum(period[starts - _PERIOD], period[stops])
    edges = np.minimum(edge[starts - _EDGE], edge[stops])
    # The middle half of each run, away from what a codec smears into it.
    margins = (stops - starts) // 4
    middles = np.column_stack([starts + margins, stops - margins]).ravel()
    top, bottom = np.maximum.reduceat(high, middles)[::2], np.minimum.reduceat(low, middles)[::2]
    is_gap = (nearby > _STRONG * np.quantile(period, 0.95)) & (edges > _ABRUPT * nearby)
    is_gap &= top - bottom < _QUIET * edges
    is_gap &= np.abs(top - smooth.mean()) < _ABRUPT * nearby  # a clipped peak stands still too
    return round(int(is_gap.sum()) * RATE / len(voice), 3)


def _swing(high: np.ndarray, low: np.ndarray, count: int) -> np.ndarray:
    """The peak-to-peak amplitude of `count` blocks, from each block on."""
    from scipy.ndimage import maximum_filter1d

    top, bottom = (maximum_filter1d(x, count, origin=-(count // 2)) for x in (high, -low))
    return top + bottom


def _in_rows(samples: np.ndarray, width: int) -> np.ndarray:
    padded = np.pad(samples, (0, max(0, width - len(samples))))
    return padded[: len(padded) // width * width].reshape(-1, width)
