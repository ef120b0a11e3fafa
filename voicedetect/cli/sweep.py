"""A sweep as our sweeper hands it to a command: every point first, then a way to launch them."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, TaskFunction
from joblib import effective_n_jobs
from omegaconf import DictConfig, OmegaConf, open_dict, read_write
from submitit.core.utils import FailedJobError, UncompletedJobError

from voicedetect.cli.grid import Grid, Point, Values, as_overrides
from voicedetect.errors import UserError, require
from voicedetect.experiment import configs


class Sweep:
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

    def settings(self, point: Point, **changed: Any) -> dict[str, Any]:
        """As the point's job will see them, with any `changed` values."""
        for key, value in changed.items():
            point.config[key] = value
        with self._as_job(point):
            return configs.resolved(point.config)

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
    reasons = [str(outcome) for outcome in outcomes if isinstance(outcome, UserError)]
    heading = [f"{len(reasons)} of {len(outcomes)} jobs failed."] * (len(outcomes) > 1)
    require(not reasons, "\n".join([*heading, *dict.fromkeys(reasons)]))


def _returned(result: Any) -> Any:
    try:
        with redirect_stderr(io.StringIO()):  # Hydra would list the job's overrides
            return result.return_value
    except UserError as failure:
        return failure
