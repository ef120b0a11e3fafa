"""A part as plain values, and back."""

import copy
import inspect
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from voicedetect.components.registry import BUILT_IN, Component, find, name_of, path_of
from voicedetect.errors import UserError, require


@dataclass(frozen=True)
class Spec:
    """A part's registered name and its constructor's arguments."""

    part: str
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, part: str, settings: Mapping[str, Any]) -> Self:
        try:
            return cls(name_of(part), json.loads(json.dumps(dict(settings), default=_plain)))
        except TypeError as error:
            raise UserError(
                f"{part} takes {error}, which a checkpoint cannot store. Give it only numbers, "
                "text, and lists and dictionaries of those."
            ) from error

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        return cls.of(str(plain["part"]), {k: v for k, v in plain.items() if k != "part"})

    def to_dict(self) -> dict[str, Any]:
        return {"part": self.part, **self.settings}

    def without(self, *keys: str) -> Self:
        return self.of(self.part, {k: v for k, v in self.settings.items() if k not in keys})

    def build(self, base: type, **offered: Any) -> Any:
        """`offered` are arguments that come from elsewhere, for a class that takes them."""
        kind = find(self.part, base)
        _, *parameters = inspect.signature(kind.__init__).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        known, takes_any = [p.name for p in named], any(p.kind is p.VAR_KEYWORD for p in parameters)
        arguments = copy.deepcopy(self.settings) | {
            k: v for k, v in offered.items() if takes_any or k in known
        }
        for key in arguments:
            require(
                takes_any or key in known,
                f"{kind.__name__} has no setting {key!r}. It has: {', '.join(known)}.",
            )
        for p in named:
            require(
                p.default is not p.empty or p.name in arguments,
                f"{kind.__name__} needs the setting {p.name!r}. Add it to its YAML file.",
            )
        part = kind(**arguments)
        # A user's class may wrap a module that exists already, and no two folds may train that one.
        is_users = self.part not in BUILT_IN and hasattr(part, "parameters")
        return copy.deepcopy(part) if is_users and any(True for _ in part.parameters()) else part


def describe(part: Component) -> Spec:
    """The inverse of `Spec.build`, with every default written out."""
    signature = inspect.signature(type(part).__init__)
    arguments, keywords = part._arguments
    bound = signature.bind(part, *arguments, **keywords)
    bound.apply_defaults()
    settings: dict[str, Any] = {}
    for name, value in list(bound.arguments.items())[1:]:
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            require(not value, f"Make {type(part).__name__} with named arguments.")
        else:
            settings |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    return Spec.of(path_of(type(part)), settings | part.settled_arguments())


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's and torch's numbers
        return value.tolist()
    raise TypeError(f"a {type(value).__name__}")
