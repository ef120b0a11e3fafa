"""The combinations of a sweep's values, each composed by Hydra, and a way to launch them."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from itertools import product
from typing import Any

import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.errors import ConfigCompositionException
from hydra.types import HydraContext, TaskFunction
from joblib import effective_n_jobs
from omegaconf import DictConfig, OmegaConf, open_dict, read_write
from submitit.core.utils import FailedJobError, UncompletedJobError

from voicedetect.errors import UserError, require
from voicedetect.experiment import compose

Values = dict[str, str | None]  # by key with its + or ~, as Hydra would write them


@dataclass(frozen=True)
class Point:
    """One combination of a sweep's values, and its config."""

    values: Values
    typed: Values  # those from the command line, and not from an experiment's own sweep
    config: DictConfig


def as_overrides(values: Values) -> list[str]:
    off = [
        key for key, value in values.items() if key in compose.OPTIONAL_GROUPS and value == "null"
    ]
    written = [k if v is None else f"{k}={v}" for k, v in values.items() if k not in off]
    return written + [f"~{key}" for key in off]


class Grid:
    """Composes a config for every combination of the swept values."""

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
            preset = self._axes([f"{key}={values}" for key, values in params.items()])
            axes = {**{key: [name] for key, name in named.items()}, **preset, **typed}
            for values, config in map(self._tuning_what_it_has, self._combinations(axes)):
                points.append(
                    Point(values, {k: v for k, v in values.items() if k in typed}, config)
                )
        for key in {**preset, **typed}:
            if not any(key in point.values for point in points):
                raise compose.unknown_key(key, OmegaConf.to_container(points[0].config))  # type: ignore[arg-type]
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


class Sweep:
    """A command's `points`, and Hydra's launcher to run them."""

    def __init__(
        self, context: HydraContext, task: TaskFunction, master: DictConfig, arguments: list[str]
    ) -> None:
        self.context, self.task, self.master = context, task, master
        self.points = Grid(context.config_loader, master).points(arguments)

    @property
    def runs_elsewhere(self) -> bool:
        """Whether the jobs' messages go to logs of their own."""
        return "submitit_folder" in self.master.hydra.launcher

    @property
    def is_sequential(self) -> bool:
        return self.master.hydra.runtime.choices["hydra/launcher"] == "basic"

    def settings(self, point: Point, schema: type | None = None, **changed: Any) -> dict[str, Any]:
        """As the point's job will see them, with any `changed` values."""
        for key, value in changed.items():
            point.config[key] = value
        with self._as_job(point):
            return compose.resolved(point.config, schema)

    def show(self) -> None:
        print(yaml.safe_dump_all([dict(self.settings(p)) for p in self.points], sort_keys=False))

    def launch(self, first: Point, jobs: Sequence[Values]) -> list[Any]:
        """Each job's return value, or its `UserError`. Any other error is raised at the end."""
        results, size = list[Any](), self.master.hydra.sweeper.max_batch_size or len(jobs)
        # The launcher makes its config's sweep folder, so that must be a real job's.
        with self._as_job(first):
            if "n_jobs" in (launcher := first.config.hydra.launcher):
                with read_write(launcher):  # joblib divides the cores by this
                    launcher.n_jobs = min(effective_n_jobs(launcher.n_jobs), len(jobs))
                if threads := os.environ.get("OMP_NUM_THREADS"):
                    # Or joblib would set these to its share, and they take precedence.
                    os.environ.setdefault("MKL_NUM_THREADS", threads)
                    os.environ.setdefault("OPENBLAS_NUM_THREADS", threads)
            plugin = Plugins.instance().instantiate_launcher(self.context, self.task, first.config)
            try:
                for start in range(0, len(jobs), size):
                    batch = [as_overrides(values) for values in jobs[start : start + size]]
                    results += plugin.launch(batch, initial_job_idx=start)
            except (FailedJobError, UncompletedJobError) as error:
                logs = os.path.dirname(launcher.submitit_folder)
                raise UserError(
                    f"A job was refused or stopped. Its logs are in {logs}.\n{error}"
                ) from error
        return [_returned(result) for result in results]

    @contextmanager
    def _as_job(self, point: Point) -> Iterator[None]:
        """Lets `${hydra:...}` be resolved, by filling in what a launcher would."""
        hydra, before = point.config.hydra, HydraConfig.instance().cfg
        try:
            with read_write(hydra), open_dict(hydra):
                hydra.job.num = hydra.job.id = next(
                    n for n, p in enumerate(self.points) if p is point
                )
            HydraConfig.instance().set_config(point.config)
            with read_write(hydra), open_dict(hydra):
                folder = os.path.join(str(hydra.sweep.dir), str(hydra.sweep.subdir))
                hydra.runtime.output_dir = os.path.abspath(folder)
            HydraConfig.instance().set_config(point.config)
            yield
        finally:
            HydraConfig.instance().cfg = before


def launch_all(sweep: Sweep) -> None:
    """For commands whose jobs need no plan. A job returns its exit status."""
    if len(sweep.points) > 1:
        for point in sweep.points:
            if "out" in point.config and not OmegaConf.is_interpolation(point.config, "out"):
                point.values["own_folder"] = "true"
    outcomes = sweep.launch(sweep.points[0], [point.values for point in sweep.points])
    stop_if_any_failed(outcomes)
    if status := max(outcome or 0 for outcome in outcomes):
        raise SystemExit(status)


def stop_if_any_failed(outcomes: Sequence[object]) -> None:
    """Raises one `UserError` for all the outcomes that are errors."""
    reasons = [str(outcome) for outcome in outcomes if isinstance(outcome, UserError)]
    heading = [f"{len(reasons)} of {len(outcomes)} jobs failed."] * (len(outcomes) > 1)
    require(not reasons, "\n".join([*heading, *dict.fromkeys(reasons)]))


def _returned(result: Any) -> Any:
    try:
        with redirect_stderr(io.StringIO()):  # Hydra would list the job's overrides
            return result.return_value
    except UserError as failure:
        return failure
