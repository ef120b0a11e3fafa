"""Starts a `@hydra.main` function as one of our commands."""

import os
import re
import sys
from argparse import Action, ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.errors import ConfigCompositionException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from hydra.utils import get_method
from omegaconf import DictConfig, OmegaConf

from voicedetect.cli.overrides import for_hydra
from voicedetect.components.settings import flatten
from voicedetect.errors import UserError
from voicedetect.experiment import compose

OUR_SWEEPER = "hydra_plugins.voicedetect_sweeper.GridSweeper"
_GROUP = re.compile(r"~?(data|feature|model|augment|logger|experiment)(=[^,]*)?")

# For hydra/launcher=node. Looked up late, as it imports torch.
OmegaConf.register_new_resolver(
    "jobs_at_once", lambda device: get_method("voicedetect.cli.gpu_slots.jobs_at_once")(device)
)


def start(app: Callable[[], object], command: str, arguments: list[str]) -> int:
    """Returns the exit status. Hydra reads `sys.argv`, and is asked to leave errors to us."""
    os.environ["HYDRA_FULL_ERROR"] = "1"
    typed, sys.argv = sys.argv, [sys.argv[0], *for_hydra(arguments)]
    try:
        with compose.plain_errors(), _naming_unknown_keys(command, arguments), _help_as_text():
            app()
    except SystemExit as stop:
        if isinstance(stop.code, Exception):
            raise stop.code from None
        return int(stop.code or 0)
    finally:
        sys.argv = typed
    return 0


def in_our_sweep() -> bool:
    hydra = HydraConfig.get()
    return hydra.mode is RunMode.MULTIRUN and hydra.sweeper["_target_"] == OUR_SWEEPER


def in_another_sweep() -> bool:
    return HydraConfig.get().mode is RunMode.MULTIRUN and not in_our_sweep()


@contextmanager
def where_typed() -> Iterator[None]:
    """Relative paths mean what they meant at the prompt, also under `hydra.job.chdir`."""
    with chdir(HydraConfig.get().runtime.cwd):
        yield


@contextmanager
def one_message() -> Iterator[None]:
    """Around a job. Alone, its mistake ends the command before Hydra adds words of its own."""
    try:
        yield
    except (UserError, OSError) as mistake:
        if HydraConfig.get().mode is RunMode.MULTIRUN:
            raise
        raise SystemExit(mistake) from None  # type: ignore[arg-type]


@contextmanager
def _help_as_text() -> Iterator[None]:
    """Hydra gives argparse an object as a flag's help, which Python 3.14 rejects: hydra#3121."""
    original = ArgumentParser.add_argument

    def add_argument(parser: ArgumentParser, *names: str, **options: Any) -> Action:
        if options.get("help") is not None:
            options["help"] = str(options["help"])
        return original(parser, *names, **options)

    ArgumentParser.add_argument = add_argument  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del ArgumentParser.add_argument  # it is inherited again


@contextmanager
def _naming_unknown_keys(command: str, arguments: list[str]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if not str(error).startswith("Config group override"):  # such as feature=true
            raise
        raise UserError(f"{error}. --help lists the choices for each group.") from error
    except ConfigCompositionException as error:
        if not (unknown := re.match(r"Could not override '([^']*)'\.\s+To append", str(error))):
            raise
        known = {}
        with suppress(UserError):  # the hint is all that is lost
            groups = list(filter(_GROUP.fullmatch, for_hydra(arguments)))
            known = compose.resolved(compose.compose_config(command, groups))
        if unknown[1] in flatten(known):
            raise UserError(
                f"Some systems of this sweep have no {unknown[1]}, and only our own sweeper leaves "
                "a setting out for them. Sweep those systems in a command of their own."
            ) from error
        raise compose.unknown_key(unknown[1], known) from error


_folders: dict[Path, None] = {}


class NoteResultsFolder(Callback):
    """The jobs may run in other processes. Hydra skips `on_multirun_end` if one of them fails."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        out = OmegaConf.select(config, "out", throw_on_resolution_failure=False)
        if out and config.hydra.sweeper["_target_"] != OUR_SWEEPER:
            note_folder(Path(str(out)).expanduser().absolute())


def note_folder(out: Path) -> None:
    _folders[out] = None


@contextmanager
def summing_up() -> Iterator[None]:
    """Around a whole command."""
    try:
        yield
    finally:
        folders = [out for out in _folders if out.is_dir()]
        _folders.clear()
        if folders:
            from voicedetect.cli.training import print_summaries
            from voicedetect.experiment.finishing import sum_up

            print_summaries([summary for out in folders for summary in sum_up(out)])
        if jobs := sys.modules.get("voicedetect.cli.training"):
            jobs.workspace.cache_clear()
