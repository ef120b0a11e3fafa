"""Gives a sweep its one summary where the sweeper, such as Optuna's, is not ours."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from voicedetect.cli.hydra_app import OUR_SWEEPER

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
            from voicedetect.cli.train_job import print_summaries
            from voicedetect.experiment.finishing import sum_up

            print_summaries([summary for out in folders for summary in sum_up(out)])
        if jobs := sys.modules.get("voicedetect.cli.train_job"):
            jobs.workspace.cache_clear()
