"""Recognises a detector's training speakers in another corpus, from digests alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from voicedetect.audio.duplicates import overlapping_pairs, resembles_any, without_contours
from voicedetect.corpora.names import canonical_id
from voicedetect.errors import UserError, require
from voicedetect.storage.digests import digest_of

Digests = dict[str, Any]


@dataclass(frozen=True)
class Overlap:
    """The recordings of a corpus whose speakers a detector was trained on."""

    known: pd.Series  # True for every recording of a training speaker
    checked: str  # what could be checked, in words


def audio_digests(table: pd.DataFrame, identity: str | None) -> Digests:
    """Digests the audio. These may be shared, as they are of no use without the recordings."""
    salt = digest_of(sorted(table["digest"]))
    audio = sorted(set(_salted(salt, "audio", table["digest"].tolist())))
    likenesses = {
        "speckles": sorted(table["fingerprint"]),
        "landmarks": sorted(map(without_contours, table["landmarks"])),
    }
    return {"identity": identity, "salt": salt, "audio": audio, **likenesses}


def speaker_digests(table: pd.DataFrame, salt: str) -> Digests:
    """Digests the speakers. Keep these private: they let anyone test an ID, or tell a pitch."""
    by_id = {kind: sorted(set(values)) for kind, values in _by_id(table, salt).items()}
    return by_id | {"landmarks": sorted(table["landmarks"])}


def find_overlap(
    trained: Digests,
    speakers: Digests | None,
    table: pd.DataFrame,
    identity: str | None,
    same_speakers: bool | None,
    is_training_set: bool = True,
) -> Overlap:
    """Finds the training speakers in a table.

    `speakers` is None for a checkpoint that came without its private file.
    `same_speakers=false` may be true of the training set and not of a calibration's.
    """
    audio = _salted(trained["salt"], "audio", table["digest"].tolist())
    recognised = pd.Series(audio, index=table.index).isin(trained["audio"])
    identities = identity, trained["identity"]
    if speakers:
        is_same = set(_by_id(table, trained["salt"])["pairs"]) & set(speakers["pairs"]) or (
            identity and len(set(identities)) == 1
        )
        same_speakers = None if is_same and not is_training_set else same_speakers
        by_id, checked = _with_ids(trained, speakers, table, identities, same_speakers)
        recognised |= by_id
    else:
        checked = _without_ids(set(trained["audio"]) <= set(audio), identities, same_speakers)
    recognised |= resembles_any(table["fingerprint"].tolist(), trained["speckles"])
    known = (trained | (speakers or {})).get("landmarks", [])  # format 1 has none
    for first, second in overlapping_pairs([*known, *table["landmarks"]]):
        if first < len(known) <= second:
            recognised.iloc[second - len(known)] = True
    return Overlap(table["speaker"].isin(table.loc[recognised, "speaker"]), checked)


_NEW_IDS_PASS = (
    "by audio only, so another recording of a training speaker under a new ID would pass"
)
_SAME_CORPUS = (
    "same_speakers=false cannot be right: this is the corpus that the detector was trained on, "
    "so equal IDs are the same people. Remove the setting."
)


def _with_ids(
    trained: Digests,
    speakers: Digests,
    table: pd.DataFrame,
    identities: tuple[str | None, str | None],
    same_speakers: bool | None,
) -> tuple[pd.Series | bool, str]:
    seen = {
        kind: pd.Series(values, index=table.index).isin(speakers[kind])
        for kind, values in _by_id(table, trained["salt"]).items()
    }
    both_named = None not in identities
    if (both_named and identities[0] == identities[1]) or seen["pairs"].any():
        require(same_speakers is not False, _SAME_CORPUS)
        return seen["speakers"], "by audio and by speaker ID, as this is the training corpus"
    if same_speakers:
        return seen["speakers"], "by audio and by speaker ID, as same_speakers=true"
    if same_speakers is False:
        return False, "by audio only, as same_speakers=false"
    if seen["speakers"].any() and not both_named:
        count = table.loc[seen["speakers"], "speaker"].nunique()
        raise UserError(
            f"{count} speaker ID(s) here were also used in training, but with no recording in "
            "common. Set same_speakers=true if equal IDs are the same people (they are then left "
            "out), or same_speakers=false if the two corpora were numbered separately."
        )
    return False, _NEW_IDS_PASS


def _without_ids(
    has_all_audio: bool, identities: tuple[str | None, str | None], same_speakers: bool | None
) -> str:
    if has_all_audio:
        return "by audio, as every training recording is here"
    both_named = None not in identities
    same_corpus = both_named and identities[0] == identities[1]
    if not same_corpus and same_speakers is False:
        return "by audio only, as same_speakers=false"
    if both_named and not same_corpus and not same_speakers:
        return _NEW_IDS_PASS
    declare = "" if same_corpus else ", or set same_speakers=false if nobody here was trained on"
    raise UserError(
        "Training speakers could be among these under other recordings, and a checkpoint alone "
        f"holds no IDs to tell. Put its .private.json beside it{declare}."
    )


def _by_id(table: pd.DataFrame, salt: str) -> dict[str, list[str]]:
    speakers = [canonical_id(speaker) for speaker in table.get("id_in_corpus", table["speaker"])]
    pairs = list(zip(table["digest"].tolist(), speakers, strict=True))
    return {"speakers": _salted(salt, "speakers", speakers), "pairs": _salted(salt, "pairs", pairs)}


def _salted(salt: str, kind: str, values: Sequence[object]) -> list[str]:
    return [digest_of(salt, kind, value)[:16] for value in values]
