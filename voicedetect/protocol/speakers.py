"""Speakers as the unit of every draw."""

import hashlib

import pandas as pd

from voicedetect.corpora.speaker_ids import canonical_id

AGE_BAND_YEARS = 5


def shuffled_speakers(table: pd.DataFrame, seed: int, purpose: str) -> pd.DataFrame:
    """One row per speaker, with label, sex and age band, in an order drawn from the seed.

    The order comes from hashing, so no library's version and no order of rows can change it.
    """
    by_speaker = table.groupby("speaker")
    speakers = pd.DataFrame(
        {
            "label": by_speaker["label"].first().where(by_speaker["label"].nunique() == 1, "both"),
            "sex": by_speaker["sex"].max(),
            "band": by_speaker["age"].min() // AGE_BAND_YEARS,
        }
    )

    def draw(speaker: str) -> bytes:
        text = f"{purpose} {seed} {canonical_id(speaker)}"
        return hashlib.sha256(text.encode(errors="backslashreplace")).digest()

    return speakers.loc[sorted(speakers.index, key=draw)]
