"""Which recordings enter a study."""

from collections import Counter

import pandas as pd

from voicedetect.errors import require
from voicedetect.protocol.speakers import shuffled_speakers
from voicedetect.protocol.targets.base import Target

# Within each combination of these columns, all classes get the same number of speakers.
STRATA = {"balanced": [], "balanced_sex": ["sex"], "matched": ["sex", "band"], "all": None}


def select_cohort(
    table: pd.DataFrame,
    target: Target,
    cohort: str,
    seed: int,
    speakers_per_class: int | None = None,
) -> tuple[pd.DataFrame, Counter[str]]:
    """The cohort's rows, and how many recordings were left out for each reason."""
    require(cohort in list(STRATA), f"cohort must be one of {', '.join(STRATA)}, not {cohort!r}.")
    left_out = Counter[str]()

    def keep(mask: pd.Series, reason: str) -> pd.DataFrame:
        left_out[reason] += int((~mask).sum())
        return table[mask]

    if (strata := STRATA[cohort]) is None:
        require(speakers_per_class is None, "speakers_per_class needs a cohort other than all.")
        return table, left_out
    require(not target.numeric, f"cohort={cohort} pairs classes. For a rating, use cohort=all.")
    require_every_class(table, target, "The corpus")
    one_class = table.groupby("speaker")["label"].transform("nunique") == 1
    table = keep(one_class, "the speaker is in both classes")
    table = keep(_is_earliest_visit(table), "not the speaker's earliest visit")

    speakers = shuffled_speakers(table, seed, "cohort")
    speakers = speakers[(speakers[strata].notna() & (speakers[strata] != "")).all(axis=1)]
    needs = " and ".join(strata).replace("band", "age")
    require(
        not strata or len(speakers), f"cohort={cohort} needs each speaker's {needs}. None has it."
    )
    table = keep(table["speaker"].isin(speakers.index), f"{needs} not known")

    pairs = [
        pair
        for _, group in (speakers.groupby(strata) if strata else [((), speakers)])
        for pair in zip(
            *(group.index[group["label"] == label] for label in target.classes), strict=False
        )
    ]
    require(pairs, f"cohort={cohort} finds no {' and '.join(target.classes)} speakers to pair.")
    pairs.sort(key=lambda pair: speakers.index.get_loc(pair[0]))
    chosen = [speaker for pair in pairs[:speakers_per_class] for speaker in pair]
    table = keep(table["speaker"].isin(chosen), "not drawn when balancing the classes")
    return table.reset_index(drop=True), +left_out


def require_every_class(table: pd.DataFrame, target: Target, what: str) -> None:
    for label in target.classes:
        require(
            (target.groups(table["label"]) == label).any(),
            f"{what} has no {label} recordings. Training needs every class: check the labels.",
        )


def _is_earliest_visit(table: pd.DataFrame) -> pd.Series:
    dated = table.assign(date=table["date"].replace("", "9999"))
    is_numbered = pd.api.types.is_numeric_dtype(table["visit"])  # a name tells no order
    visit = dated.groupby(["date", *["visit"] * is_numbered]).ngroup()
    return visit == visit.groupby(table["speaker"]).transform("min")
