"""Reads the cells of a user's column as classes or as ratings."""

import logging
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from voicedetect.corpora.base import ASKED
from voicedetect.corpora.cells import is_no_answer, number_in, word_of
from voicedetect.corpora.names import HEALTHY
from voicedetect.errors import require, some_of

# "None" is absent from these, as it is a usual name for having no disorder.
_UNKNOWN = {"", "na", "nan", "null", "unknown", "missing", "?"}
_UNCHOSEN = "not among target.classes"
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d)|[;|]|\s(?:[+/&]|and|und)\s")
_OTHER_SCALE = 6  # times the training ratings' range: ratings so far out are on another scale
_MOST_CODES = 4
# How far a number must lie beyond the other ratings, in multiples of their range from zero.
# The commoner a number is as a code and the rarer as a rating, the less it takes.
_GAPS = {
    r"9": 0.8,
    r"99(\.9+)?": 1.0,
    r"9{2,}[6-9](\.9+)?|([5-8])\2{2,}": 1.0,
    r"[78]": 1.3,
    r"9[6-8]|66|77|88": 5.0,
}
_GAP_OF_ANY_NUMBER, _GAP_BEYOND_100 = 12.0, 4.0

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
    chosen = {word_of(value): name for name, values in members.items() for value in values}
    require(
        all(chosen[word_of(value)] == name for name, values in members.items() for value in values),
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
    if absent := [
        value for values in members.values() for value in values if word_of(value) not in met
    ]:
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


def read_ratings(
    table: pd.DataFrame, column: str, scale: tuple[float, float], is_stated: bool
) -> tuple[pd.Series, pd.Series]:
    """Returns each row's rating, and the reason why the row is left out, or else "".

    `scale` is infinite where none is known. `is_stated` is false where it is only the range of a
    detector's training ratings.
    """
    cells = table[ASKED].str.normalize("NFKC")
    values = cells.map(lambda cell: number_in(cell.replace("\N{MINUS SIGN}", "-"))).astype(float)
    lacking = ~np.isfinite(values)
    strange = table[lacking & ~cells.map(is_no_answer)].drop_duplicates(ASKED)
    listed = some_of([f"{row[ASKED]!r} (for {row['path']})" for _, row in strange.iterrows()], 3)
    require(
        strange.empty,
        f"{column} must hold numbers, and has {listed}. Mend or empty those cells, or use "
        "target=classes.",
    )
    _check_scale(table.assign(label=values)[~lacking], column, scale, is_stated)
    return values, lacking.map({True: f"no {column}", False: ""})


def _check_scale(
    table: pd.DataFrame, column: str, scale: tuple[float, float], is_stated: bool
) -> None:
    ratings, (low, high) = table["label"], scale
    is_known = bool(np.isfinite(scale).all())
    if is_known and is_stated:
        outside = _listed(table[~ratings.between(low, high)])
        require(
            not outside,
            f"{column} has values outside target.scale: {outside}. Mend or empty those cells.",
        )
        return
    # A detector's training ratings belong to the scale, but they need not reach its ends.
    is_odd = ratings.isin(find_codes([*ratings, *scale] if is_known else ratings))
    if is_known:
        slack = _OTHER_SCALE * (max(high, 0) - min(low, 0))
        is_odd = ~ratings.between(low, high) & (
            is_odd | ~ratings.between(low - slack, high + slack)
        )
    others = f"the detector's ratings, {low:g} to {high:g}" if is_known else "its other ratings"
    require(
        not is_odd.any(),
        f"{column} has values that lie apart from {others}: {_listed(table[is_odd])}. If they are "
        'codes for "not rated", empty those cells. If they are ratings, train with their scale, as '
        "in 'target.scale=[0,100]'.",
    )


def _listed(rows: pd.DataFrame) -> str:
    return some_of([f"{row.label:g} (for {row.path})" for row in rows.itertuples()])


def find_codes(ratings: Iterable[float]) -> set[float]:
    """Returns the values that look like codes, as they lie apart from all the other ratings."""
    values = sorted(set(ratings))
    negative = [value for value in values if value < 0]
    # A scale that really goes below zero has many negative values, or fractions, or several that
    # mirror its positive side, or is -1, 0, 1.
    unlike_codes = [value for value in negative if not _code_gap(value)]
    is_mirrored = (
        len(unlike_codes) > 1 and -3 * unlike_codes[0] >= values[-1] >= -unlike_codes[0] / 3
    )
    is_unsigned = (
        len(unlike_codes) <= _MOST_CODES
        and not is_mirrored
        and not any(v % 1 for v in unlike_codes)
    )
    if is_unsigned and values and values[-1] >= 0 and not (values[0] == -1 and values[-1] <= 1):
        codes = set(negative)
    else:
        codes = {-value for value in _far_above([-value for value in reversed(values)])}
    return codes | set(_far_above([value for value in values if value not in codes]))


def _code_gap(value: float) -> float | None:
    text = f"{abs(value):.12g}"
    return next((gap for code, gap in _GAPS.items() if re.fullmatch(code, text)), None)


def _far_above(values: list[float]) -> list[float]:
    """Returns the highest few of the sorted values, if a wide gap lies below them."""
    for count in range(min(_MOST_CODES, len(values) - 1), 0, -1):
        rest, top = values[:-count], values[-count:]
        gaps = [gap for value in top if (gap := _code_gap(value))]
        if len(gaps) == count:
            needed = min(gaps)
        elif len(rest) > max(2, count):
            needed = _GAP_BEYOND_100 if top[0] > 100 else _GAP_OF_ANY_NUMBER
        else:
            continue
        if 0 < needed * (max(rest[-1], 0) - min(rest[0], 0)) <= top[0] - rest[-1]:
            return top
    return []
