"""How settings and checkpoints name a corpus reader, target, front end, view, classifier or fit."""

from voicedetect.parts.registry import Part
from voicedetect.parts.spec import Spec, describe

__all__ = ["Part", "Spec", "describe"]
