"""How settings and checkpoints name a corpus reader, target, front end, view, classifier or fit."""

from voicedetect.components.registry import Component
from voicedetect.components.spec import Spec, describe

__all__ = ["Component", "Spec", "describe"]
