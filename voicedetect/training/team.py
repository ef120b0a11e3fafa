"""The processes that train each job together under DDP. Usually there is only this one."""

from typing import Any

from lightning_fabric import Fabric

from voicedetect.devices import choose_device
from voicedetect.errors import require
from voicedetect.training.trainer import new_trainer


class Team:
    """Every process replays the whole sweep. The leader alone decides what to skip, and writes."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._fabric, trainer = None, new_trainer(settings)
        if trainer.num_devices * trainer.num_nodes > 1:
            require(
                settings.get("strategy", "auto") in ("auto", "ddp"),
                "With several devices, trainer.strategy must be ddp.",
            )
            # Started ahead of the Trainers, which then share its processes, so that the team
            # can agree on a job before it begins.
            self._fabric = Fabric(
                accelerator=choose_device(settings["accelerator"]),
                strategy="ddp",
                devices=settings["devices"],
                num_nodes=settings.get("num_nodes", 1),
            )
            self._fabric.launch()

    @property
    def is_leader(self) -> bool:
        return self._fabric is None or self._fabric.is_global_zero

    def agree(self, leaders_answer: bool) -> bool:
        return self._fabric.broadcast(leaders_answer) if self._fabric else leaders_answer
