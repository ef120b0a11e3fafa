"""Recognises a detector's training speakers in another corpus, from digests alone."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from voicedetect.audio.copies import resembles_any
from voicedetect.corpora.speaker_ids import canonical_id
from voicedetect.errors import UserError
from voicedetect.storage.digests import fingerprint


@dataclass(frozen=True)
class Overlap:
    known: pd.Series  # True for every recording of a training speaker
    checked: str  # what could be checked, in words


def training_digests(table: pd.DataFrame, identity: str | None) -> dict[str, Any]:
    salt = fingerprint(sorted(table["digest"]))
    digests = {kind: sorted(set(values)) for kind, values in _digests(table, salt).items()}
    return {"identity": identity, "salt": salt, "speckles": sorted(table["speckle"]), **digests}


def find_overlap(
    trained: dict[str, Any], table: pd.DataFrame, identity: str | None, same_speakers: bool | None
) -> Overlap:
    seen = {
        kind: pd.Series(values, index=table.index).isin(trained[kind])
        for kind, values in _digests(table, trained["salt"]).items()
    }
    both_named = None not in (identity, trained["identity"])
    if (both_named and identity == trained["identity"]) or seen["pairs"].any():
        if same_speakers is False:
            raise UserError(
                "same_speakers=false cannot be right: this is the corpus that the detector was "
                "trained on, so equal IDs are the same people. Remove the setting."
            )
        by_id, checked = True, "by audio and by speaker ID, as this is the training corpus"
    elif same_speakers is not None:
        by_id = same_speakers
        checked = (
            "by audio and by speaker ID, as same_speakers=true"
            if by_id
            else "by audio only, as same_speakers=false"
        )
    elif seen["speakers"].any() and not both_named:
        count = table.loc[seen["speakers"], "speaker"].nunique()
        raise UserError(
            f"{count} speaker ID(s) here were also used in training, but with no recording in "
            "common. Set same_speakers=true if equal IDs are the same people (they are then left "
            "out), or same_speakers=false if the two corpora were numbered separately."
        )
    else:
        by_id = False
        checked = (
            "by audio only, so another recording of a training speaker under a new ID would pass"
        )
    converted = resembles_any(table["speckle"].tolist(), trained["speckles"])
    recognised = seen["audio"] | converted | (seen["speakers"] & by_id)
    return Overlap(table["speaker"].isin(table.loc[recognised, "speaker"]), checked)


def _digests(table: pd.DataFrame, salt: str) -> dict[str, list[str]]:
    audio, speakers = table["digest"].tolist(), [canonical_id(s) for s in table["speaker"]]
    values: dict[str, list[Any]] = {
        "audio": audio,
        "speakers": speakers,
        "pairs": list(zip(audio, speakers, strict=True)),
    }
    return {
        kind: [fingerprint(salt, kind, v)[:16] for v in items] for kind, items in values.items()
    }
