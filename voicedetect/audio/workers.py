"""Work on many recordings, spread over the cores. Results come in order."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import parent_process
from typing import Any

from joblib import Parallel, cpu_count, delayed

_MOST_THREADS = 4  # more only wait for each other, as much of the work holds the GIL
_MOST_PROCESSES, _WORTH_PROCESSES = 8, 200  # recordings; a process takes a second to start
_IDLE_S = 30  # after which they end, even if the command was killed


def allowed_cores() -> int:
    """Returns the number of cores to use, which OMP_NUM_THREADS may set."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else cpu_count()


def in_workers(work: Callable[..., Any], tasks: Sequence[tuple], cores: int) -> Iterator[Any]:
    """Yields `work(*task)` for each task, in processes if there are many. Use absolute paths."""
    # One of DDP's processes could not end before its idle workers had.
    if len(tasks) < _WORTH_PROCESSES or cores <= 1 or parent_process():
        return in_threads(work, tasks, cores)
    pool = Parallel(min(cores, _MOST_PROCESSES), return_as="generator", idle_worker_timeout=_IDLE_S)
    return pool(delayed(work)(*task) for task in tasks)


def in_threads(work: Callable[..., Any], tasks: Sequence[tuple], cores: int) -> Iterator[Any]:
    """Yields `work(*task)` for each task, from a few threads."""
    if (threads := min(cores, len(tasks), _MOST_THREADS)) <= 1:
        yield from (work(*task) for task in tasks)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(lambda task: work(*task), tasks)
