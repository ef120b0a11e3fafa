"""Objects from plain settings and back: how YAML files and checkpoints name their parts."""

import hashlib
import inspect
import json
import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from voicedetect.errors import UserError, require

Spec = dict[str, Any]


def locate(spec: Mapping[str, Any], base: type) -> Any:
    """The class that `spec` names, once its settings are known to fit the constructor.

    Specs also come from checkpoints, so only this package's subclasses of `base` are allowed.
    """
    target = str(spec.get("_target_"))
    module, _, name = target.rpartition(".")
    room = base.__module__.rpartition(".")[0]
    unknown = UserError(f"{target} is not a {base.__name__} in {room}.")
    if module.rpartition(".")[0] != room:
        raise unknown
    try:
        found = getattr(import_module(module), name)
    except (ModuleNotFoundError, AttributeError) as error:
        raise unknown from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise unknown
    known = list(inspect.signature(found).parameters)
    for key in _arguments(spec):
        require(key in known, f"{name} has no setting {key!r}. It has: {', '.join(known)}.")
    return found


def build(spec: Mapping[str, Any], base: type, **extra: Any) -> Any:
    return locate(spec, base)(**{**_arguments(spec), **extra})


def describe(component: object) -> Spec:
    """The inverse of `build`, for objects that keep each argument under its own name."""
    kind = type(component)
    settings = {name: getattr(component, name) for name in inspect.signature(kind).parameters}
    return {"_target_": f"{kind.__module__}.{kind.__name__}", **json.loads(json.dumps(settings))}


def fingerprint(*values: object) -> str:
    """A digest of plain values that does not depend on the order of dictionary keys."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def without_local_paths(settings: Any) -> Any:
    """Settings fit to share: a folder, such as a local encoder's, is not named."""
    if isinstance(settings, dict):
        return {key: without_local_paths(value) for key, value in settings.items()}
    return "(local)" if isinstance(settings, str) and os.path.isabs(settings) else settings


def _arguments(spec: Mapping[str, Any]) -> Spec:
    return {key: value for key, value in spec.items() if key not in ("_target_", "name")}
