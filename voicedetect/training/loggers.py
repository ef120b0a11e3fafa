"""Lightning's WandbLogger, with all that the client would collect by itself turned off."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pytorch_lightning.loggers import WandbLogger

from voicedetect.errors import UserError, require

# By default the client also sends the command line, the host, the code and all console output.
_SILENCE: dict[str, Any] = {
    "console": "off",
    "host": "unnamed",
    "username": "unnamed",
    "program": "voicedetect",
    "program_abspath": "voicedetect",
    "program_relpath": "voicedetect",
    "disable_git": True,
    "disable_code": True,
    "save_code": False,
    "disable_job_creation": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "quiet": True,
}
_AGENT_SETTINGS = ("run_id", "sweep_id", "sweep_param_path")


@dataclass(frozen=True)
class AgentRun:
    """The one run that `wandb agent` expects of this process."""

    run_id: str
    sweep_id: str
    sweep_param_path: str | None

    @classmethod
    def from_environment(cls) -> Self | None:
        run_id, sweep_id, parameters = (os.getenv(f"WANDB_{k.upper()}") for k in _AGENT_SETTINGS)
        return cls(run_id, sweep_id, parameters) if run_id and sweep_id else None


@dataclass(frozen=True)
class Wandb:
    """The `logger=wandb` settings."""

    project: str | None = "voicedetect"
    entity: str | None = None
    mode: str | None = None

    def __post_init__(self) -> None:
        require(self.mode in (None, "online", "offline"), "logger.mode must be online or offline.")

    @property
    def is_offline(self) -> bool:
        return (self.mode or os.getenv("WANDB_MODE")) in ("offline", "dryrun")

    @contextmanager
    def run(
        self, out: Path, agent: AgentRun | None = None, **identity: Any
    ) -> Iterator[WandbLogger]:
        """A run of its own, even inside a user's. With `agent`, it is the agent's run."""
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb

        where: dict[str, Any] = {"project": self.project, "entity": self.entity}
        if AgentRun.from_environment():  # the sweep has chosen, and the client knows
            where = {}
        settings = _SILENCE | (vars(agent) if agent else {})
        settings["silent"] = self.is_offline  # online, the client prints each run's address
        out.mkdir(parents=True, exist_ok=True)
        try:
            with _without_agent():
                run = wandb.init(
                    **where,
                    **identity,
                    mode=self.mode,  # type: ignore[arg-type]
                    dir=out,
                    reinit="create_new",
                    settings=wandb.Settings(**settings),
                )
        except wandb.Error as error:
            way_out = "Check the logger settings, and `wandb login` unless logger.mode=offline."
            raise UserError(f"W&B: {error}\n{way_out}") from error
        with run:
            yield WandbLogger(experiment=run, save_dir=out)


@contextmanager
def _without_agent() -> Iterator[None]:
    """Or the client would put every run of this process under the agent's one ID."""
    names = [f"WANDB_{key.upper()}" for key in _AGENT_SETTINGS]
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
