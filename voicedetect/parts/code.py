"""Notices when users edit their own parts, so that no stale feature or fold is reused."""

from collections.abc import Iterator
from types import CodeType, FunctionType

from voicedetect.storage.digests import fingerprint

_CONSTANTS = (bool, int, float, str, bytes, type(None))
_LIBRARIES = ("builtins", "torch", "pytorch_lightning", "lightning_fabric", "voicedetect")


def code_digest(kind: type) -> str | None:
    """Of a class, and the functions, classes and constants of its module that it uses.

    None for this package's classes, which have a `version` instead. It is taken from the
    bytecode, since a notebook's classes have no source and comments should not count.
    """
    seen: set[int] = set()
    outside = [c for c in kind.__mro__ if c.__module__.partition(".")[0] not in _LIBRARIES]
    traits = [trait for c in outside for trait in _traits(c, c.__module__, seen)]
    return fingerprint(traits) if outside else None


def _traits(thing: object, module: str, seen: set[int]) -> Iterator[str]:
    if isinstance(thing, _CONSTANTS):
        yield repr(thing)
    elif isinstance(thing, tuple):  # lists and dictionaries may be state, not code
        yield from (trait for item in thing for trait in _traits(item, module, seen))
    elif isinstance(thing, CodeType):
        yield from (thing.co_code.hex(), *thing.co_names)
        yield from _traits(thing.co_consts, module, seen)
    elif isinstance(thing, property):
        yield from _traits(thing.fget, module, seen)
    elif hasattr(thing, "__wrapped__") and callable(thing):
        yield from _traits(thing.__wrapped__, module, seen)
    elif getattr(thing, "__module__", None) == module and id(thing) not in seen:
        seen.add(id(thing))
        if isinstance(thing, FunctionType):
            used = [thing.__globals__.get(name) for name in _names(thing.__code__)]
            yield from _traits((thing.__code__, thing.__defaults__, *used), module, seen)
        elif isinstance(thing, type):
            members = vars(thing).items()
            code = [v for k, v in members if not k.startswith("__") or isinstance(v, FunctionType)]
            yield from _traits(tuple(code), module, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from (name for name in code.co_names if not name.startswith("__"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
