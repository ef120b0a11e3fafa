"""The package's HTML templates, in which users' text is always escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from voicedetect.version import VERSION


def render(template: str, **values: Any) -> bytes:
    templates = Environment(
        loader=PackageLoader("voicedetect.report", ""), autoescape=True, undefined=StrictUndefined
    )
    return (
        templates.get_template(template).render(version=VERSION, **values).encode(errors="replace")
    )
