"""Puts a speaker's visits in order of time, where their dates or names leave no doubt."""

import re
from collections.abc import Sequence

_DAYS = {"day": 1.0, "week": 7.0, "wk": 7.0, "month": 30.4, "year": 365.25, "yr": 365.25}
_UNIT = f"({'|'.join(_DAYS)})s?"
_TREATMENT = r"(?:[ _-]?(?:op|operative|treatment|therapy|surgery))?"
# Names of both kinds give no order: "post-op" may well come before "pre-therapy".
_RIVALS = (("op|surgery", "therapy"), (r"^t[ _-]?\d|^time", r"^v"))
_BEFORE = re.compile(rf"(?:pre|before|baseline){_TREATMENT}")
_AFTER = re.compile(rf"(?:post|after){_TREATMENT}")


def places_in_time(dates: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Each visit's place from 0, or None for a visit whose place is unknown.

    `dates` are like 2024-12-31, or empty. They decide, and names order the visits of one day.
    Without any dates, the names must give the whole order.
    """
    order: list[int] = []
    for date in sorted(set(dates) - {""}) or [""]:
        visits = [at for at, own in enumerate(dates) if own == date]
        times = [0.0] if len(visits) == 1 else _times([names[at] for at in visits])
        if times and len(set(times)) == len(times):
            order += [at for _, at in sorted(zip(times, visits, strict=True))]
    return [order.index(at) if at in order else None for at in range(len(dates))]


def _times(names: Sequence[str]) -> list[float] | None:
    """Only for names that are all of one kind: a number is not compared with a week."""
    texts = [" ".join(name.casefold().split()) for name in names]
    for kinds in _RIVALS:
        if all(any(re.search(kind, text) for text in texts) for kind in kinds):
            return None
    for read in (_number, _iso_date, _before_or_after, _days_after_baseline):
        times = [read(text) for text in texts]
        if None not in times:
            return times  # type: ignore[return-value]
    return None


def _number(name: str) -> float | None:
    """Such as 2, -7, V2 or "visit 2". Longer numbers and decimals may be dates."""
    found = re.fullmatch(r"(-?\d{1,3})|(?:v|t|visit|session|time ?point)[ _-]?(\d{1,3})", name)
    return float(found[1] or found[2]) if found else None


def _iso_date(name: str) -> float | None:
    return float(name.replace("-", "")) if re.fullmatch(r"\d{4}-\d\d-\d\d", name) else None


def _before_or_after(name: str) -> float | None:
    return 0.0 if _BEFORE.fullmatch(name) else 1.0 if _AFTER.fullmatch(name) else None


def _days_after_baseline(name: str) -> float | None:
    if found := re.fullmatch(rf"(\d+)[ _-]?{_UNIT}", name):
        return float(found[1]) * _DAYS[found[2]]
    if found := re.fullmatch(rf"{_UNIT}[ _]?(\d+)", name):
        return float(found[2]) * _DAYS[found[1]]
    return 0.0 if _BEFORE.fullmatch(name) else None
