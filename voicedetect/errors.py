"""Mistakes that a user can mend. Any other exception is a bug."""

import re
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Literal, NamedTuple


class UserError(Exception):
    """Its message names the file or setting, the cause and the way out."""


# Why a recording gets no score. Programs rely on these words, so none is ever renamed.
Code = Literal[
    "missing",
    "unreadable",
    "empty",
    "non_finite",
    "sample_rate",
    "bad_selection",
    "several_channels",
    "too_long",
    "too_short",
    "silent",
    "out_of_memory",
    "not_a_voice",
    "narrowband",
    "too_compressed",
    "clipped",
    "dropouts",
    "wrong_task",
    "unknown_task",
    "too_noisy",
    "too_much_echo",
    "unlike_training",
]


class Refusal(NamedTuple):
    """A reason not to use a recording: a stable code, and a message with the way out."""

    code: Code
    message: str


class UnusableAudio(UserError):
    """One recording cannot be used. It takes the two fields of a `Refusal`."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return self.args[1]


def in_words(code: str) -> str:
    """Turns a code into the words under which such recordings are counted."""
    return {"sample_rate": "unusable sample rate"}.get(code, code.replace("_", " "))


def require(condition: object, message: str) -> None:
    """Raises a `UserError` with the message unless the condition holds."""
    if not condition:
        raise UserError(message)


def require_count(name: str, value: object, least: int = 1) -> None:
    require(
        isinstance(value, int) and not isinstance(value, bool) and value >= least,
        f"{name} must be a whole number of at least {least}, not {value!r}.",
    )


def require_between(name: str, value: object, low: float, high: float) -> None:
    require(
        isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high,
        f"{name} must be a number from {low:g} to {high:g}, not {value!r}.",
    )


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocators and CUDA's libraries each say it in a RuntimeError of their own."""
    said = re.search(
        "can't allocate memory|not enough memory|out of memory|ALLOC_FAILED", str(error)
    )
    return isinstance(error, MemoryError) or bool(said)


def some_of(items: Sequence[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


_NO_WHEEL = {
    "praat": " That extra is empty on Python 3.15 and later, and on Arm under Linux or Windows, "
    "where Praat has no ready-built package. Use Python 3.14 (`uv sync --python 3.14`), or build "
    "it with a C++ compiler (`pip install praat-parselmouth`)."
}


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports a library that is installed only on request, or says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs the {module} package. In the voicedetect folder, run "
            f"`uv sync --extra {extra}` or `pip install '.[{extra}]'`.{_NO_WHEEL.get(extra, '')}"
        ) from error
