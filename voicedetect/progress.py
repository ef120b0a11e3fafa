"""Progress bars on standard error: absent for quick work, and sparse in a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> tqdm:
    delay, interval = (1, 0.2) if sys.stderr.isatty() else (20, 20)
    return tqdm(items, desc=label, leave=False, delay=delay, mininterval=interval, **options)
