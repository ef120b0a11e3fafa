"""Notices when users edit their own parts, so that no stale feature or fold is reused."""

import dis
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FunctionType
from typing import Any

from voicedetect.storage.digests import fingerprint

_CONSTANTS = (bool, int, float, complex, str, bytes, range, slice, type(None))
_LIBRARIES = ("builtins", "torch", "pytorch_lightning", "lightning_fabric", "voicedetect")
# A list may be a log that grows as the code runs, so each counts as it was when first seen.
_first_seen: dict[int, tuple[object, list[str]]] = {}


def code_digest(kind: type) -> str | None:
    """Of a class, and the functions, classes and values of its module that it uses.

    None for this package's classes, which have a `version` instead. It is taken from the
    bytecode, since a notebook's classes have no source and comments should not count.
    """
    outside = [c for c in kind.__mro__ if c.__module__.partition(".")[0] not in _LIBRARIES]
    return fingerprint([list(_Walk(c.__module__).traits(c)) for c in outside]) if outside else None


def object_digest(thing: object) -> str:
    """Of an object's code, and of its attributes as they were when it was first seen."""
    return fingerprint(code_digest(type(thing)), list(_Walk(None).traits(vars(thing))))


class _Walk:
    def __init__(self, module: str | None) -> None:
        self.module = module  # whose functions and classes are followed; None for any function
        self.seen: set[int] = set()

    def traits(self, thing: Any) -> Iterator[str]:
        if isinstance(thing, _CONSTANTS):
            yield repr(thing)
        elif isinstance(thing, tuple):
            yield from (trait for item in thing for trait in self.traits(item))
        elif isinstance(thing, list | dict | set | frozenset):
            yield from self._collection(thing)
        elif isinstance(thing, CodeType):
            yield from (thing.co_code.hex(), *thing.co_names, *self.traits(thing.co_consts))
        elif isinstance(thing, property):
            yield from self.traits(thing.fget)
        elif isinstance(thing, cached_property):
            yield from self.traits(thing.func)
        elif isinstance(thing, partial):
            yield from self.traits((thing.func, thing.args, thing.keywords))
        elif isinstance(thing, classmethod) or (callable(thing) and hasattr(thing, "__wrapped__")):
            yield from self.traits(thing.__wrapped__)
        elif isinstance(thing, FunctionType | type):
            yield from self._definition(thing)
        elif hasattr(type(thing), "tolist"):  # arrays and tensors
            yield hashlib.sha256(repr(thing.tolist()).encode()).hexdigest()

    def _collection(self, items: Any) -> list[str]:
        if id(items) not in _first_seen:
            _first_seen[id(items)] = items, []  # it may hold itself
            members = list(items.items() if isinstance(items, dict) else items)
            traits = [" ".join(self.traits(member)) for member in members]
            _first_seen[id(items)] = (
                items,
                sorted(traits) if isinstance(items, set | frozenset) else traits,
            )
        return _first_seen[id(items)][1]

    def _definition(self, thing: FunctionType | type) -> Iterator[str]:
        is_own = self.module in (None, thing.__module__) and (
            self.module or not isinstance(thing, type)
        )
        if not is_own or id(thing) in self.seen:
            yield thing.__qualname__
            return
        self.seen.add(id(thing))
        if isinstance(thing, FunctionType):
            used = [
                thing.__globals__.get(name)
                for name in _names(thing.__code__, "LOAD_GLOBAL")
                if name not in _names(thing.__code__, "STORE_GLOBAL")
            ]
            closed = []
            for cell in thing.__closure__ or ():
                with suppress(ValueError):  # not yet assigned
                    closed.append(cell.cell_contents)
            defaults = thing.__defaults__, tuple((thing.__kwdefaults__ or {}).items())
            yield from self.traits((thing.__code__, defaults, *used, *closed))
            return
        functions = [member for member in vars(thing).values() if isinstance(member, FunctionType)]
        counters = {name for f in functions for name in _names(f.__code__, "STORE_ATTR")}
        for name, member in vars(thing).items():
            if isinstance(member, FunctionType) or not (
                name.startswith(("__", "_abc")) or name in counters
            ):
                yield from self.traits(member)


def _names(code: CodeType, operation: str) -> list[str]:
    nested = [_names(c, operation) for c in code.co_consts if isinstance(c, CodeType)]
    own = [step.argval for step in dis.get_instructions(code) if step.opname == operation]
    return [name for names in (own, *nested) for name in names if not name.startswith("__")]
