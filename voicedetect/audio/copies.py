"""Finds copies of a recording that differ in gain, rate, format or surrounding silence.

The magnitude of a whole recording's Fourier transform has a fine speckle that survives all of
those, and that no second take repeats, even by the same speaker.
"""

from collections.abc import Sequence

import numpy as np

from voicedetect.audio import RATE
from voicedetect.audio.prepare import sound_span

_PERIOD = 2048
_BINS = slice(16, 272)  # 125 to 2,125 Hz, which every codec keeps
_FADE = RATE // 50  # abrupt ends would look alike in any two recordings
# Distinct recordings of SVD and VOICED stay under 0.42, and MP3 copies at 32 kb/s over 0.66.
_SPECKLE_ALIKE = 0.62
_SPECTRUM_ALIKE = 0.95
_ROWS_AT_ONCE = 512


def signature(samples: np.ndarray) -> str:
    """256 samples of the transform's log magnitude, as text."""
    sound = samples[sound_span(samples)]
    sound = sound - sound.mean()
    fade = np.hanning(2 * _FADE).astype(np.float32)
    sound[:_FADE] *= fade[:_FADE]
    sound[-_FADE:] *= fade[_FADE:]
    whole = len(sound) // _PERIOD * _PERIOD
    folded = sound[:whole].reshape(-1, _PERIOD).sum(0, dtype=np.float64)
    folded[: len(sound) - whole] += sound[whole:]
    return np.log(np.abs(np.fft.rfft(folded)[_BINS]) + 1e-9).astype("<f2").tobytes().hex()


def copy_groups(signatures: Sequence[str]) -> np.ndarray:
    """For each recording, the position of the first that it is a copy of, or else its own."""
    logs = _logs(signatures)
    speckle = _unit(np.diff(logs, 2, axis=1))
    spectrum = _unit(np.exp(logs - logs.max(1, keepdims=True)))
    first = np.arange(len(logs))
    for at in range(0, len(logs), _ROWS_AT_ONCE):
        rows, earlier = slice(at, at + _ROWS_AT_ONCE), slice(0, at + _ROWS_AT_ONCE)
        alike = speckle[rows] @ speckle[earlier].T > _SPECKLE_ALIKE
        for row in at + np.flatnonzero(alike.sum(1) > 1):
            others = np.flatnonzero(alike[row - at])
            first[row] = first[others[spectrum[others] @ spectrum[row] > _SPECTRUM_ALIKE]].min()
    return first


def speckle_signs(signatures: Sequence[str]) -> list[str]:
    """A digest that copies nearly share, and from which no voice can be heard."""
    signs = np.packbits(np.diff(_logs(signatures), 2, axis=1) > 0, axis=1)
    return [row.tobytes().hex() for row in signs]


def resembles_any(digests: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """For each of `speckle_signs`' digests, whether it is a copy of one of the known."""

    def signs(texts: Sequence[str]) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(texts)), np.uint8))
        return _unit(bits.reshape(len(texts), -1).astype(np.float32) - 0.5)

    theirs, parts = (
        signs(known).T,
        np.array_split(signs(digests), len(digests) // _ROWS_AT_ONCE + 1),
    )
    return np.concatenate([(part @ theirs).max(1) > _SPECKLE_ALIKE for part in parts])


def _logs(signatures: Sequence[str]) -> np.ndarray:
    logs = np.frombuffer(bytes.fromhex("".join(signatures)), "<f2").astype(np.float32)
    return logs.reshape(len(signatures), _BINS.stop - _BINS.start)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
