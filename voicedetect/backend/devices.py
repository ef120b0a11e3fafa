"""Which device does the work."""

import logging
import re
from functools import cache

import torch

from voicedetect.errors import require

log = logging.getLogger(__name__)


def choose_device(accelerator: str) -> str:
    """`auto` passes over Apple's GPUs, which lack the float64 that classifiers use."""
    require(accelerator in ("auto", "cpu", "cuda", "gpu"), "The device must be auto, cpu or cuda.")
    if accelerator == "cpu" or (accelerator == "auto" and not torch.cuda.is_available()):
        return "cpu"
    require(torch.cuda.is_available(), "No CUDA GPU was found. Use auto or cpu.")
    if 0 in usable_gpus():
        return "cuda"
    problem = (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(0)}. "
        "Install a build that has, or choose another GPU with CUDA_VISIBLE_DEVICES."
    )
    require(accelerator == "auto", problem)
    _warn_once(f"Using the CPU: {problem}")
    return "cpu"


def usable_gpus() -> list[int]:
    """torch counts a GPU as available even if it was built for other generations only."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))

    def has_kernels(major: int, minor: int) -> bool:
        # Machine code runs within its generation. PTX is compiled for any later one.
        return not built or any(
            (int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major)
            for kind, a, b in built
        )

    gpus = range(torch.cuda.device_count())
    return [gpu for gpu in gpus if has_kernels(*torch.cuda.get_device_capability(gpu))]


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
