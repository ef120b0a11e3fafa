"""Progress bars on standard error: absent for quick work, and sparse in a log file."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_stages: ContextVar[tuple[str, ...]] = ContextVar("stages", default=())
_LAYOUT = "{desc}: {n_fmt} of {total_fmt} {unit} |{bar:12}| {remaining} left{postfix}"


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Puts a name, such as "job 3 of 10", in front of every bar that is made within."""
    token = _stages.set((*_stages.get(), name))
    try:
        yield
    finally:
        _stages.reset(token)


def progress(items: Iterable[Any] | None, label: str, unit: str, **options: Any) -> tqdm:
    """Returns a bar with the time left. Give a `total` unless `items` has a length."""
    # A bar below another would move the cursor, which litters a log.
    pace: dict[str, Any] = {"delay": 20, "mininterval": 20, "position": 0}
    if sys.stderr.isatty():
        pace = {"delay": 1, "mininterval": 0.2}
    name = ", ".join(filter(None, [*_stages.get(), label]))
    layout = None if unit == "B" else _LAYOUT
    return tqdm(items, name, unit=unit, leave=False, bar_format=layout, **pace, **options)
