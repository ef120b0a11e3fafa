"""Speakers as the unit of every draw."""

import hashlib

import numpy as np
import pandas as pd

from voicedetect.corpora.speaker_ids import canonical_id

AGE_BAND_YEARS = 5
_MOST_LEVELS, _SPEAKERS_PER_LEVEL = 5, 10


def shuffled_speakers(table: pd.DataFrame, seed: int, purpose: str) -> pd.DataFrame:
    """One row per speaker, with label, sex and age band, in an order drawn from the seed.

    The order comes from hashing, so no library's version and no order of rows can change it.
    Ratings are given as a few levels.
    """
    by_speaker = table.groupby("speaker")
    speakers = pd.DataFrame(
        {
            "label": _strata(table),
            "sex": by_speaker["sex"].max(),
            "band": by_speaker["age"].min() // AGE_BAND_YEARS,
        }
    )

    def draw(speaker: str) -> bytes:
        text = f"{purpose} {seed} {canonical_id(speaker)}"
        return hashlib.sha256(text.encode(errors="backslashreplace")).digest()

    return speakers.loc[sorted(speakers.index, key=draw)]


def _strata(table: pd.DataFrame) -> pd.Series:
    labels = table.groupby("speaker")["label"]
    if not pd.api.types.is_numeric_dtype(table["label"]):
        return labels.first().where(labels.nunique() == 1, "both")
    levels = np.clip(labels.ngroups // _SPEAKERS_PER_LEVEL, 1, _MOST_LEVELS)
    return (labels.mean().rank(method="first") - 1) * levels // labels.ngroups
