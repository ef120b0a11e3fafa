"""Overlap weights, under which age and sex say nothing of the class, and nobody is dropped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.targets.metrics import from_roc, weighted_roc

WEIGHTINGS = ("none", "age_sex")
NO_AGES = "most ages are unknown"
LITTLE_OVERLAP = "the classes barely overlap in age, or are too small"
_KNOTS = 5
_FEWEST_EFFECTIVE = 10  # speakers of each class
_MOST_LEFT_OF_AGE = 0.1  # its weighted AUC's distance from chance


@dataclass(frozen=True)
class Adjustment:
    """Overlap weights, or the reason why there are none."""

    weights: np.ndarray | None  # NaN for a row without an age
    obstacle: str = ""  # why there are none


@dataclass(frozen=True)
class Weighing:
    """The weights of a training set."""

    weights: np.ndarray  # how much each recording counts in a fit; 1 on average
    levelled_ages: np.ndarray  # NaN, unless the weights leave age nothing to tell of the class
    obstacle: str = ""  # why they only balance the classes, though more was asked for


def adjustment(table: pd.DataFrame, given: Sequence[str] = ("sex",)) -> Adjustment:
    """Computes the overlap weights for age and the `given` columns.

    With e the chance of being a patient given these, patients get 1 - e and others get e.
    For more classes it is 1 / e of the speaker's class, over the sum of that for all. A speaker's
    recordings share one weight.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import SplineTransformer

    is_known = table["age"].notna().to_numpy()
    if is_known.mean() <= 0.5:
        return Adjustment(None, NO_AGES)
    known = table[is_known]
    codes, classes = pd.factorize(known["label"])
    if len(classes) < max(2, table["label"].nunique()):
        return Adjustment(None, "a class has no known ages")
    shares = _share_of_speaker(known)
    ages = SplineTransformer(_KNOTS).fit_transform(known[["age"]].to_numpy())
    dummies = [pd.get_dummies(known[name], dtype=float) for name in given]
    variables = np.column_stack([np.nan_to_num(ages), *dummies])
    model = LogisticRegression(max_iter=1000)
    # A slight penalty; from version 1.10, scikit-learn takes its inverse.
    model.set_params(**({"alpha": 0.1} if "alpha" in model.get_params() else {"C": 10}))
    inverse = 1 / model.fit(variables, codes, shares).predict_proba(variables)
    overlap = shares * inverse[np.arange(len(codes)), codes] / inverse.sum(1)
    if not _overlaps(known, codes, overlap):
        return Adjustment(None, LITTLE_OVERLAP)
    weights = np.full(len(table), np.nan)
    weights[is_known] = overlap
    return Adjustment(weights)


def weigh(table: pd.DataFrame, target: Target, weighting: str) -> Weighing:
    """Weights training recordings, by one of the `WEIGHTINGS`."""
    no_ages = np.full(len(table), np.nan)
    if weighting == "none" or len(target.classes) < 2:
        return Weighing(target.weights(table["label"]), no_ages)
    shares, adjusted = _share_of_speaker(table), adjustment(table)
    labels = table["label"].to_numpy()
    by_speaker = pd.Series(
        1.0 if adjusted.weights is None else adjusted.weights / shares, range(len(table))
    )
    weights = by_speaker.fillna(by_speaker.groupby(labels).transform("mean")) * shares
    weights /= weights.groupby(labels).transform("sum")
    ages = no_ages if adjusted.obstacle else table["age"].to_numpy(float)
    return Weighing((weights / weights.mean()).to_numpy(), ages, adjusted.obstacle)


def _share_of_speaker(table: pd.DataFrame) -> np.ndarray:
    return 1 / table.groupby(["speaker", "label"])["label"].transform("size").to_numpy()


def _overlaps(table: pd.DataFrame, codes: np.ndarray, weights: np.ndarray) -> bool:
    """Whether enough speakers carry the weight, and age really is left with nothing to tell."""
    by_speaker = pd.Series(weights).groupby([codes, table["speaker"].to_numpy()]).sum()
    effective = by_speaker.groupby(level=0).sum() ** 2 / (by_speaker**2).groupby(level=0).sum()
    left = [
        from_roc(*weighted_roc(codes == code, table["age"].to_numpy(), weights[None]))["auc"][0]
        for code in range(codes.max() + 1)
    ]
    is_levelled = np.abs(np.subtract(left, 0.5)).max() <= _MOST_LEFT_OF_AGE
    return bool(effective.min() >= _FEWEST_EFFECTIVE and is_levelled)
