"""Tell healthy from pathological voices."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from voicedetect.version import VERSION

if TYPE_CHECKING:
    from voicedetect.experiment.api import (
        Results,
        calibrate,
        cross_validate,
        evaluate,
        extract,
        fit,
    )
    from voicedetect.experiment.contracts import check
    from voicedetect.frontends.scattering import Scattering
    from voicedetect.runtime.detector import Detector

__all__ = [
    "Detector",
    "Results",
    "Scattering",
    "calibrate",
    "check",
    "cross_validate",
    "evaluate",
    "extract",
    "fit",
]
__version__ = VERSION

_HOMES = {
    "Detector": "runtime.detector",
    "Scattering": "frontends.scattering",
    "check": "experiment.contracts",
}


def __getattr__(name: str) -> Any:
    # Imported on demand, so that `--help` and `report` do not wait for torch.
    if name in __all__:
        return getattr(import_module(f"voicedetect.{_HOMES.get(name, 'experiment.api')}"), name)
    raise AttributeError(f"module 'voicedetect' has no attribute {name!r}")
