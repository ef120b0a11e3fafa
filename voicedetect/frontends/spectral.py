"""Spectrogram, mel spectrogram and MFCCs on torchaudio, with librosa's conventions."""

import math
from typing import ClassVar

import numpy as np
import torch
import torchaudio
import torchaudio.functional as audio_functions
from torch import Tensor
from torch.nn.functional import pad

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.errors import require, require_between, require_count
from voicedetect.frontends.base import FrontEnd, band_name, modulus
from voicedetect.frontends.batching import to_device

_FLOOR = 1e-5  # fixed, where librosa's and torchaudio's follow the loudest frame
_BLOCK_FRAMES = 2048
_DELTA_REACH = 4


class Spectrogram(FrontEnd):
    """The magnitude of the short-time Fourier transform, in dB, one row per bin.

    Args:
        window_ms, hop_ms: The Hamming window's length, and the time between frames.
        n_fft: The size of the FFT, in samples.
        bandwidth_hz: Rows above it are dropped.

    Example:
        >>> features, frames = Spectrogram()(torch.randn(2, 16000))  # (2, 513, 201), (2,)
    """

    audible: ClassVar[bool] = True
    window: Tensor

    def __init__(
        self,
        window_ms: float = 25,
        hop_ms: float = 5,
        n_fft: int = 1024,
        bandwidth_hz: int = FULL_BAND_HZ,
    ) -> None:
        super().__init__(bandwidth_hz)
        require_count("feature.n_fft", n_fft, 64)
        require_between("feature.window_ms", window_ms, 2, 1000 * n_fft / RATE)
        require_between("feature.hop_ms", hop_ms, 1, 25)
        self.n_fft = n_fft
        self.hop = round(hop_ms * RATE / 1000)
        self.frame_rate = RATE / self.hop
        self.channels = int(bandwidth_hz * n_fft / RATE) + 1
        window = torch.hamming_window(round(window_ms * RATE / 1000))
        self.register_buffer("window", window, persistent=False)

    def library_version(self) -> str:
        return torchaudio.__version__.partition("+")[0]

    def row_hz(self) -> list[float] | None:
        return [row * RATE / self.n_fft for row in range(self.channels)]

    def channel_names(self) -> list[str]:
        return [f"{hz:g}_hz" for hz in self.row_hz() or []]

    def channel_groups(self) -> list[str]:
        return [f"energy at {band_name(hz)}" for hz in self.row_hz() or []]

    def transform_batch(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        padded = pad(waveforms, (self.n_fft // 2, self.n_fft // 2))
        step = _BLOCK_FRAMES * self.hop
        blocks = []
        for at in range(0, padded.shape[1] - self.n_fft + 1, step):
            spectrum = audio_functions.spectrogram(
                padded[:, at : at + step - self.hop + self.n_fft],
                pad=0,
                window=self.window,
                n_fft=self.n_fft,
                hop_length=self.hop,
                win_length=len(self.window),
                power=None,
                normalized=False,
                center=False,
            )
            blocks.append(self.from_magnitude(modulus(spectrum.mT)))
        features = blocks[0] if len(blocks) == 1 else torch.cat(blocks, 1)
        return features.mT, (lengths - self.n_fft % 2) // self.hop + 1

    def from_magnitude(self, magnitude: Tensor) -> Tensor:
        """Map magnitudes (B, frames, bins) to features (B, frames, channels)."""
        return _decibels(magnitude[..., : self.channels])


class Mel(Spectrogram):
    """Slaney's mel filters on the magnitude, in dB.

    Args:
        n_mels: The number of filters up to 8 kHz. The other arguments are `Spectrogram`'s.

    Example:
        >>> features, frames = Mel()(torch.randn(2, 16000))  # (2, 80, 201), (2,)
    """

    filters: Tensor

    def __init__(
        self,
        window_ms: float = 25,
        hop_ms: float = 5,
        n_fft: int = 1024,
        n_mels: int = 80,
        bandwidth_hz: int = FULL_BAND_HZ,
    ) -> None:
        super().__init__(window_ms, hop_ms, n_fft, bandwidth_hz)
        require_count("feature.n_mels", n_mels, 8)
        filters = audio_functions.melscale_fbanks(
            n_fft // 2 + 1, 0, FULL_BAND_HZ, n_mels, RATE, norm="slaney", mel_scale="slaney"
        )
        filters = filters[:, filters[self.channels :].sum(0) == 0]
        self.register_buffer("filters", filters, persistent=False)
        self.channels = filters.shape[1]

    def row_hz(self) -> list[float] | None:
        return (self.filters.argmax(0) * RATE / self.n_fft).tolist()

    def channel_names(self) -> list[str]:
        return [f"mel{row}_{hz:.0f}_hz" for row, hz in enumerate(self.row_hz() or [])]

    def from_magnitude(self, magnitude: Tensor) -> Tensor:
        return _decibels(magnitude @ self.filters)


class MFCC(Mel):
    """Mel-frequency cepstral coefficients.

    Args:
        n_mfcc: The number of coefficients, from c0.
        deltas: Whether their deltas and double deltas follow. The other arguments are `Mel`'s.

    Example:
        >>> features, frames = MFCC(deltas=True)(torch.randn(2, 16000))  # (2, 39, 201), (2,)
    """

    audible = False
    dct: Tensor
    slopes: Tensor

    def __init__(
        self,
        window_ms: float = 25,
        hop_ms: float = 5,
        n_fft: int = 1024,
        n_mels: int = 80,
        n_mfcc: int = 13,
        deltas: bool = False,
        bandwidth_hz: int = FULL_BAND_HZ,
    ) -> None:
        super().__init__(window_ms, hop_ms, n_fft, n_mels, bandwidth_hz)
        require_count("feature.n_mfcc", n_mfcc)
        require(n_mfcc <= self.channels, f"feature.n_mfcc exceeds the {self.channels} mel bands.")
        self.n_mfcc, self.deltas = n_mfcc, deltas
        dct = audio_functions.create_dct(n_mfcc, self.channels, "ortho")
        self.register_buffer("dct", dct, persistent=False)
        self.register_buffer("slopes", _savitzky_golay_slopes(), persistent=False)
        self.channels = n_mfcc * (3 if deltas else 1)

    def row_hz(self) -> None:
        return None

    def channel_names(self) -> list[str]:
        orders = ["", "delta_", "delta2_"] if self.deltas else [""]
        return [f"{order}c{number}" for order in orders for number in range(self.n_mfcc)]

    def channel_groups(self) -> list[str]:
        shapes = ["loudness", "spectral tilt", *["broad spectral shape"] * 3]
        shapes = [*shapes, *["formant detail"] * self.n_mfcc][: self.n_mfcc]
        changes = [f"changes in {shape}" for shape in shapes]
        return shapes + changes + changes if self.deltas else shapes

    def from_magnitude(self, magnitude: Tensor) -> Tensor:
        return super().from_magnitude(magnitude) @ self.dct

    def transform_batch(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        static, frames = super().transform_batch(waveforms, lengths)
        if not self.deltas:
            return static, frames
        span = len(self.slopes)
        if (fewest := int(frames.min())) < span:
            raise ValueError(f"Deltas need {span} frames, but a waveform has {fewest}.")
        slopes = (static.unfold(2, span, 1) @ self.slopes).permute(0, 3, 1, 2)
        # The polynomial fitted at either end of a recording has a constant derivative.
        slopes = pad(slopes.flatten(1, 2), (_DELTA_REACH, _DELTA_REACH), mode="replicate")
        if fewest < static.shape[2]:
            last = to_device(frames - _DELTA_REACH - 1, static.device)[:, None, None]
            columns = torch.arange(static.shape[2], device=static.device).minimum(last)
            slopes = slopes.gather(2, columns.expand_as(slopes))
        return torch.cat([static, slopes], 1), frames


def _decibels(magnitude: Tensor) -> Tensor:
    return magnitude.clamp(min=_FLOOR).log_().mul_(20 / math.log(10))


def _savitzky_golay_slopes() -> Tensor:
    """(9, 2): the n-th derivative of a least-squares polynomial of degree n, for n = 1 and 2."""
    times = np.arange(-_DELTA_REACH, _DELTA_REACH + 1)
    rows = [math.factorial(n) * np.linalg.pinv(np.vander(times, n + 1))[0] for n in (1, 2)]
    return torch.tensor(np.stack(rows, axis=1), dtype=torch.float32)
