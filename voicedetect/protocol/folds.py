"""Splits by speaker, stratified by class and sex."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from voicedetect.errors import require, some_of
from voicedetect.protocol.speakers import shuffled_speakers
from voicedetect.protocol.targets.base import Target

NEVER_TESTED = -1  # the fold of a holdout's training side


@dataclass(frozen=True)
class Split:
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
    """In alphabetical order."""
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
    spread = table.groupby("speaker")["fold"].nunique()
    leaking = spread.index[spread > 1].tolist()
    require(
        not leaking,
        f"The fold column puts {len(leaking)} speaker(s) in more than one fold: "
        f"{some_of(leaking)}. Give each speaker one fold, or remove the column.",
    )


def check_training_side(table: pd.DataFrame, target: Target, fold: int | str) -> None:
    """Each task has a model of its own, which needs every class."""
    for task, rows in (by_task := table.groupby("task")):
        train = rows[rows["fold"] != fold]
        sizes = train.groupby(target.groups(train["label"]))["speaker"].nunique()
        of_task = f" for the task {task}" * (by_task.ngroups > 1)
        for label in target.classes:
            require(
                sizes.get(label, 0) >= 2,
                f"Fold {fold} leaves {sizes.get(label, 0)} {label} speaker(s) to train on"
                f"{of_task}, and needs at least 2."
                + " Choose tasks with data.task=[...], or set data.columns.task=false."
                * bool(of_task),
            )


def split_fold(table: pd.DataFrame, fold: int | str, validation_share: float, seed: int) -> Split:
    """`fold="all"` tests on nobody. Validation speakers come from the training side."""
    tested = table["fold"] == fold
    train = table[~tested]
    if not validation_share:
        return Split(train, train[:0], table[tested])
    validating = draw_share(train, validation_share, seed, f"validation {fold}")
    require(validating.any(), "Too few speakers to set some aside for validation.")
    return Split(train[~validating], train[validating], table[tested])
