"""What all figures share."""

import base64
import io
from pathlib import Path

from matplotlib.figure import Figure

from voicedetect.storage.files import write_owned

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
GREY = "#777777"


def colours(count: int) -> list[str]:
    """Returns that many colours, repeating the palette if necessary."""
    return [COLOURS[at % len(COLOURS)] for at in range(count)]


def new_figure(width: float, height: float) -> Figure:
    """Makes an empty figure, with its size in inches."""
    return Figure(figsize=(width, height), layout="constrained")


def literal(text: str) -> str:
    """Escapes dollar signs, between which Matplotlib would read mathematics."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def png(figure: Figure, dpi: int = 130) -> bytes:
    """Encodes a figure as PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()


def embedded(image: bytes) -> str:
    """Turns a PNG image into an address that a page can hold."""
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"


def save_figure(figure: Figure, path: Path) -> None:
    """Writes a figure as a PNG file."""
    write_owned(path, png(figure))
