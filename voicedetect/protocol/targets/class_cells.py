"""Which class each cell of a column means."""

import logging
import re
from collections import Counter

import pandas as pd

from voicedetect.corpora.base import ASKED
from voicedetect.corpora.cells import word_of
from voicedetect.corpora.labels import HEALTHY
from voicedetect.errors import require, some_of

# "None" is absent from these, as it is a usual name for having no disorder.
_UNKNOWN = {"", "na", "nan", "null", "unknown", "missing", "?"}
_UNCHOSEN = "not among target.classes"
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d)|[;|]|\s(?:[+/&]|and|und)\s")

log = logging.getLogger(__name__)


def read_classes(
    table: pd.DataFrame, column: str, members: dict[str, list[str]], keep_several: bool
) -> tuple[pd.Series, pd.Series]:
    """Each row's class, and why it has none. Without `members`, each value is a class."""
    cells = _with_healthy(table)
    counted = Counter(cells.tolist())
    alone: dict[str, str] = {}  # each under its commonest spelling
    for cell in sorted(counted, key=lambda cell: (-counted[cell], cell)):
        if word_of(cell) not in _UNKNOWN and len(_parts(cell)) == 1:
            alone.setdefault(word_of(cell), cell.strip(" ,;|"))
    chosen = {word_of(value): name for name, own in members.items() for value in own}
    require(
        all(chosen[word_of(value)] == name for name, own in members.items() for value in own),
        "target.classes puts one value in two classes.",
    )

    def meaning(cell: str) -> tuple[str, str]:
        word, parts = word_of(cell), _parts(cell)
        if word in chosen:
            return chosen[word], ""
        if word in _UNKNOWN or not parts:
            return "", f"no {column}"
        if not any(part in alone or part in chosen for part in parts):  # a name with a comma
            parts, alone[word] = [word], alone.get(word, cell)
        found = {(chosen or alone).get(part) for part in parts}
        if not (named := sorted(filter(None, found))):
            return "", _UNCHOSEN
        if len(named) > 1 or (None in found and not keep_several):
            return "", f"several values of {column}"
        return named[0], ""

    meanings = {cell: meaning(cell) for cell in sorted(counted)}
    met = {part for cell in counted for part in [word_of(cell), *_parts(cell)]}
    if absent := [value for own in members.values() for value in own if word_of(value) not in met]:
        log.warning("No recording has the %s %s.", column, some_of(absent))
    if unchosen := [cell for cell, _ in counted.most_common() if meanings[cell][1] == _UNCHOSEN]:
        log.info("Not among target.classes: %s.", some_of([*map(repr, unchosen)], 6))
    return cells.map(lambda cell: meanings[cell][0]), cells.map(lambda cell: meanings[cell][1])


def _parts(cell: str) -> list[str]:
    return [word_of(part) for part in _SEPARATOR.split(cell) if part.strip()]


def _with_healthy(table: pd.DataFrame) -> pd.Series:
    """Where the healthy have no diagnosis, theirs is "healthy"."""
    cells, healthy = table[ASKED], table["label"] == HEALTHY
    undiagnosed = healthy & (cells == "")
    is_usual = (cells == table["diagnosis"]).all() and 2 * undiagnosed.sum() > healthy.sum()
    return cells.mask(undiagnosed & is_usual, HEALTHY)
