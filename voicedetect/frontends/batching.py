"""Padded batches: forming them, masking them, cutting windows from them, and moving them.

A batch is a tensor (B, ..., width) whose last axis is time, with `lengths` (B,). The lengths may
stay on the CPU while the batch is on a GPU, which spares a wait each time a size is needed.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from threading import Barrier
from typing import TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")
_CPU_BUDGET, _GPU_BUDGET = 1 << 18, 1 << 24  # padded values in one batch


def padded(items: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Join (..., n) tensors into a zero-padded batch (B, ..., longest) and lengths on the CPU."""
    sizes = [item.shape[-1] for item in items]
    if len(set(sizes)) == 1:
        return (items[0][None] if len(items) == 1 else torch.stack([*items])), torch.tensor(sizes)
    batch = items[0].new_zeros(len(items), *items[0].shape[:-1], max(sizes))
    for row, item in enumerate(items):
        batch[row, ..., : sizes[row]] = item
    return batch, torch.tensor(sizes)


def unpadded(batch: Tensor, lengths: Tensor | None) -> list[Tensor]:
    """Split a batch into views of its rows, each cut to its length."""
    return [batch[row, ..., :size] for row, size in enumerate(checked_lengths(batch, lengths))]


def checked_lengths(batch: Tensor, lengths: Tensor | None) -> list[int]:
    """Return the lengths as numbers, or raise if they do not fit. None means no padding."""
    count, width = batch.shape[0], batch.shape[-1]
    sizes = [width] * count if lengths is None else torch.as_tensor(lengths).tolist()
    if len(sizes) != count or not all(0 < size <= width for size in sizes):
        raise ValueError(f"lengths must be {count} numbers from 1 to {width}")
    return sizes


def in_batches(
    work: Callable[[Tensor, Tensor], Iterable[Result]],
    items: Sequence[Tensor],
    budget: int | None = None,
    parallel: bool = False,
) -> list[Result]:
    """Run `work(batch, lengths)`, which gives a result per row, on batches of similar lengths.

    Args:
        items: Tensors (..., n) that differ only in n. The results come back in their order.
        budget: The most padded values in a batch of several items. The default suits the device.
        parallel: Whether to spread the batches over a CPU's cores, without gradients.
    """
    if not items:
        return []
    if budget is None:
        budget = _CPU_BUDGET if items[0].is_cpu else _GPU_BUDGET
    groups: list[list[int]] = []
    for index in sorted(range(len(items)), key=lambda index: -items[index].shape[-1]):
        if groups and (len(groups[-1]) + 1) * items[groups[-1][0]].numel() <= budget:
            groups[-1].append(index)
        else:
            groups.append([index])

    def run(group: list[int]) -> dict[int, Result]:
        return dict(zip(group, work(*padded([items[index] for index in group])), strict=True))

    if parallel:
        parts = across_cores(torch.no_grad()(run), groups, items[0].device)
    else:
        parts = [run(group) for group in groups]
    results = {index: result for part in parts for index, result in part.items()}
    return [results[index] for index in range(len(items))]


def regrouped(items: Iterable[Item], groups: Sequence[Sequence[object]]) -> list[list[Item]]:
    """Divide the items into lists as long as the `groups`, such as each recording's chunks."""
    rest = iter(items)
    return [list(islice(rest, len(group))) for group in groups]


def masked(batch: Tensor, lengths: Tensor) -> Tensor:
    """Return the batch with zeros in its padding."""
    if lengths.is_cpu and int(lengths.min()) >= batch.shape[-1]:
        return batch
    ends = to_device(lengths, batch.device).view(-1, *[1] * (batch.ndim - 1))
    return batch.where(torch.arange(batch.shape[-1], device=batch.device) < ends, 0)


def masked_mean(batch: Tensor, lengths: Tensor) -> Tensor:
    """Average (B, C, width) over time, to (B, C, 1). In float64, so padding changes no bit."""
    sums = masked(batch, lengths).sum(2, keepdim=True, dtype=torch.float64)
    return (sums / to_device(lengths, batch.device)[:, None, None]).to(batch.dtype)


def positions(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Give each item's row and its index there: counts [2, 1] give [0, 0, 1] and [0, 1, 0]."""
    rows = torch.repeat_interleave(counts)
    return rows, torch.arange(len(rows), device=counts.device) - (counts.cumsum(0) - counts)[rows]


def repeated_to(batch: Tensor, lengths: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Repeat each row that is shorter than `width` up to it. Returns the batch and its lengths."""
    if lengths.is_cpu and int(lengths.min()) >= width:
        return batch, lengths
    ends = to_device(lengths, batch.device).view(-1, *[1] * (batch.ndim - 1))
    columns = (torch.arange(width, device=batch.device) % ends).expand(*batch.shape[:-1], -1)
    return torch.cat([batch.gather(-1, columns), batch[..., width:]], -1), lengths.clamp(min=width)


def covering_windows(batch: Tensor, lengths: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Cover each row with the fewest evenly spaced windows. A shorter row is repeated.

    Returns the windows (N, ..., width), row after row, and the count (B,) of each row's.
    """
    spare = (lengths - width).clamp(min=0)
    steps = (spare + width - 1) // width
    rows, step = positions(steps + 1)
    table = torch.stack([rows, spare[rows] * step // steps[rows].clamp(min=1), lengths[rows]])
    row, start, end = to_device(table, batch.device)[..., None]
    columns = (start + torch.arange(width, device=batch.device)) % end
    return batch.movedim(-1, 1)[row, columns].movedim(1, -1).contiguous(), steps + 1


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to a device, without waiting for the work that is queued there."""
    return tensor.to(device, non_blocking=tensor.is_cpu)


def to_host(tensors: list[Tensor]) -> list[Tensor]:
    """Copy tensors to the CPU with one wait for all, as each wait can take milliseconds."""
    if not tensors or tensors[0].is_cpu:
        return tensors
    joined = torch.cat([tensor.flatten() for tensor in tensors]).cpu()
    pieces = joined.split([tensor.numel() for tensor in tensors])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]


def across_cores(
    work: Callable[[Item], Result], items: Sequence[Item], device: torch.device
) -> list[Result]:
    """Map over items with one per core, which scales better than splitting each operation."""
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
