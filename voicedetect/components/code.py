"""Notices when users edit their own classes, so that no stale feature or fold is reused."""

import inspect
import symtable
import sys
import uuid
from importlib.util import decode_source
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from voicedetect.storage.digests import digest_of

_LIBRARIES = ("builtins", "abc", "torch", "pytorch_lightning", "lightning_fabric", "voicedetect")


class _Source(NamedTuple):
    module: ModuleType
    digest: str
    globals_read: list[str]  # by its functions and classes, which never assign them


# As when the class was first seen. A random word stands for the sources that a class lacks.
_sources: WeakKeyDictionary[type, list[_Source] | str] = WeakKeyDictionary()


def code_digest(kind: type) -> str | None:
    """A digest of a user's class: its source files, and the present values of its constants.

    The files are those of the class, its bases, and the user's modules that they import. It is
    None for this package's classes, which have a `version`. A class from a notebook or from
    inside a function depends on more than files, so each definition of it gets a random digest.
    """
    parts: list[Any] = []
    for base in filter(_is_users, kind.__mro__):
        parts.append(base.__qualname__)
        if isinstance(sources := _sources_of(base), str):
            parts.append(sources)
        else:
            parts += [(source.digest, _constants(source)) for source in sources]
    return digest_of(parts) if parts else None


def has_source(kind: type) -> bool:
    """Whether `code_digest` is the same in another process, so that its features can be cached."""
    return not any(isinstance(_sources_of(base), str) for base in filter(_is_users, kind.__mro__))


def _is_users(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in _LIBRARIES


def _sources_of(kind: type) -> list[_Source] | str:
    if kind not in _sources:
        module = sys.modules.get(kind.__module__)
        if module and _has_file(module) and "<locals>" not in kind.__qualname__:
            _sources[kind] = [_read(each) for each in _with_helpers(module)]
        else:
            _sources[kind] = uuid.uuid4().hex
    return _sources[kind]


def _with_helpers(module: ModuleType) -> list[ModuleType]:
    """The module, and all that it imports from its own package or from outside any library."""
    found, package = [module], module.__name__.partition(".")[0]
    for importer in found:
        for value in list(vars(importer).values()):
            if not (inspect.ismodule(value) or inspect.isroutine(value) or inspect.isclass(value)):
                value = type(value)
            if (other := inspect.getmodule(value)) and other not in found and _has_file(other):
                top, folders = other.__name__.partition(".")[0], Path(str(other.__file__)).parts
                is_installed = {"site-packages", "dist-packages"} & set(folders)
                is_library = is_installed or top in _LIBRARIES or top in sys.stdlib_module_names
                found += [other] if top == package or not is_library else []
    return found


def _has_file(module: ModuleType) -> bool:
    file = Path(vars(module).get("__file__") or "")
    return file.suffix == ".py" and file.is_file()


def _read(module: ModuleType) -> _Source:
    source, symbols = Path(str(module.__file__)).read_bytes(), []
    scopes = list(symtable.symtable(decode_source(source), "", "exec").get_children())
    for scope in scopes:
        scopes += scope.get_children()
        symbols += [symbol for symbol in scope.get_symbols() if symbol.is_global()]
    names = {s.get_name() for s in symbols} - {s.get_name() for s in symbols if s.is_assigned()}
    return _Source(module, digest_of(source.hex()), sorted(n for n in names if n[:2] != "__"))


def _constants(source: _Source) -> list[str]:
    """A script may assign these between two studies."""
    values = [vars(source.module).get(name) for name in source.globals_read]
    return [repr(value) for value in values if _is_constant(value)]


def _is_constant(value: object) -> bool:
    is_tuple = isinstance(value, tuple) and all(map(_is_constant, value))
    return is_tuple or isinstance(value, Number | str | None)
