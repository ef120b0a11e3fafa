"""voicedetect inspect"""

import hydra
from omegaconf import DictConfig

from voicedetect.cli import hydra_app


def main(arguments: list[str]) -> int:
    """Runs the command, and returns its exit status."""
    return hydra_app.start(app, "inspect", arguments)


@hydra.main("pkg://voicedetect.conf", "inspect", version_base="1.3")
def app(config: DictConfig) -> int:
    """Inspects the corpus of one composed config."""
    from voicedetect.cli.inspection import inspect
    from voicedetect.experiment.config import Config

    with hydra_app.one_message(), hydra_app.where_typed():
        status = inspect(Config.of(config))
    if status and not hydra_app.in_our_sweep():
        raise SystemExit(status)
    return status
