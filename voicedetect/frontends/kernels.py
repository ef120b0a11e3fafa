"""Operations of the front ends, each done in the way that is quick on its device."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import accumulate
from threading import Barrier
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from voicedetect.frontends.transfers import sent

Item = TypeVar("Item")
Result = TypeVar("Result")
_FEWEST_ROWS = {"cuda": 1 << 15}


def modulus(values: Tensor) -> Tensor:
    if values.requires_grad:
        return values.abs()
    if values.is_cpu:
        return torch.from_numpy(np.abs(values.numpy()))  # vectorised, and ten times torch's speed
    return torch.hypot(values.real, values.imag)  # `abs` would compile a kernel, and copy twice


def row_products(rows: Tensor, matrix: Tensor) -> Tensor:
    """Padded if the rows are few, or their number would decide in which order sums are taken."""
    flat = rows.flatten(0, -2)
    if (missing := _FEWEST_ROWS.get(rows.device.type, 0) - len(flat)) <= 0:
        return rows @ matrix
    return (pad(flat, (0, 0, 0, missing)) @ matrix)[: len(flat)].unflatten(0, rows.shape[:-1])


def mirrored(waveforms: list[Tensor], starts: list[int], size: int) -> Tensor:
    """A row of `size` samples from each start, of its waveform mirrored endlessly at both ends."""
    if waveforms[0].is_cpu:
        return torch.stack([_sliced(*row, size) for row in zip(waveforms, starts, strict=True)])
    return _gathered(waveforms, starts, size)


def _sliced(waveform: Tensor, start: int, size: int) -> Tensor:
    period = max(2 * len(waveform) - 2, 1)
    pieces = []
    while size:
        start %= period
        if start < len(waveform):
            piece = waveform[start : start + size]
        else:
            piece = waveform[max(period - start - size, 0) + 1 : period - start + 1].flip(0)
        pieces.append(piece)
        start, size = start + len(piece), size - len(piece)
    return torch.cat(pieces)


def _gathered(waveforms: list[Tensor], starts: list[int], size: int) -> Tensor:
    """A few kernels for all rows, as launching some for each would take longer than the FFTs."""
    distinct = {id(waveform): waveform for waveform in waveforms}  # a long one fills many rows
    firsts = dict(
        zip(distinct, accumulate(map(Tensor.numel, distinct.values()), initial=0), strict=False)
    )
    rows = [[firsts[id(w)] for w in waveforms], [max(2 * w.numel() - 2, 1) for w in waveforms]]
    device = waveforms[0].device
    first, period, start = sent(torch.tensor([*rows, starts]), device)[..., None]
    phase = (start + torch.arange(size, device=device)) % period
    return torch.cat([*distinct.values()]).take(first + torch.minimum(phase, period - phase))


def across_cores(
    work: Callable[[Item], Result], items: Sequence[Item], device: torch.device
) -> list[Result]:
    """One item per core at a time, which scales better than splitting each small operation."""
    threads = torch.get_num_threads()
    if device.type != "cpu" or min(threads, len(items)) <= 1:
        return list(map(work, items))
    return list(_pool(threads).map(work, items))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Made once, as setting a thread count touches torch's global state."""
    all_started = Barrier(threads)

    def use_one_thread(_: int) -> None:
        torch.get_num_threads()  # lets torch set this thread up first, or it would undo the next
        torch.set_num_threads(1)
        all_started.wait()

    pool = ThreadPoolExecutor(threads)
    list(pool.map(use_one_thread, range(threads)))
    torch.set_num_threads(threads)  # the default for threads that start later
    return pool
