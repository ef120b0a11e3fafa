"""Progress bars on standard error: absent for quick work, and sparse in a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> tqdm:
    # A bar below another would move the cursor, which litters a log.
    pace: dict[str, Any] = {"delay": 20, "mininterval": 20, "position": 0}
    if sys.stderr.isatty():
        pace = {"delay": 1, "mininterval": 0.2}
    return tqdm(items, desc=label, leave=False, **pace, **options)
