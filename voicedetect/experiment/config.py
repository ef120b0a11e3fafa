"""The settings of the commands and the Python functions, as typed structured configs.

Hydra composes the YAML files of `conf/`, which hold the defaults. `Config.of` then checks the
result against these classes. That happens after composing, so that a user's own files may add keys
for their interpolations.
"""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from omegaconf import DictConfig, OmegaConf

from voicedetect.audio.augment import Augmentation, bit_rates
from voicedetect.audio.prepare import LOW_CUT_HZ, Preparation
from voicedetect.components import Spec
from voicedetect.components.registry import is_imported, trust
from voicedetect.components.settings import with_part_names
from voicedetect.corpora.base import Reader
from voicedetect.errors import require, require_between
from voicedetect.experiment.compose import literal, plain_errors, resolved, unknown_key
from voicedetect.protocol.study import Protocol
from voicedetect.protocol.weights import WEIGHTINGS
from voicedetect.storage.cache import DEFAULT_LIMIT_GB, Cache


@dataclass
class AudioConfig:
    """The `audio.*` settings."""

    trim: bool = True
    normalize: bool = True
    bandwidth_hz: int | None = None
    low_cut_hz: int | None = None
    find_voice: bool = True

    def preparation(self, widest_hz: int) -> Preparation:
        """`widest_hz` is the bandwidth if none is set."""
        usual_cut = LOW_CUT_HZ if self.normalize else 0
        low_cut_hz = usual_cut if self.low_cut_hz is None else self.low_cut_hz
        bandwidth_hz = widest_hz if self.bandwidth_hz is None else self.bandwidth_hz
        return Preparation(self.trim, self.normalize, bandwidth_hz, low_cut_hz, self.find_voice)


@dataclass
class ThresholdConfig:
    """The `threshold.*` settings: the rate that the decision threshold should reach."""

    sensitivity: float | None = None
    specificity: float | None = None

    def aim(self) -> dict[str, float]:
        aim = {rate: share for rate, share in vars(self).items() if share is not None}
        require(
            len(aim) < 2,
            "Set either threshold.sensitivity or threshold.specificity, as one decides the other.",
        )
        for rate, share in aim.items():
            require_between(f"threshold.{rate}", share, 0.01, 0.999)
        return aim


@dataclass
class Config:
    """What every command takes, and all that `inspect` does. See `docs/reference/settings.md`."""

    # The keys of a config group depend on its choice, whose class checks them when it is built.
    data: Any = None
    target: Any = None
    trainer: Any = None
    cohort: str | None = None
    weighting: str = "none"
    speakers_per_class: int | None = None
    skip_unusable: bool = False
    folds: int | str = 5
    holdout: float | None = None
    split_seed: int = 0
    mp3_kbps: Any = None
    threshold: ThresholdConfig = field(default_factory=ThresholdConfig)
    out: str | None = None
    cache_dir: str | None = None
    cache_gb: float = DEFAULT_LIMIT_GB

    @classmethod
    def of(cls, settings: Any, reader: Reader | None = None) -> Self:
        """Checks a composed config. A `reader` takes the place of the one that `data` names."""
        settings = resolved(settings, cls) if isinstance(settings, DictConfig) else settings
        kinds = {f.name: f.type for f in fields(cls) if f.name in settings}
        typed = {key: settings[key] for key, kind in kinds.items() if kind is not Any}
        typed |= {key: literal(value) for key, value in typed.items() if isinstance(value, str)}
        for group, kind in kinds.items():
            if is_dataclass(kind):
                known = dict.fromkeys(f.name for f in fields(kind))
                if unknown := section(typed[group], group).keys() - known:
                    raise unknown_key(f"{group}.{min(unknown)}", {group: known})
        with plain_errors():
            config: Any = OmegaConf.to_object(OmegaConf.merge(cls, typed))
        vars(config).update({key: settings[key] for key in kinds.keys() - typed.keys()})
        vars(config).update({"_given": dict(settings)} | ({"reader": reader} if reader else {}))
        require(config.weighting in WEIGHTINGS, f"weighting must be {' or '.join(WEIGHTINGS)}.")
        return config

    @property
    def given(self) -> dict[str, Any]:
        """The settings as they came, for `config.yaml`."""
        return vars(self)["_given"]

    @cached_property
    def reader(self) -> Reader:
        return spec_of(self.data, "data").build(Reader)

    @property
    def target_spec(self) -> Spec:
        return target_spec(spec_of(self.target, "target"))

    @property
    def protocol(self) -> Protocol:
        is_drawn = self.weighting == "none" or self.speakers_per_class
        cohort = self.cohort or ("balanced" if is_drawn else "all")
        return Protocol(cohort, self.speakers_per_class, self.folds, self.holdout, self.split_seed)

    @property
    def cache(self) -> Cache:
        return Cache(self.cache_dir, self.cache_gb)

    @property
    def mp3_rates(self) -> tuple[int, ...]:
        return tuple(bit_rates(self.mp3_kbps))

    @property
    def folder(self) -> Path:
        require(self.out, "out is empty. Name a folder for the results.")
        return Path(str(self.out)).expanduser().absolute()


@dataclass
class TrainConfig(Config):
    """The settings of `train`, `cross_validate`, `fit` and `extract`."""

    feature: Any = None
    model: Any = None
    augment: Any = None
    finetune: Any = None
    tune: Any = None
    callbacks: Any = None
    logger: Any = None
    table: Any = None
    audio: AudioConfig = field(default_factory=AudioConfig)
    fold: int | str = 0
    seed: int = 0
    try_degradations: bool | None = None
    reference_ranges: bool = True
    objective: str | None = None

    @property
    def augmentation(self) -> Augmentation | None:
        return construct(Augmentation, self.augment, "augment") if self.augment else None


@dataclass
class EvaluateConfig(Config):
    """The settings of `evaluate` and `calibrate`."""

    checkpoint: str | None = None
    allow: Any = None
    local: Any = None
    same_speakers: bool | None = None
    own_folder: bool = False


def section(settings: Any, key: str) -> dict[str, Any]:
    """A copy of the settings that were given under `key`, which must be a group of them."""
    message = f"{key} must be a group of settings. Set one of them as {key}.KEY=VALUE."
    require(isinstance(settings, Mapping), message)
    return dict(settings)


def spec_of(settings: Any, key: str) -> Spec:
    """Reads a group with a `_target_`. A config is the user's word, so its modules are imported."""
    settings = {name: value for name, value in section(settings, key).items() if name != "name"}
    require("_target_" in settings, f"{key} needs a _target_: the module and name of a class.")
    for path in class_paths(settings):
        if not is_imported(path):
            require("." in path, f"{key} has the _target_ {path}. Write it as module.Class.")
            trust(path.rpartition(".")[0])
    return Spec.from_dict(with_part_names(settings))


def target_spec(spec: Spec) -> Spec:
    """A list as `target.column` turns a rating into several."""
    if not isinstance(columns := spec.settings.get("column"), list):
        return spec
    require(
        columns and spec.part in ("rating", "ratings"),
        "Only target=rating takes a list as target.column, and it must not be empty.",
    )
    if len(columns) == 1:
        return Spec.of("rating", spec.settings | {"column": columns[0]})
    return Spec.of("ratings", spec.settings)


def construct(kind: Any, settings: Any, key: str) -> Any:
    """Calls `kind` with the settings under `key`, and names any that it does not take."""
    known = list(inspect.signature(kind).parameters)
    for name in section(settings, key):
        require(name in known, f"There is no {key}.{name}. There are: {', '.join(known)}.")
    return kind(**settings)


def class_paths(settings: Any) -> Iterator[str]:
    """Every `_target_` at any depth."""
    if isinstance(settings, Mapping):
        yield from [str(settings["_target_"])] if "_target_" in settings else []
        settings = list(settings.values())
    for value in settings if isinstance(settings, list) else []:
        yield from class_paths(value)
