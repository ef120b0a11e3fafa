"""What decides a front end's output besides its settings: its code and its fixed weights."""

import hashlib
from collections.abc import Iterable
from itertools import chain

import numpy as np
import torch

from voicedetect.audio import RATE
from voicedetect.components.code import code_digest
from voicedetect.frontends.base import FrontEnd


def provenance(frontend: FrontEnd) -> list[object]:
    """Returns plain values that change with the front end's code or fixed weights."""
    weights = weights_digest([] if frontend.learns else frontend.state_dict().values())
    code = [[f.version, f.library_version(), code_digest(type(f))] for f in nested(frontend)]
    # To few digits, so that another processor's rounding seldom shows.
    rounded = [f"{size:.2f}" for size in ([] if frontend.learns else response(frontend))]
    return [code, weights, rounded or None]


def weights_digest(tensors: Iterable[torch.Tensor]) -> str:
    """Returns the SHA-256 of the tensors' values."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def nested(frontend: FrontEnd) -> list[FrontEnd]:
    """Returns the front end and any that it holds."""
    return [module for module in frontend.modules() if isinstance(module, FrontEnd)]


@torch.no_grad()
def response(frontend: FrontEnd) -> list[float]:
    """Sums up the features of a test signal. It is empty for this package's own front ends.

    A user's class may depend on objects and files that no digest of its source covers. The scale
    is logarithmic, so that large channels do not hide a change in a small one.
    """
    if not any(code_digest(type(module)) for module in nested(frontend)):
        return []
    time = np.arange(2 * RATE) / RATE
    pulses = (120 * time + 15 * time**2) % 1 - 0.5
    signal = (0.1 * pulses + np.random.default_rng(0).normal(0, 0.01, len(time))) * np.sin(time + 1)
    device = next(chain(frontend.parameters(), frontend.buffers()), torch.empty(0)).device
    modes = {module: module.training for module in frontend.modules()}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        (features,) = frontend.eval().each([torch.from_numpy(signal).to(device)])
    for module, training in modes.items():
        module.training = training
    logs = np.arcsinh(100 * np.nan_to_num(features.double().numpy(force=True)))
    ramp = np.linspace(1, 2, logs.size).reshape(logs.shape)
    sums = (values.mean(-1).sum() for values in (np.abs(logs), logs * ramp))
    return [float(logs.size), *map(float, sums)]
