"""Composes and resolves Hydra's configs, and turns each of its complaints into one message."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from voicedetect.components.settings import flatten
from voicedetect.errors import UserError, require

CONFIG_MODULE = "voicedetect.conf"
OPTIONAL_GROUPS = ("augment", "logger", "experiment", "callbacks")  # null turns one off
_MODEL_KEYS = ("name", "view", "classifier", "fit")


def resolved(config: DictConfig, schema: type | None = None) -> dict[str, Any]:
    """Without Hydra's own node. A key that `schema` lacks must be one that another refers to."""
    ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    raw = OmegaConf.to_yaml(ours)
    with plain_errors():
        plain: dict[str, Any] = {}
        for key in map(str, ours):
            value = config[key]
            is_node = OmegaConf.is_config(value)
            plain[key] = (
                OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
                if is_node
                else value
            )
    model = plain["model"] if isinstance(plain.get("model"), dict) else {}
    strays = [*plain.keys() - {field.name for field in fields(schema)}] if schema else []
    strays += [f"model.{key}" for key in model.keys() - _MODEL_KEYS]
    for key in strays:
        if not re.search(rf"\$\{{[\w.]*\b{re.escape(key.rpartition('.')[2])}\b", raw):
            raise unknown_key(key, plain)
    return plain


def unknown_key(key: str, config: dict[str, Any]) -> UserError:
    """The error for a mistyped setting, with the closest keys of `config` as a hint."""
    known = [name for name in flatten(config) if not name.endswith("_target_") and name != key]
    last_parts = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    close = last_parts or difflib.get_close_matches(key, known, n=3, cutoff=0.75)
    hint = f"Did you mean {' or '.join(close)}?" if close else "--cfg lists the settings."
    group = key.partition(".")[0]
    chosen = config.get(group)
    named = isinstance(chosen, dict) and "name" in chosen
    scope = f" for {group}={config[group]['name']}" if named else ""
    return UserError(f"There is no setting {key}{scope}. {hint}")


def shipped(group: str) -> dict[str, dict[str, Any]]:
    """The package's own YAML files of a config group, by name."""
    found = sorted((files(CONFIG_MODULE) / group).iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".yaml"): yaml.safe_load(file.read_text(encoding="utf-8"))
        for file in found
        if file.name.endswith(".yaml")
    }


def quoted(text: str) -> str:
    """As one value in Hydra's grammar."""
    return QuotedString(text, Quote.single).with_quotes()


def literal(text: str) -> str:
    """With nothing that OmegaConf would take for an interpolation."""
    return re.sub(r"(\\*)\$\{", lambda found: found[1] * 2 + "\\${", text)


def compose_config(
    name: str, overrides: Sequence[str], config_dirs: Iterable[str | Path] = ()
) -> DictConfig:
    """Outside `@hydra.main`, or inside a user's own."""
    folders = [Path(folder).expanduser().absolute() for folder in config_dirs]
    for folder in folders:
        require(folder.is_dir(), f"The config folder {folder} does not exist.")
    search = f"hydra.searchpath=[{','.join(quoted(f'file://{folder}') for folder in folders)}]"
    users = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_module(CONFIG_MODULE, version_base="1.3"), plain_errors():
            return compose(name, [search, *overrides], return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = users


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns Hydra's and OmegaConf's errors into a `UserError`."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        known = f"Choose from: {', '.join(error.options)}." if error.options else ""
        missing = f"{group}={name}" if group else f"config named {name}"
        raise UserError(f"There is no {missing}. {known}".strip()) from error
    except OverrideParseException as error:
        raise UserError(
            f"Cannot read {error.override!r}. Write settings as key=value, and quote unusual "
            "values: \"key='a value'\"."
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        lines = (str(error) or str(error.__cause__)).strip().splitlines()
        key = getattr(error, "full_key", None)
        raise UserError(f"{key}: {lines[0]}" if key else " ".join(lines[:3])) from error
