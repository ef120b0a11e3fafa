"""What all figures share."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from voicedetect.storage.owned import write_owned

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
GREY = "#777777"


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def literal(text: str) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    write_owned(path, png(figure))
