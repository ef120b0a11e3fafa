"""The edge: a composed config becomes typed values, and is not looked at again."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from voicedetect.audio.augment import Augmentation
from voicedetect.audio.mp3 import bit_rates
from voicedetect.audio.prepare import Preparation
from voicedetect.corpora.base import Reader
from voicedetect.errors import UserError, require, require_between, require_count
from voicedetect.experiment.recipe import Recipe
from voicedetect.parts import Spec
from voicedetect.parts.registry import is_imported, trust
from voicedetect.parts.stored import with_part_names
from voicedetect.protocol.study import Protocol
from voicedetect.protocol.weights import WEIGHTINGS
from voicedetect.storage.cache import DEFAULT_LIMIT_GB, Cache
from voicedetect.storage.digests import fingerprint

Config = Mapping[str, Any]


@dataclass(frozen=True)
class Data:
    """Which recordings, and how they are to be divided."""

    reader: Reader
    key: str  # equal for two requests that read the same
    skip_unusable: bool
    protocol: Protocol
    cache: Cache


def read_data(config: Config, reader: Reader | None = None) -> Data:
    skip_unusable = config.get("skip_unusable", True)
    require(isinstance(skip_unusable, bool), "skip_unusable must be true or false.")
    given = {f.name: config[f.name] for f in fields(Protocol) if f.name in config}
    is_drawn = config.get("weighting", "none") == "none" or given.get("speakers_per_class")
    given["cohort"] = given.get("cohort") or ("balanced" if is_drawn else "all")
    protocol = Protocol(**given)
    reader = reader or read_spec(config, "data").build(Reader)
    key = fingerprint(config["data"], skip_unusable)
    return Data(
        reader,
        key,
        skip_unusable,
        protocol,
        Cache(config["cache_dir"], config.get("cache_gb", DEFAULT_LIMIT_GB)),
    )


def read_recipe(config: Config) -> Recipe:
    require_count("seed", config["seed"], 0)
    require_between("seed", config["seed"], 0, 2**32 - 1)
    augment, tries = config["augment"], config["try_degradations"]
    require(isinstance(tries, bool | None), "try_degradations must be true, false or null.")
    require(config["weighting"] in WEIGHTINGS, f"weighting must be {' or '.join(WEIGHTINGS)}.")
    return Recipe(
        feature=_name(config, "feature"),
        model=_name(config, "model"),
        target=read_spec(config, "target"),
        preparation=read_preparation(config),
        augmentation=construct(Augmentation, config, "augment") if augment else None,
        frontend=read_spec(config, "feature"),
        view=read_spec(config, "model.view"),
        classifier=read_spec(config, "model.classifier"),
        fit=read_spec(config, "model.fit"),
        finetune=read_spec(config, "finetune"),
        trainer=Spec("trainer"),
        callbacks=Spec("callbacks"),
        try_degradations=bool(augment) if tries is None else tries,
        weighting=config["weighting"],
        aim=Spec.of("threshold", read_aim(config)),
        tune=Spec("tune"),
        seed=config["seed"],
        split_seed=config["split_seed"],
    )


def read_preparation(config: Config) -> Preparation:
    audio = {k: v for k, v in section(config, "audio").items() if v is not None or "_hz" not in k}
    if not audio.get("normalize", True):
        audio.setdefault("low_cut_hz", 0)
    return construct(Preparation, {"audio": audio}, "audio")


def read_spec(config: Config, key: str) -> Spec:
    """A config is the user's own word, so the modules that it names are imported."""
    settings = {k: v for k, v in section(config, key).items() if k != "name"}
    require("_target_" in settings, f"{key} needs a _target_: the module and name of a class.")
    for path in targets(settings):
        if not is_imported(path):
            require("." in path, f"{key} has the _target_ {path}. Write it as module.Class.")
            trust(path.rpartition(".")[0])
    return Spec.from_plain(with_part_names(settings))


def read_out(config: Config) -> Path:
    require(config["out"] not in (None, ""), "out is empty. Name a folder for the results.")
    return Path(str(config["out"])).expanduser().absolute()


def read_mp3_rates(config: Config) -> tuple[int, ...]:
    return tuple(bit_rates(config["mp3_kbps"]))


def construct(kind: Any, config: Config, key: str) -> Any:
    settings, known = section(config, key), list(inspect.signature(kind).parameters)
    for name in settings:
        require(name in known, f"There is no {key}.{name}. There are: {', '.join(known)}.")
    return kind(**settings)


def section(config: Config, key: str) -> dict[str, Any]:
    found: Any = config
    for name in key.split("."):
        found = found.get(name) if isinstance(found, Mapping) else None
    if not isinstance(found, Mapping):
        raise UserError(f"{key} must be a group of settings. Set one of them as {key}.KEY=VALUE.")
    return dict(found)


def targets(settings: Any) -> Iterator[str]:
    """Every `_target_` at any depth."""
    if isinstance(settings, Mapping):
        yield from [str(settings["_target_"])] if "_target_" in settings else []
    nested: Iterable[Any] = settings.values() if isinstance(settings, Mapping) else settings
    for value in nested if isinstance(settings, Mapping | list) else []:
        yield from targets(value)


def read_aim(config: Config) -> dict[str, float]:
    aim = {rate: share for rate, share in section(config, "threshold").items() if share is not None}
    require(
        len(aim) < 2 and aim.keys() <= {"sensitivity", "specificity"},
        "Set either threshold.sensitivity or threshold.specificity, as one decides the other.",
    )
    for rate, share in aim.items():
        require_between(f"threshold.{rate}", share, 0.01, 0.999)
    return aim


def _name(config: Config, group: str) -> str:
    name = section(config, group).get("name")
    require(
        isinstance(name, str) and name and not set(name) & set('/\\:*?"<>|'),
        f"{group} needs a name that can be part of a folder's. Add `name:` to its YAML file.",
    )
    return str(name)
