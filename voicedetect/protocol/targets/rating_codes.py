"""Finds codes for "not rated", such as 999 or -9, among ratings whose scale is not stated."""

import re
from collections.abc import Iterable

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


def find_codes(ratings: Iterable[float]) -> set[float]:
    """Returns the values that look like codes, as they lie apart from all the other ratings."""
    values = sorted(set(ratings))
    negative = [value for value in values if value < 0]
    # A scale that really goes below zero has many negative values, or fractions, or several that
    # mirror its positive side, or is -1, 0, 1.
    plain = [value for value in negative if not _code_gap(value)]
    is_mirrored = len(plain) > 1 and -3 * plain[0] >= values[-1] >= -plain[0] / 3
    is_unsigned = len(plain) <= _MOST_CODES and not is_mirrored and not any(v % 1 for v in plain)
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
