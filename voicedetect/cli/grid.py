"""The combinations of a sweep's values, each composed by Hydra."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import ConfigCompositionException
from omegaconf import DictConfig, OmegaConf

from voicedetect.cli.overrides import OPTIONAL_GROUPS
from voicedetect.errors import require
from voicedetect.experiment import configs

Values = dict[str, str | None]  # by key with its + or ~, as Hydra would write them


@dataclass(frozen=True)
class Point:
    values: Values
    typed: Values  # those from the command line, and not from an experiment's own sweep
    config: DictConfig


def as_overrides(values: Values) -> list[str]:
    off = [key for key, value in values.items() if key in OPTIONAL_GROUPS and value == "null"]
    written = [k if v is None else f"{k}={v}" for k, v in values.items() if k not in off]
    return written + [f"~{key}" for key in off]


class Grid:
    def __init__(self, loader: ConfigLoader, master: DictConfig) -> None:
        self.loader, self.master = loader, master

    def points(self, arguments: list[str]) -> list[Point]:
        """A setting that a combination lacks is left out of it, if any other has it."""
        typed, points = self._axes(arguments), []
        experiments = typed.pop("experiment", None)
        # Each has a sweep of its own, which Hydra has not read if there are several.
        for named in [{"experiment": name} for name in experiments] if experiments else [{}]:
            several = experiments and len(experiments) > 1
            params = (self.compose(named) if several else self.master).hydra.sweeper.params or {}
            own = self._axes([f"{key}={values}" for key, values in params.items()])
            axes = {**{key: [name] for key, name in named.items()}, **own, **typed}
            for values, config in map(self._tuning_what_it_has, self._combinations(axes)):
                points.append(
                    Point(values, {k: v for k, v in values.items() if k in typed}, config)
                )
        for key in {**own, **typed}:
            if not any(key in point.values for point in points):
                raise configs.unknown_key(key, OmegaConf.to_container(points[0].config))  # type: ignore[arg-type]
        return points

    def compose(self, values: Values) -> DictConfig:
        return self.loader.load_sweep_config(self.master, as_overrides(values))

    def _tuning_what_it_has(self, point: tuple[Values, DictConfig]) -> tuple[Values, DictConfig]:
        values, config = point
        tuned = [
            key for key in values if key.lstrip("+").startswith("tune.") and key.count(".") > 1
        ]
        lacking = [key for key in tuned if not _has(config, key.partition(".")[2])]
        kept = {key: value for key, value in values.items() if key not in lacking}
        return (kept, self.compose(kept)) if lacking else point

    def _combinations(
        self, axes: dict[str, list[str | None]]
    ) -> Iterator[tuple[Values, DictConfig]]:
        settings = [key for key in axes if "." in key and key[0] not in "+~"]
        lacking: dict[str, list[str]] = {}  # the settings that each choice of the rest lacks
        seen = set()
        for combination in product(*axes.values()):
            values = dict(zip(axes, combination, strict=True))
            rest = {key: value for key, value in values.items() if key not in settings}
            choice = str({key: value for key, value in rest.items() if key != "fold"})
            if choice not in lacking:
                try:
                    config, lacking[choice] = self.compose(values), []
                except ConfigCompositionException:
                    bare = OmegaConf.create(OmegaConf.to_container(self.compose(rest)))
                    lacking[choice] = [key for key in settings if not _has(bare, key)]
                else:
                    seen.add(str(values))
                    yield values, config
            kept = {key: value for key, value in values.items() if key not in lacking[choice]}
            if str(kept) not in seen:
                seen.add(str(kept))
                yield kept, self.compose(kept)

    def _axes(self, overrides: list[str]) -> dict[str, list[str | None]]:
        axes: dict[str, list[str | None]] = {}
        for override in OverridesParser.create(self.loader).parse_overrides(overrides):
            key, is_sweep = override.get_key_element(), override.is_sweep_override()
            require(
                not is_sweep or override.is_discrete_sweep(),
                f"{override.input_line} is no list of values. It needs a sweeper such as Optuna's.",
            )
            if is_sweep:
                axes[key] = list(override.sweep_string_iterator())
            else:
                axes[key] = [
                    override.get_value_string() if "=" in str(override.input_line) else None
                ]
        return axes


def _has(config: object, key: str) -> bool:
    assert isinstance(config, DictConfig)
    parent, _, name = key.rpartition(".")
    section = OmegaConf.select(config, parent, throw_on_resolution_failure=False)
    return OmegaConf.is_list(section) or (isinstance(section, DictConfig) and name in list(section))
