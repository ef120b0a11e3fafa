"""Front ends compute in true float32, so that every device gives a detector the same features."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.backends import cuda, cudnn, mkldnn


@contextmanager
def full_float32(device: torch.device) -> Iterator[None]:
    """Without autocast, and without the TF32 that cuDNN's convolutions use by default."""
    owners: list[tuple[Any, str]] = [(cuda, "matmul"), (mkldnn, "matmul"), (mkldnn, "conv")]
    owners += [(cudnn, "conv"), (cudnn, "rnn")]
    kernels = [getattr(backend, kind) for backend, kind in owners]
    lowered = [
        (own, own.fp32_precision) for own in kernels if own.fp32_precision in ("tf32", "bf16")
    ]
    try:
        for own, _ in lowered:
            own.fp32_precision = "ieee"
        with torch.autocast("cuda" if device.type == "cuda" else "cpu", enabled=False):
            yield
    finally:
        for own, precision in lowered:
            own.fp32_precision = precision
