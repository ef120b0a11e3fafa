"""Tell healthy from pathological voices."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voicedetect.detector import Detector
    from voicedetect.frontends.scattering import Scattering

__all__ = ["Detector", "Scattering"]
__version__ = "0.1.0"

_HOMES = {"Detector": "voicedetect.detector", "Scattering": "voicedetect.frontends.scattering"}


def __getattr__(name: str) -> Any:
    # Imported on demand, so that `--help` and `report` do not wait for torch.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(name)
