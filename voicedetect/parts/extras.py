"""Libraries that are installed only on request."""

from importlib import import_module
from types import ModuleType

from voicedetect.errors import UserError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs the {module} package. In the voicedetect folder, run "
            f"`uv sync --extra {extra}` or `pip install '.[{extra}]'`."
        ) from error
