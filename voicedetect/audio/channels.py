"""Chooses the channels, or the audio track, that hold the voice."""

from collections.abc import Sequence

import numpy as np
import soxr

from voicedetect.audio import RATE
from voicedetect.audio.sound_classifier import classify_sound
from voicedetect.errors import UnusableAudio

_CHOOSE_CHANNEL = "add #channel=1 to its path, or give the manifest a channel column"
CHOOSE_TRACK = "add #track=1 to its path"
_KEPT_PIECES = 20  # per channel, of at most a second each
_RATE, _WINDOW = 8_000, 512
_HZ = np.fft.rfftfreq(_WINDOW, 1 / _RATE)
_SPEECH_BAND = _HZ > 70
_TINY = 1e-30
_SILENT_DB = 45  # under the loudest channel
_FAINT_DB = 25
# Under 1 in 300 pairs of speakers from SVD or PVQD reach this. Two microphones in a simulated room
# stay above it, unless one picks up more of the room than of the voice.
_COHERENT = 0.5
_ALIKE = 0.98
_MAX_DELAY = _RATE // 4
# Tilt is the energy above 500 Hz over that below. In SVD's /a/, an electroglottograph has under
# -8 dB, and at least 8 dB less than the microphone beside it.
_EGG_TILT_DB, _EGG_GAP_DB, _DULLEST_SPEECH_DB = -7, 7, -13


class LoudestSeconds:
    """Keeps each channel's loudest seconds, so that a long recording needs little memory."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._pieces: list[np.ndarray] = []
        self._energies: list[np.ndarray] = []

    def add(self, block: np.ndarray) -> None:
        """Takes the next (channels, samples) block."""
        for at in range(0, block.shape[1], self.rate):
            piece = block[:, at : at + self.rate].copy()
            self._pieces.append(piece)
            self._energies.append(piece.var(axis=1) * piece.shape[1])
            if len(self._pieces) >= 2 * _KEPT_PIECES * len(block):
                kept = np.unique(np.argsort(self._energies, axis=0)[-_KEPT_PIECES:])
                self._pieces = [self._pieces[k] for k in kept]
                self._energies = [self._energies[k] for k in kept]

    def samples(self) -> np.ndarray:
        """Returns what was kept, as (channels, samples)."""
        return np.hstack(self._pieces)


def choose_channels(samples: np.ndarray, rate: int) -> tuple[list[int], str]:
    """Returns the rows of (channels, samples) to average, and a remark if any is left out."""
    everything = list(range(len(samples)))
    if (samples == samples[0]).all():
        return everything, ""
    signals = soxr.resample((samples - samples.mean(axis=1, keepdims=True)).T, rate, _RATE).T
    if signals.shape[1] < 2 * _WINDOW:
        return everything, ""
    loudest = signals[signals.var(axis=1).argmax()]
    aligned = np.stack([np.roll(signal, _lead(signal, loudest)) for signal in signals])
    frames = np.lib.stride_tricks.sliding_window_view(aligned, _WINDOW, axis=1)[:, :: _WINDOW // 4]
    spectra = np.fft.rfft(frames * np.hanning(_WINDOW))[..., _SPEECH_BAND]
    power = np.abs(spectra) ** 2
    level, is_high = _db(power.sum(axis=(1, 2))), _HZ[_SPEECH_BAND] > 500
    tilt = _db(power[..., is_high].sum(axis=(1, 2))) - _db(power[..., ~is_high].sum(axis=(1, 2)))

    dropped = {c: "silent" for c in everything if level[c] < level.max() - _SILENT_DB}
    live = [c for c in everything if c not in dropped]
    noisy = [
        c
        for c in live
        if _is_noise(power[c], level[c] < level.max() - _FAINT_DB)
        and not any(_same_source(spectra[c], spectra[other]) for other in live if other != c)
    ]
    voice = max([c for c in live if c not in noisy] or live, key=lambda c: tilt[c])
    for other in (c for c in live if c != voice):
        if not _same_source(spectra[voice], spectra[other]):
            if other not in noisy:
                raise UnusableAudio(
                    "several_channels",
                    f"different voices or sounds in channels {_listed([voice, other])} "
                    f"(choose one: {_CHOOSE_CHANNEL})",
                )
            if voice not in noisy:
                dropped[other] = "only noise"
        elif tilt[other] < min(_EGG_TILT_DB, tilt[voice] - _EGG_GAP_DB):
            if tilt[voice] < _DULLEST_SPEECH_DB:
                raise UnusableAudio(
                    "several_channels",
                    f"one of channels {_listed([voice, other])} may be an electroglottograph "
                    f"(choose the speech: {_CHOOSE_CHANNEL})",
                )
            dropped[other] = "an electroglottograph, by its spectrum"
    # The mean of unlike channels is a comb filter. The first is kept, unless much the weaker.
    live = [c for c in live if c not in dropped]
    if any(abs(tilt[c] - tilt[voice]) > 1 for c in live):
        voicing = {c: classify_sound(soxr.resample(signals[c], _RATE, RATE))[0] for c in live}
        if max(voicing.values()) > 0.5:
            dropped |= {
                c: "no voice, but perhaps an electroglottograph" for c in live if voicing[c] < 0.1
            }
            live = [c for c in live if c not in dropped]
    first = next(c for c in live if level[c] > level[live].max() - 6)
    for other in live:
        a, b = np.diff(signals[[first, other]].astype(float))
        if (likeness := a @ b / (np.sqrt((a @ a) * (b @ b)) + _TINY)) < _ALIKE and other != first:
            dropped[other] = "in opposite phase" if likeness < -0.5 else "another microphone's"

    used = [c for c in everything if c not in dropped]
    if not dropped:
        return used, ""
    others = "the other is" if len(dropped) == 1 else "the others are"
    why = " or ".join(dict.fromkeys(dropped.values()))
    noun = "channels" if len(used) > 1 else "channel"
    return used, f"used {noun} {_listed(used)} of {len(samples)}; {others} {why}"


def _lead(signal: np.ndarray, reference: np.ndarray) -> int:
    """How many samples earlier than in the reference the same sound comes, if it clearly does."""
    size = 1 << (len(signal) + 2 * _MAX_DELAY).bit_length()
    cross = np.fft.rfft(reference, size) * np.fft.rfft(signal, size).conj()
    lags = np.arange(-_MAX_DELAY, _MAX_DELAY)
    match = np.abs(np.fft.irfft(cross / (np.abs(cross) + _TINY))[lags])
    return int(lags[match.argmax()]) if match.max() > 10 * match.mean() else 0


def _same_source(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one fixed filter largely turns one (frames, frequencies) spectrum into the other."""
    whole = _coherence(first, second)
    if whole < _COHERENT:
        return False
    # People who take turns also reach each other's microphone, but each through another filter.
    energies = np.stack([(np.abs(spectrum) ** 2).sum(axis=1) for spectrum in (first, second)])
    shares = energies / energies.sum(axis=1, keepdims=True)
    turns = [shares[0] > 3 * shares[1], shares[1] > 3 * shares[0]]
    return not all(
        share[turn].sum() > 0.5 and _coherence(first[turn], second[turn]) > max(0.8, whole + 0.1)
        for share, turn in zip(shares, turns, strict=True)
    )


def _coherence(first: np.ndarray, second: np.ndarray) -> float:
    shared = np.abs((first * second.conj()).sum(axis=0))
    most = np.sqrt((np.abs(first) ** 2).sum(axis=0) * (np.abs(second) ** 2).sum(axis=0))
    return float(shared.sum() / (most.sum() + _TINY))


def _is_noise(power: np.ndarray, is_faint: bool) -> bool:
    """The hiss or hum of an unused input: steady, and either faint or without harmonics."""
    low, high = np.percentile(_db(power.sum(axis=1)), [10, 98])
    spectrum = _db(power.mean(axis=0))[: power.shape[1] // 2]
    ripple = spectrum[4:-4] - np.convolve(spectrum, np.ones(9) / 9, "valid")
    return bool(high - low < 10 and (is_faint or ripple.std() < 1))


def _db(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + _TINY)


def _listed(channels: list[int]) -> str:
    return " and ".join(str(channel + 1) for channel in sorted(channels))


def choose_track(tracks: Sequence[np.ndarray]) -> int:
    """The index of the track to use, given each one's mono samples at the working rate.

    Tracks are judged as channels are: silence and noise are passed over, the first of several
    with the same voice is used, and different voices raise `UnusableAudio`.
    """
    excerpt, longest = LoudestSeconds(RATE), max(map(len, tracks))
    for at in range(0, longest, RATE):
        # A shorter track is repeated, since added silence would make steady noise seem to vary.
        second = np.arange(at, min(at + RATE, longest))
        excerpt.add(np.stack([track[second % len(track)] for track in tracks]))
    try:
        return choose_channels(excerpt.samples(), RATE)[0][0]
    except UnusableAudio as problem:
        reason = f"different voices or sounds in its {len(tracks)} audio tracks"
        raise UnusableAudio(
            "several_channels", f"{reason} (choose one: {CHOOSE_TRACK})"
        ) from problem
