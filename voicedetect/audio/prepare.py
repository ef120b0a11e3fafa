"""Trimming, filtering and levelling, which every waveform gets before a front end sees it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.audio.endpoints import voice_region, with_short_pauses
from voicedetect.audio.frames import framed
from voicedetect.errors import UnusableAudio, require, require_between

MIN_SECONDS = 0.25
SILENCE_DBFS = -80.0
BACKGROUND_DBFS = -55.0  # a sound this faint that never varies is an open microphone
_STEADY_DB = 6.0
TRIM_BELOW_PEAK_DB = 40.0
TARGET_DBFS = -26.0
LOW_CUT_HZ = 60  # under any voice; what lies there tells only of the room and the microphone
_WINDOW = RATE // 50
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Preparation:
    """The `audio.*` settings. Calling it returns a trimmed, filtered and levelled copy."""

    trim: bool = True
    normalize: bool = True
    bandwidth_hz: int = FULL_BAND_HZ
    low_cut_hz: int = LOW_CUT_HZ
    find_voice: bool = True  # when trimming, past room noise, clicks and pauses; format 1 did not

    def __post_init__(self) -> None:
        for name in ("trim", "normalize", "find_voice"):
            require(isinstance(getattr(self, name), bool), f"audio.{name} must be true or false.")
        require_between("audio.bandwidth_hz", self.bandwidth_hz, 2000, FULL_BAND_HZ)
        if self.low_cut_hz != 0:
            require_between("audio.low_cut_hz, unless it is 0,", self.low_cut_hz, 20, 500)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        # Trimmed first, so that added silence cannot shift the resampler's grid.
        if self.trim and self.find_voice:
            samples = with_short_pauses(trimmed(samples))
        else:
            samples = samples[sound_span(samples) if self.trim else slice(None)].copy()
        # The one copy is then changed in place, as two hours take 460 MB.
        low_pass(samples, self.bandwidth_hz, in_place=True)
        low_cut(samples, self.low_cut_hz, in_place=True)
        if self.normalize:
            samples -= np.float32(samples.mean(dtype=np.float64))
            samples *= np.float32(10 ** ((TARGET_DBFS - level_dbfs(samples)) / 20))
        return samples


def trimmed(samples: np.ndarray) -> np.ndarray:
    """Returns a view of the samples in `voice_span`."""
    return samples[voice_span(samples)]


def voice_span(samples: np.ndarray) -> slice:
    """Returns the span of the voice, without silence, room noise or stray sounds at its ends."""
    start, stop = _first_and_last(samples != 0)
    region = voice_region(samples[start:stop])
    span = sound_span(samples[start:stop][region])
    return slice(start + region.start + span.start, start + region.start + span.stop)


def check_usable(samples: np.ndarray) -> np.ndarray:
    """Returns the trimmed samples, or raises `UnusableAudio` if they are too short or silent.

    Only energy counts, so whispered and aphonic voices pass.
    """
    too_short = UnusableAudio("too_short", f"too short (under {MIN_SECONDS} s of sound)")
    if len(samples) < MIN_SECONDS * RATE:
        raise too_short
    sound = trimmed(samples)
    if len(sound) < MIN_SECONDS * RATE:
        raise too_short
    frames = framed(sound, _WINDOW, _WINDOW)
    powers = [block.var(axis=1) for block in np.array_split(frames, len(sound) // _BLOCK + 1)]
    levels = 10 * np.log10(np.concatenate(powers) + 1e-20)
    if np.sum(levels > levels.max() - TRIM_BELOW_PEAK_DB) < MIN_SECONDS * RATE // _WINDOW:
        raise too_short
    if np.percentile(levels, 95) < min(BACKGROUND_DBFS, np.percentile(levels, 20) + _STEADY_DB):
        raise UnusableAudio("silent", "silent (only faint, steady noise)")
    return sound


def level_dbfs(samples: np.ndarray) -> float:
    """Returns the RMS level in dB relative to full scale."""
    energy = sum(
        np.square(samples[at : at + _BLOCK], dtype=np.float64).sum()
        for at in range(0, len(samples), _BLOCK)
    )
    return float(10 * np.log10(max(energy / len(samples), 1e-20)))


def sound_span(samples: np.ndarray) -> slice:
    """Returns the span from the first to the last sample within 40 dB of the loudest 20 ms.

    The window slides sample by sample, so the result does not depend on gain or on how much
    silence surrounds the sound.
    """
    start, stop = _first_and_last(samples != 0)
    sound = samples[start:stop]
    if not len(sound):
        raise UnusableAudio("silent", "silent")
    offset = sound.mean(dtype=np.float64)
    starts = range(0, len(sound), _BLOCK)
    peak = max(_sliding_power(sound, at, offset).max() for at in starts)
    if peak < 10 ** (SILENCE_DBFS / 10):
        raise UnusableAudio("silent", "silent")
    floor = peak * 10 ** (-TRIM_BELOW_PEAK_DB / 10)
    loud = [
        (_sliding_power(sound, at, offset) > floor)
        & ((sound[at : at + _BLOCK] - offset) ** 2 > floor)
        for at in starts
    ]
    first, last = _first_and_last(np.concatenate(loud))
    return slice(start + first, start + last)


def _sliding_power(samples: np.ndarray, at: int, offset: float) -> np.ndarray:
    half, stop = _WINDOW // 2, min(at + _BLOCK, len(samples))
    context = samples[max(at - half, 0) : stop + half].astype(np.float64) - offset
    padding = (max(half - at, 0), max(stop + half - len(samples), 0))
    total = np.cumsum(np.pad(context, padding) ** 2)
    return (total[_WINDOW:] - total[:-_WINDOW]) / _WINDOW


def _first_and_last(mask: np.ndarray) -> tuple[int, int]:
    return (int(mask.argmax()), len(mask) - int(mask[::-1].argmax())) if mask.any() else (0, 0)


def low_pass(samples: np.ndarray, cutoff_hz: float, in_place: bool = False) -> np.ndarray:
    """Removes all above the cutoff, by resampling to twice the cutoff and back."""
    if cutoff_hz >= FULL_BAND_HZ:
        return samples
    passed = samples if in_place else samples.copy()
    for span, slow in _down_and_up(passed, 2 * cutoff_hz, "HQ", margin=0):
        passed[span] = slow
    return passed


def low_cut(samples: np.ndarray, cutoff_hz: float, in_place: bool = False) -> np.ndarray:
    """A high-pass filter: -8 dB at the cutoff, -35 dB a sixth below it, and flat a sixth above."""
    if not cutoff_hz:
        return samples
    passed = samples if in_place else samples.copy()
    for span, slow in _down_and_up(passed, 2.5 * cutoff_hz, "LQ", margin=RATE // 4):
        passed[span] -= slow
    return passed


def _down_and_up(
    samples: np.ndarray, rate: float, quality: str, margin: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """Resamples to `rate` and back, in blocks, with `margin` mirrored samples at both ends.

    A span is yielded only after it has been read, so the caller may overwrite it.
    """
    down, up = (
        soxr.ResampleStream(*rates, 1, samples.dtype, quality)
        for rates in ((RATE, rate), (rate, RATE))
    )
    before = np.pad(samples[: margin + 1], (margin, 0), "reflect")[:margin]
    after = np.pad(samples[-margin - 1 :], (0, margin), "reflect")[min(len(samples), margin + 1) :]
    blocks = [before, *(samples[at : at + _BLOCK] for at in range(0, len(samples), _BLOCK)), after]
    at = -margin
    for block in blocks:
        last = block is after
        slow = up.resample_chunk(down.resample_chunk(block, last), last)
        slow = np.pad(slow, (0, max(0, len(samples) - at - len(slow)))) if last else slow
        start, stop = np.clip([at, at + len(slow)], 0, len(samples))
        yield slice(start, stop), slow[start - at : stop - at]
        at += len(slow)
