"""Tunes the whole process's memory management, which only a command may do."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_MANY_MODULES = 500


def reuse_freed_memory() -> None:
    """Spares the page faults of getting each large tensor fresh. Call before torch is imported."""
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_TRIM_THRESHOLD, 256 * 2**20)


def share_one_heap() -> None:
    """Lowers the peak, as each thread then reuses what the others have freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_ARENA_MAX, 1)


@contextmanager
def importing() -> Iterator[None]:
    """Large imports leave no garbage, but set off collections that take a fifth of their time."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
        if len(sys.modules) > modules + _MANY_MODULES:
            gc.freeze()
            if "triton" in sys.modules:  # it would report what is frozen as leaked
                atexit.register(gc.unfreeze)
    finally:
        gc.enable()
