"""Finds speaker IDs that stand for more than one person."""

import math
import re
from collections import defaultdict
from datetime import date

from voicedetect.corpora import cells
from voicedetect.corpora.sheets import Sheet

_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?[eE]\+(\d{1,3})")
_AGE_SLACK_YEARS = 2  # for rounding, and for a follow-up without a date
_LONGEST_STUDY_YEARS = 10  # between visits that have names but no dates
_GIVE_IDS = "Give each person an ID of their own"


def check_one_person_per_id(
    sheet: Sheet, sexes: list[str], ages: list[float], dates: list[str]
) -> None:
    """Stops at an ID that a spreadsheet rounded, or whose sexes or ages contradict each other.

    The lists have a value for each row, which is empty or NaN where it is unknown. Dates are ISO.
    """
    rows_of = defaultdict(list)
    for row, speaker in enumerate(sheet.columns.get("speaker", [])):
        rows_of[speaker].append(row)
    for speaker, rows in rows_of.items():
        if len(rows) == 1:
            continue
        known = sorted({sexes[row] for row in rows} - {""})
        aged = sorted((row for row in rows if not math.isnan(ages[row])), key=ages.__getitem__)
        if _is_rounded(speaker) and len({sheet.columns["path"][row] for row in rows}) > 1:
            problem = (
                "is a number that a spreadsheet has rounded, so it may stand for several people. "
                "Format the column as text, and enter the full IDs again."
            )
        elif len(known) > 1:
            problem = (
                f"has more than one sex: {', '.join(known)}. {_GIVE_IDS}, or mend the cells. If it "
                "is one person, set data.columns.sex=false."
            )
        elif aged and not _ages_agree(sheet, aged, ages, dates):
            problem = (
                f"has ages from {ages[aged[0]]:g} to {ages[aged[-1]]:g}, which no dates explain. "
                f"{_GIVE_IDS}. If it is one person, add or mend the dates, or set "
                "data.columns.age=false."
            )
        else:
            continue
        raise sheet.complain(rows[-1], f"speaker {speaker!r} {problem}")


def _is_rounded(speaker: str) -> bool:
    found = _SCIENTIFIC.fullmatch(speaker)
    return found is not None and len(found[1] or "") < int(found[2])


def _ages_agree(sheet: Sheet, rows: list[int], ages: list[float], dates: list[str]) -> bool:
    """The rows are in the order of their ages."""
    gap = ages[rows[-1]] - ages[rows[0]]
    if gap <= _AGE_SLACK_YEARS:  # the age at enrolment may stand at every visit
        return True
    years = [date.fromisoformat(dates[row]).toordinal() / 365.25 for row in rows if dates[row]]
    if len(years) == len(rows):
        births = [year - ages[row] for year, row in zip(years, rows, strict=True)]
        return max(births) - min(births) <= _AGE_SLACK_YEARS
    visits = sheet.columns.get("visit")
    if visits and cells.word_of(visits[rows[0]]) != cells.word_of(visits[rows[-1]]):
        return gap <= _LONGEST_STUDY_YEARS
    return gap <= max(years, default=0) - min(years, default=0) + _AGE_SLACK_YEARS
