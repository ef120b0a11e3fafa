"""Hydra overrides become one plain dictionary per job, all before anything runs."""

import difflib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from itertools import product
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from voicedetect.analysis.summary import flatten
from voicedetect.errors import UserError, require

CONFIG_MODULE = "voicedetect.conf"
# Hydra's grammar rejects ä and (, and splits at commas, so these never pass through it.
_PATH_KEYS = ("data.path", "data.table", "out", "cache_dir", "checkpoint", "feature.encoder")
_VERBATIM_KEYS = (*_PATH_KEYS, "data.date_format")
_OPTIONAL_GROUPS = ("augment", "logger", "experiment")
_WORD_LIST_KEYS = ("data.healthy", "data.pathological", "data.female", "data.male")


@dataclass(frozen=True)
class Choice:
    """One combination of a sweep's values."""

    config: dict[str, Any]
    typed: dict[str, str]  # what the command line set, as text
    folds: list[Any]


def expand(config_name: str, arguments: list[str]) -> list[Choice]:
    arguments = [a for a in arguments if a not in ("-m", "--multirun") and not is_for_hydra(a)]
    verbatim, overrides = _take_verbatim(arguments)
    with hydra_session():
        typed = _sweeps(overrides)
        folds = typed.pop("fold", None) if config_name == "train" else None
        choices = []
        for experiment in typed.pop("experiment", [None]):
            named = [f"experiment={experiment}"] if experiment else []
            sweeps = {**_experiment_sweeps(config_name, named), **typed}
            for values in product(*sweeps.values()):
                chosen = dict(zip(sweeps, values, strict=True))
                for literals in product(*verbatim.values()):
                    config = _compose(config_name, named, chosen)
                    for key, literal in zip(verbatim, literals, strict=True):
                        _assign(config, key, literal)
                    asked = [yaml.safe_load(f) for f in folds] if folds else [config.get("fold")]
                    choices.append(Choice(config, {key: chosen[key] for key in typed}, asked))
    return choices


def is_for_hydra(argument: str) -> bool:
    return argument.lstrip("+~").startswith(("hydra.", "hydra/"))


def options(group: str) -> dict[str, dict[str, Any]]:
    """The YAML files of a config group, by name."""
    found = sorted((files(CONFIG_MODULE) / group).iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".yaml"): yaml.safe_load(file.read_text(encoding="utf-8"))
        for file in found
        if file.name.endswith(".yaml")
    }


def show_help(config_name: str, arguments: list[str], usage: str, groups: list[str]) -> bool:
    """Answers --help or --cfg, if asked."""
    if {"-h", "--help"} & set(arguments):
        text = (files(CONFIG_MODULE) / f"{config_name}.yaml").read_text(encoding="utf-8")
        print(f"usage: {usage}\n")
        print(*(f"{group}: {', '.join(options(group))}" for group in groups), sep="\n")
        print(f"\n--cfg shows every setting. The main ones:\n\n{text.partition(os.linesep * 2)[2]}")
    elif "--cfg" in arguments:
        rest = [argument for argument in arguments if argument not in ("--cfg", "job")]
        print(yaml.safe_dump_all([c.config for c in expand(config_name, rest)], sort_keys=False))
    else:
        return False
    return True


@contextmanager
def hydra_session() -> Iterator[None]:
    try:
        with initialize_config_module(CONFIG_MODULE, version_base="1.3"):
            yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        known = ", ".join(error.options or [])
        raise UserError(f"There is no {group}={name}. Choose from: {known}.") from error
    except OverrideParseException as error:
        raise UserError(f"Cannot read {error.override!r}. Write settings as key=value.") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(str(error).strip().splitlines()[0]) from error


def _take_verbatim(arguments: list[str]) -> tuple[dict[str, list[Any]], list[str]]:
    verbatim: dict[str, list[Any]] = {}
    overrides = []
    for argument in arguments:
        key, equals, value = argument.partition("=")
        key = key.lstrip("+")
        require(equals or key.startswith("~"), f"Cannot read {argument!r}. Write key=value.")
        if key in _WORD_LIST_KEYS:
            verbatim[key] = [[_unquoted(word.strip()) for word in value.strip("[]").split(",")]]
        elif key in _VERBATIM_KEYS:
            require(value and argument != "out=null", f"{key} is empty.")
            parts = value.split(",")
            are_names = key == "feature.encoder" or all(map(os.path.exists, parts))
            is_sweep = are_names and not os.path.exists(value)
            verbatim[key] = parts if is_sweep else [None if value == "null" else _unquoted(value)]
        else:
            overrides.append(argument)
    return verbatim, overrides


def _unquoted(value: str) -> str:
    return re.sub(r"""^(['"])(.*)\1$""", r"\2", value)


def _sweeps(overrides: list[str]) -> dict[str, list[str]]:
    """Each key, with its + or ~, and its values as Hydra would write them."""
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    sweeps = {}
    for override in parser.parse_overrides(overrides):
        key = override.get_key_element()
        require(not override.is_delete(), f"{key} would remove a setting. Give it a value instead.")
        if key.lstrip("+") in ("experiment", "fold"):
            key = key.lstrip("+")
        if key in _OPTIONAL_GROUPS and override.value() in (None, False):
            continue
        sweeps[key] = (
            list(override.sweep_string_iterator())
            if override.is_sweep_override()
            else [override.get_value_element_as_str()]
        )
    return sweeps


def _experiment_sweeps(config_name: str, named: list[str]) -> dict[str, list[str]]:
    if not named:
        return {}
    params = compose(config_name, named, return_hydra_config=True).hydra.sweeper.params or {}
    return _sweeps([f"{key}={values}" for key, values in params.items()])


def _compose(config_name: str, named: list[str], chosen: dict[str, str]) -> dict[str, Any]:
    # Any setting of Lightning's Trainer may be given, without Hydra's + for new keys.
    open_keys = ("trainer.",) if config_name == "train" else ()
    overrides = [f"{'++' * key.startswith(open_keys)}{key}={v}" for key, v in chosen.items()]
    try:
        config: Any = OmegaConf.to_container(compose(config_name, named + overrides), resolve=True)
    except ValueError as error:  # a group such as feature, set to a number or to true
        raise UserError(f"{error}. --help lists the choices for each group.") from error
    except HydraException as error:
        unknown = re.match(r"Could not override '([^']*)'", str(error))
        if not unknown:
            raise
        known = _compose(config_name, named, {k: v for k, v in chosen.items() if k != unknown[1]})
        raise _unknown_key(unknown[1], known) from error
    for key in chosen:
        if key in ("audio", "trainer"):
            require(isinstance(config[key], dict), f"Set one key of {key}, as in {key}.KEY=VALUE.")
        if key.startswith("+"):
            known = _compose(config_name, named, {k: v for k, v in chosen.items() if k[0] != "+"})
            if key.lstrip("+").partition(".")[0] not in known:
                raise _unknown_key(key.lstrip("+"), known)
    return config


def _assign(config: dict[str, Any], key: str, value: Any) -> None:
    group, _, name = key.rpartition(".")
    section = config.get(group, {}) if group else config
    if name not in section:
        raise _unknown_key(key, config)
    section[name] = value


def _unknown_key(key: str, config: dict[str, Any]) -> UserError:
    known = [name for name in flatten(config) if not name.endswith("_target_")]
    last_parts = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    close = last_parts or difflib.get_close_matches(key, known, n=3, cutoff=0.75)
    hint = f"Did you mean {' or '.join(close)}?" if close else "--cfg lists the settings."
    group = key.partition(".")[0]
    chosen = config.get(group)
    scope = (
        f" for {group}={chosen['name']}" if isinstance(chosen, dict) and "name" in chosen else ""
    )
    return UserError(f"There is no setting {key}{scope}. {hint}")
