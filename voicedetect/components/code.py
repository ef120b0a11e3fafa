"""Notices when users edit their own classes, so that no stale feature or fold is reused."""

import inspect
import sys
import uuid
from pathlib import Path
from weakref import WeakKeyDictionary

from voicedetect.storage.digests import digest_of

_LIBRARIES = ("builtins", "abc", "torch", "pytorch_lightning", "lightning_fabric", "voicedetect")
_NO_SOURCE = "no source "
_sources: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def code_digest(kind: type) -> str | None:
    """A digest of the source files that define a class and its bases, as when it was first seen.

    It is None for this package's classes, which have a `version`. A class from a notebook or from
    inside a function depends on more than a file, so each definition of it gets a random digest.
    """
    sources = [_source(base) for base in kind.__mro__ if _is_users(base)]
    return digest_of(sources) if sources else None


def has_source(kind: type) -> bool:
    """Whether `code_digest` is the same in another process, so that its features can be cached."""
    return not any(_source(c).startswith(_NO_SOURCE) for c in kind.__mro__ if _is_users(c))


def _is_users(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in _LIBRARIES


def _source(kind: type) -> str:
    if kind not in _sources:
        module = sys.modules.get(kind.__module__)
        file = getattr(module, "__file__", None) and inspect.getsourcefile(kind)
        if file and Path(file).is_file() and "<locals>" not in kind.__qualname__:
            _sources[kind] = digest_of(kind.__qualname__, Path(file).read_bytes().hex())
        else:
            _sources[kind] = _NO_SOURCE + uuid.uuid4().hex
    return _sources[kind]
