"""What one fact about a recording scores by itself, with no voice, on the same folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from voicedetect.protocol.folds import assign_folds
from voicedetect.protocol.study import counts
from voicedetect.protocol.targets.base import Target

COLUMNS = ["control", "path", "speaker", "label", "fold", "score", "prediction"]
_INNER_FOLDS = 3


def control_predictions(table: pd.DataFrame, target: Target, folds: Sequence[int]) -> pd.DataFrame:
    """A row per control and recording in `folds`, each fitted on the rest of the table."""
    ill = target.encode(table["label"]) > 0
    parts, facts = [], _known_facts(table)
    for fold in folds:
        tested = (table["fold"] == fold).to_numpy()
        inner = assign_folds(table[~tested], _INNER_FOLDS, seed=0).to_numpy()
        for name, fact in facts.items():
            values = _standardised(fact, ~tested)
            model = _better_model(values[~tested], ill[~tested], inner)
            scores = model.predict_proba(values[tested])[:, 1]
            predictions = np.take(target.classes, scores > 0.5)
            parts.append(table[tested].assign(control=name, score=scores, prediction=predictions))
    return pd.concat(parts)[COLUMNS] if parts else pd.DataFrame(columns=COLUMNS)


def cross_validated_controls(
    table: pd.DataFrame, target: Target, seed: int, folds: int = 5
) -> pd.DataFrame:
    """For a table that has no training side. Empty if a class has too few speakers."""
    speakers = counts(table, target)["speakers"].values()
    dealt = table.assign(fold=assign_folds(table, folds, seed))
    return control_predictions(dealt, target, range(folds if min(speakers) >= folds else 0)).assign(
        fold=0
    )


def fold_metrics(
    predictions: pd.DataFrame, controls: pd.DataFrame, target: Target
) -> dict[str, Any]:
    """A system's metrics, with each control's beside them."""
    by_control = {
        name: target.measure(rows) for name, rows in controls.groupby("control", sort=False)
    }
    return {**target.measure(predictions), "controls": by_control}


def _known_facts(table: pd.DataFrame) -> dict[str, np.ndarray]:
    dates = pd.to_datetime(table["date"], format="%Y-%m-%d", errors="coerce")
    facts = {
        "age": table["age"],
        "sex": table["sex"].map({"female": 0.0, "other": 0.5, "male": 1.0}),
        "duration": table["duration"],
        "level": table["level"],
        "date": (dates - pd.Timestamp("2000-01-01")).dt.days,
    }
    return {
        name: fact.to_numpy(float)
        for name, fact in facts.items()
        if fact.notna().mean() > 0.5 and fact.nunique() > 1
    }


def _standardised(fact: np.ndarray, training: np.ndarray) -> np.ndarray:
    """A column of z-scores, in which an unknown value is the training mean."""
    known = fact[training & ~np.isnan(fact)]
    mean, spread = (known.mean(), known.std()) if len(known) else (0.0, 0.0)
    return np.nan_to_num((fact - mean) / (spread or 1))[:, None]


def _better_model(values: np.ndarray, ill: np.ndarray, inner: np.ndarray) -> Any:
    """A logistic curve, unless a small tree does clearly better among the training speakers.

    The tree finds what no curve can, such as controls recorded in a few sessions.
    """
    line = LogisticRegression(class_weight="balanced")
    tree = DecisionTreeClassifier(
        max_leaf_nodes=8, min_samples_leaf=0.04, class_weight="balanced", random_state=0
    )
    lead = np.zeros(len(ill))
    for fold in np.unique(inner):
        held = inner == fold
        if len(set(ill[~held])) == 2:
            right = [
                model.fit(values[~held], ill[~held]).predict(values[held]) == ill[held]
                for model in (tree, line)
            ]
            lead[held] = right[0].astype(float) - right[1]
    lead /= np.where(ill, ill.sum(), (~ill).sum())
    return (tree if lead.sum() > 2 * np.sqrt(np.square(lead).sum()) else line).fit(values, ill)
