"""Kymatio's own Scattering1D, on each recording at its exact length."""

import warnings
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

_SHORTEST = 8  # Kymatio needs T and its padding to fit


def stock_scattering(waveform: Tensor, J: int, Q: tuple[int, ...], T: int) -> Tensor:
    """(samples,) to (paths, frames), with order 0 first."""
    if len(waveform) < max(T, _SHORTEST):
        waveform = waveform.tile(-(-max(T, _SHORTEST) // len(waveform)))
    return _instance(len(waveform), J, Q, T, waveform.device)(waveform.contiguous())


@lru_cache(maxsize=4)
def _instance(length: int, J: int, Q: tuple[int, ...], T: int, device: torch.device) -> Any:
    # Not from kymatio.torch, which fails to import beside SciPy 1.17 and later.
    from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Signal support is too small")
        return ScatteringTorch1D(J=J, shape=length, Q=Q, T=T).to(device)
