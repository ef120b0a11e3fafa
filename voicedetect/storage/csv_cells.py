"""Keeps a spreadsheet from running a CSV cell as a formula."""

import re

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
