"""Kymatio's scattering filters, cut down to their own bands for any FFT size."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np
import torch
from kymatio.scattering1d.filter_bank import compute_params_filterbank, gauss_1d, morlet_1d
from torch import Tensor

_SIGMA0, _ALPHA = 0.1, 5.0  # Scattering1D's constants
_BAND_SIGMAS = 5.7  # beyond this a Gaussian is under float32's precision


@dataclass(frozen=True)
class Wavelet:
    """One Morlet wavelet."""

    xi: float  # centre, in cycles per sample
    sigma: float
    j: int  # Kymatio subsamples its output by up to 2**j

    @cached_property
    def impulse_response(self) -> np.ndarray:
        """Centred on the middle sample, and long enough to have died away."""
        size = 2 ** max(7, math.ceil(math.log2(2 * _BAND_SIGMAS / (2 * math.pi * self.sigma))))
        return np.fft.fftshift(np.fft.ifft(morlet_1d(size, self.xi, self.sigma)))

    def response(self, size: int, level: int = 0) -> np.ndarray:
        """The frequency response on `size` bins, folded onto `size >> level` of them."""
        taps, bins = self.impulse_response[:: 2**level], size >> level
        wrapped = np.pad(taps, (0, -len(taps) % bins)).reshape(-1, bins).sum(0)
        return np.fft.fft(np.roll(wrapped, -(len(taps) // 2))).real * 2**level

    def band(self, size: int) -> tuple[int, int]:
        """The bins that matter. A broad Morlet wavelet has a second lobe around zero."""
        reach = _BAND_SIGMAS * self.sigma
        low = self.xi - reach
        if low < 0:
            low = -math.sqrt(reach**2 - self.xi**2)
        return math.floor(low * size), math.ceil((self.xi + reach) * size) + 1


@dataclass(frozen=True)
class FirstOrder:
    """All first-order wavelets of one subsampling level."""

    level: int
    rows: slice
    starts: list[int]  # each wavelet's first bin
    gains: Tensor  # (wavelets, width)
    low: int  # the envelope's bins low..high feed the second order
    high: int


@dataclass(frozen=True)
class SecondOrder:
    """One second-order wavelet, for the first `parents` envelopes."""

    level: int
    parents: int
    low: int
    high: int
    gains: Tensor  # (high - low,)


class FilterBank:
    """The wavelets of both orders up to `highest_xi`, and the low-pass of width `T` samples."""

    def __init__(self, T: int, Q: tuple[int, int], highest_xi: float) -> None:
        self.T, self.J = T, math.ceil(math.log2(T))
        self.top_level = math.floor(math.log2(T))
        first, second = (self._wavelets(per_octave) for per_octave in Q)
        self.first = [wavelet for wavelet in first if wavelet.xi <= highest_xi]
        self.all_second = second
        self.second = [wavelet for wavelet in second if wavelet.j > self.first[0].j]
        self.pairs = [
            (parent, child)
            for parent, first_wavelet in enumerate(self.first)
            for child, second_wavelet in enumerate(self.second)
            if second_wavelet.j > first_wavelet.j
        ]
        self.low_pass_sigma = T / (2 * math.pi * _SIGMA0)  # in samples

    def stages(self, size: int, device: torch.device) -> tuple[list[FirstOrder], list[SecondOrder]]:
        return _remembered_stages(self, size, device)

    def level(self, wavelet: Wavelet) -> int:
        return min(wavelet.j, self.top_level)

    def low_pass(self, size: int) -> np.ndarray:
        """The averaging window, centred on the middle of `size` samples."""
        return np.fft.fftshift(np.fft.ifft(gauss_1d(size, _SIGMA0 / self.T)).real)

    def _wavelets(self, per_octave: int) -> list[Wavelet]:
        parameters = compute_params_filterbank(_SIGMA0 / 2**self.J, per_octave, _ALPHA)
        return [Wavelet(*values) for values in zip(*parameters, strict=True)]

    def _stages(
        self, size: int, device: torch.device
    ) -> tuple[list[FirstOrder], list[SecondOrder]]:
        """Gains include the 1 / size of the inverse FFT that follows them."""

        def gains(values: np.ndarray) -> Tensor:
            return torch.tensor(values / size, dtype=torch.complex64, device=device)

        second = []
        for wavelet in self.second:
            low, high = wavelet.band(size)
            parents = sum(parent.j < wavelet.j for parent in self.first)
            response = wavelet.response(size, self.level(wavelet)).take(
                np.arange(low, high), mode="wrap"
            )
            second.append(SecondOrder(self.level(wavelet), parents, low, high, gains(response)))

        first, row = [], 0
        for level, members in groupby(self.first, self.level):
            wavelets = list(members)
            bands = [wavelet.band(size) for wavelet in wavelets]
            width = min(max(high - low for low, high in bands), size >> level)
            responses = [
                wavelet.response(size, level).take(np.arange(low, low + width), mode="wrap")
                for wavelet, (low, _) in zip(wavelets, bands, strict=True)
            ]
            children = [child for child in second if child.parents > row]
            first.append(
                FirstOrder(
                    level,
                    slice(row, row + len(wavelets)),
                    [low % size for low, _ in bands],
                    gains(np.stack(responses)),
                    min((child.low for child in children), default=0),
                    max((child.high for child in children), default=0),
                )
            )
            row += len(wavelets)
        return first, second


# Outside the class, which must pickle for other processes.
_remembered_stages = lru_cache(maxsize=96)(FilterBank._stages)
