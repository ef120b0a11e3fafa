"""The Python interface's arguments as a config, the one that the command line would compose."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pandas as pd
from omegaconf import OmegaConf

from voicedetect.components import Spec, describe
from voicedetect.components.registry import BUILT_IN, path_of
from voicedetect.corpora.base import Reader
from voicedetect.corpora.manifest import Manifest
from voicedetect.errors import UserError, require
from voicedetect.experiment import compose
from voicedetect.experiment.compose import OPTIONAL_GROUPS
from voicedetect.experiment.config import Config, spec_of
from voicedetect.frontends.base import FrontEnd
from voicedetect.models.base import Classifier, Estimator

Recordings: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Reader | Mapping[str, Any]
Feature = str | FrontEnd | type[FrontEnd] | None
Model = str | type[Classifier] | None
Settings = Mapping[str, Any] | None

AnyConfig = TypeVar("AnyConfig", bound=Config)

_GROUPS = ("data", "target", "feature", "model", *OPTIONAL_GROUPS)
_PATHS = ("data.path", "data.table", "out", "cache_dir", "feature.encoder")


def compose_keywords(
    name: str,
    schema: type[AnyConfig],
    data: Recordings | None,
    settings: Mapping[str, Any],
    config_dir: str | os.PathLike[str] | None = None,
) -> AnyConfig:
    """Composes the config `name` of `conf/`, with these data and settings."""
    values = {key.lstrip("+"): value for key, value in settings.items()}
    groups = {k: values.pop(k) for k in _GROUPS if isinstance(values.get(k, 0), str | None)}
    nodes = _users_classes(values, groups)
    if isinstance(data, Mapping):
        groups["data"], nodes["data.corpora"] = (
            "several",
            {name: _corpus(one) for name, one in data.items()},
        )
    if data is not None:
        groups.setdefault("data", "manifest")
    if isinstance(data, str | os.PathLike):
        nodes["data.path"] = compose.literal(os.fspath(data))
    chosen = [f"{group}={compose.quoted(option)}" for group, option in groups.items() if option]
    chosen += [f"~{group}" for group in OPTIONAL_GROUPS if not groups.get(group, True)]
    config = compose.compose_config(name, chosen, [Path(config_dir)] if config_dir else [])
    swept = [
        key for key in config.hydra.sweeper.params or {} if key not in settings or not settings[key]
    ]
    require(
        not swept,
        f"experiment={groups.get('experiment')} sweeps {', '.join(swept)}. Give each a value, or "
        "run it with `voicedetect train`.",
    )
    OmegaConf.set_struct(config, False)
    with compose.plain_errors():
        for key, value in nodes.items():
            OmegaConf.update(config, key, value, merge=False)
        for key, value in values.items():
            OmegaConf.update(config, key, _plain(key, value), merge=True)
    plain = compose.resolved(config, schema)
    if isinstance(data, pd.DataFrame):
        return schema.of(plain, spec_of(plain["data"], "data").build(Manifest, path=data))
    if isinstance(data, Reader):
        given = [key for key in values if key.startswith("data.")]
        require(not given, f"Give {', '.join(given)} to {type(data).__name__} itself.")
        plain["data"] = _as_config(describe(data))
        return schema.of(plain, data)
    require(
        data is None or nodes.keys() & {"data.path", "data.corpora"},
        "Give the data as a path, a DataFrame or a Reader.",
    )
    return schema.of(plain)


def _users_classes(values: dict[str, Any], groups: dict[str, Any]) -> dict[str, Any]:
    """Takes classes and objects out of `values`, and chooses the YAML files that stand in."""
    nodes: dict[str, Any] = {}
    if (feature := values.pop("feature", None)) is not None:
        kind = feature if isinstance(feature, type) else type(feature)
        require(issubclass(kind, FrontEnd), "feature must be a name, a FrontEnd or its class.")
        spec = Spec.of(path_of(kind), {}) if feature is kind else describe(feature)
        require(
            feature is kind or not feature.state_dict(),
            f"{kind.__name__} is built anew for each fit, so this object's weights would be lost. "
            "Pass the class, and let its constructor load any weights.",
        )
        nodes["feature"] = {
            "name": kind.__name__.lower(),
            **_as_config(spec.without("bandwidth_hz")),
        }
        if not groups.get("model") and "model" not in values and not groups.get("experiment"):
            groups["model"] = "logreg"
    if (model := values.pop("model", None)) is not None:
        if not (isinstance(model, type) and issubclass(model, Classifier)):
            raise UserError("model must be a name, or a subclass of Classifier or Estimator.")
        groups["model"] = "svm" if issubclass(model, Estimator) else "dnn"
        nodes |= {
            "model.name": model.__name__.lower(),
            "model.classifier": {"_target_": path_of(model)},
        }
    return nodes


def _corpus(data: Any) -> dict[str, Any]:
    require(isinstance(data, str | os.PathLike | Reader), "Give each corpus as a path or a Reader.")
    return _as_config(describe(data if isinstance(data, Reader) else Manifest(os.fspath(data))))


def _as_config(spec: Spec) -> dict[str, Any]:
    return {"_target_": BUILT_IN.get(spec.part, spec.part), **spec.settings}


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, os.PathLike) or (
        key in _PATHS and isinstance(value, str) and os.path.exists(value)
    ):
        return compose.literal(os.fspath(value))
    return value.tolist() if hasattr(value, "tolist") else value
