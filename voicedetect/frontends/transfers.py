"""Copies to and from a GPU. Each wait for one that other jobs share takes milliseconds."""

import torch
from torch import Tensor


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Without waiting for the work that is queued there."""
    return tensor.to(device, non_blocking=tensor.is_cpu)


def on_host(tensors: list[Tensor]) -> list[Tensor]:
    """With one wait for all."""
    if not tensors or tensors[0].is_cpu:
        return tensors
    joined = torch.cat([tensor.flatten() for tensor in tensors]).cpu()
    pieces = joined.split([tensor.numel() for tensor in tensors])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]
