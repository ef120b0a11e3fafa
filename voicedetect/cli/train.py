"""voicedetect train"""

import hydra
from omegaconf import DictConfig

from voicedetect.cli import hydra_app
from voicedetect.cli.hydra_app import summing_up
from voicedetect.cli.memory import importing, reuse_freed_memory


def main(arguments: list[str]) -> int:
    reuse_freed_memory()
    with summing_up():
        return hydra_app.start(app, "train", arguments)


@hydra.main("pkg://voicedetect.conf", "train", version_base="1.3")
def app(config: DictConfig) -> float | None:
    reuse_freed_memory()  # a launcher may have started a new process
    # Lightning takes seconds to import, which help or a mistyped setting should not wait for.
    with importing():
        from voicedetect.cli.training import train

    with hydra_app.one_message():
        return train(config)
