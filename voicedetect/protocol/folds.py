"""Splits by speaker, stratified by class and sex."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from voicedetect.corpora.names import canonical_id
from voicedetect.errors import require, some_of
from voicedetect.protocol.targets.base import Target

NEVER_TESTED = -1  # the fold of a holdout's training side
AGE_BAND_YEARS = 5
_MOST_LEVELS, _SPEAKERS_PER_LEVEL = 5, 10


@dataclass(frozen=True)
class Split:
    """The training, validation and test recordings of one fold."""

    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame


def assign_folds(
    table: pd.DataFrame,
    folds: int,
    seed: int,
    strata: Sequence[str] = ("sex",),
    paired: bool = False,
) -> pd.Series:
    """Deals speakers to the folds like cards, one stratum after another.

    With `paired`, each class's deal starts at the first fold, so that matched speakers meet.
    """
    speakers = shuffled_speakers(table, seed, "folds")
    ordered = speakers.sort_values(["label", *strata], kind="stable")
    turns = ordered.groupby("label").cumcount() if paired else np.arange(len(ordered))
    return table["speaker"].map(pd.Series(turns % folds, index=ordered.index))


def by_site(table: pd.DataFrame) -> pd.Series:
    """Makes each site a fold, numbered in alphabetical order."""
    unknown = int((table["site"] == "").sum())
    require(not unknown, f"folds=site needs each recording's site, and {unknown} have none.")
    require(table["site"].nunique() > 1, "folds=site needs at least two sites.")
    spread = table.groupby("speaker")["site"].nunique()
    travelled = spread.index[spread > 1].tolist()
    require(
        not travelled,
        f"folds=site would train and test on {some_of(travelled)}, who were recorded at several "
        "sites. Keep each speaker's recordings of one site.",
    )
    return pd.Series(pd.factorize(table["site"], sort=True)[0], index=table.index)


def draw_share(
    table: pd.DataFrame, share: float, seed: int, purpose: str, strata: Sequence[str] = ("sex",)
) -> pd.Series:
    """True for that share of each class's speakers: at least one, and never all of them."""
    speakers = shuffled_speakers(table, seed, purpose).sort_values(list(strata), kind="stable")
    drawn: list[str] = []
    for _, group in speakers.groupby("label"):
        count = min(max(round(share * len(group)), 1), len(group) - 1)
        drawn.extend(group.index[((np.arange(count) + 0.5) * len(group) / count).astype(int)])
    return table["speaker"].isin(drawn)


def check_given_folds(table: pd.DataFrame) -> None:
    """Stops if a user's fold column puts a speaker in several folds."""
    spread = table.groupby("speaker")["fold"].nunique()
    leaking = spread.index[spread > 1].tolist()
    require(
        not leaking,
        f"The fold column puts {len(leaking)} speaker(s) in more than one fold: "
        f"{some_of(leaking)}. Give each speaker one fold, or remove the column.",
    )


def check_training_side(table: pd.DataFrame, target: Target, fold: int | str) -> None:
    """Stops unless every task has two training speakers of each class."""
    for task, rows in (by_task := table.groupby("task")):
        train = rows[rows["fold"] != fold]
        sizes = train.groupby(target.groups(train["label"]))["speaker"].nunique()
        of_task = way_out = ""
        if by_task.ngroups > 1:
            of_task = f" for the task {task}"
            way_out = " Choose tasks with data.task=[...], or set data.columns.task=false."
        for label in target.classes:
            require(
                sizes.get(label, 0) >= 2,
                f"Fold {fold} leaves {sizes.get(label, 0)} {label} speaker(s) to train on"
                f"{of_task}, and needs at least 2.{way_out}",
            )


def split_fold(table: pd.DataFrame, fold: int | str, validation_share: float, seed: int) -> Split:
    """Divides the table for a fold. `fold="all"` has no test speakers."""
    tested = table["fold"] == fold
    train = table[~tested]
    if not validation_share:
        return Split(train, train[:0], table[tested])
    validating = draw_share(train, validation_share, seed, f"validation {fold}")
    require(validating.any(), "Too few speakers to set some aside for validation.")
    return Split(train[~validating], train[validating], table[tested])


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
