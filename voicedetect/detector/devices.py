"""Which device does the work."""

import torch

from voicedetect.errors import require


def choose_device(accelerator: str) -> str:
    """`auto` passes over Apple's GPUs, which lack the float64 that classifiers use."""
    has_gpu = accelerator != "cpu" and torch.cuda.is_available()
    require(accelerator in ("auto", "cpu", "cuda", "gpu"), "The device must be auto, cpu or cuda.")
    require(has_gpu or accelerator in ("auto", "cpu"), "No CUDA GPU was found. Use auto or cpu.")
    return "cuda" if has_gpu else "cpu"
