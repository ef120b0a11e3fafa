"""What one fact about a recording scores by itself, with no voice, on the same folds."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from voicedetect.audio import FULL_BAND_HZ
from voicedetect.protocol.folds import assign_folds
from voicedetect.protocol.study import counts
from voicedetect.protocol.targets.base import Target

COLUMNS = ["control", "path", "speaker", "label", "fold", "score", "prediction"]
FEWEST_SPEAKERS = 5  # of each class, where the controls need folds of their own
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
    table: pd.DataFrame, target: Target, seed: int, folds: int = FEWEST_SPEAKERS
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
    """(recordings, values) for each fact that varies, and is known for most recordings."""
    dates = pd.to_datetime(table["date"], format="%Y-%m-%d", errors="coerce")
    sites = pd.get_dummies(table["site"], dtype=float).mask(table["site"] == "", axis=0)
    facts = {
        "age": table["age"],
        "sex": table["sex"].map({"female": 0.0, "other": 0.5, "male": 1.0}),
        "duration": table["duration"],
        "level": table["level"],
        "date": (dates - pd.Timestamp("2000-01-01")).dt.days,
        "channel": _channel(table),
        "site": sites,
    }
    frames = {name: pd.DataFrame(fact) for name, fact in facts.items()}
    varying = {name: frame.loc[:, frame.nunique() > 1] for name, frame in frames.items()}
    return {
        name: frame.to_numpy(float)
        for name, frame in varying.items()
        if frame.notna().any(axis=1).mean() > 0.5
    }


def _channel(table: pd.DataFrame) -> pd.DataFrame:
    """Format, rate, real bandwidth and noise floor."""
    measured = [
        [facts.kbps, heard.bandwidth_hz, *heard.noise_db(FULL_BAND_HZ), min(heard.floors_db)]
        for facts in table["facts"]
        for heard in [facts.channel]
    ]
    formats = [
        f"{facts.codec}{PurePath(path).suffix.partition('#')[0].lower()}"
        for facts, path in zip(table["facts"], table["path"], strict=True)
    ]
    columns = [table["rate"].to_numpy(), measured, pd.get_dummies(formats, dtype=float)]
    return pd.DataFrame(np.column_stack(columns))


def _standardised(fact: np.ndarray, training: np.ndarray) -> np.ndarray:
    """z-scores, in which an unknown value is the training mean."""
    known = pd.DataFrame(fact[training])
    spread = known.std(ddof=0).replace(0, 1)
    return np.nan_to_num((fact - known.mean().to_numpy()) / spread.to_numpy())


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
