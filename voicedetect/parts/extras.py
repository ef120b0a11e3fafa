"""Libraries that are installed only on request."""

from importlib import import_module
from types import ModuleType

from voicedetect.errors import UserError

_NO_WHEEL = {
    "praat": " That extra is empty on Python 3.15 and later, and on Arm under Linux or Windows, "
    "where Praat has no ready-built package. Use Python 3.14 (`uv sync --python 3.14`), or build "
    "it with a C++ compiler (`pip install praat-parselmouth`)."
}


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs the {module} package. In the voicedetect folder, run "
            f"`uv sync --extra {extra}` or `pip install '.[{extra}]'`.{_NO_WHEEL.get(extra, '')}"
        ) from error
