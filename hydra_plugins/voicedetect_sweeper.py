"""voicedetect's sweeper. Hydra finds plug-ins only in this namespace, and imports all of them
into every application, so the work is done in `voicedetect.cli`.
"""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from hydra.utils import get_method
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    """Hydra's grid, in which a setting applies only to the choices that have it.

    `conduct` is given the whole `Sweep`, so it can check every job first and sum up at the end.
    """

    def __init__(
        self,
        conduct: str,
        params: dict[str, Any] | None = None,
        max_batch_size: int | None = None,
        show: bool = False,
        jobs: int = 1,
    ) -> None:
        self.conduct, self.params = conduct, params
        self.max_batch_size, self.show = max_batch_size, show

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> Any:
        from voicedetect.cli.memory import importing
        from voicedetect.cli.sweep import Sweep

        assert self.hydra_context is not None and self.config is not None
        sweep = Sweep(self.hydra_context, self.task_function, self.config, arguments)
        if self.show:
            return sweep.show()
        with importing():
            conduct = get_method(self.conduct)
        return conduct(sweep)
