"""What one variable, such as age, scores by itself, with no voice, on the same folds."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from voicedetect.audio import FULL_BAND_HZ
from voicedetect.protocol.folds import assign_folds
from voicedetect.protocol.study import Study, counts
from voicedetect.protocol.targets.base import Target
from voicedetect.results.files import answer_columns

FEWEST_SPEAKERS = 5  # of each class, where the controls need folds of their own
_INNER_FOLDS = 3


def control_predictions(table: pd.DataFrame, target: Target, folds: Sequence[int]) -> pd.DataFrame:
    """A row per control and recording in `folds`, each fitted on the rest of the table."""
    unused = set(target.detail_columns) - set(target.score_columns)
    columns = ["control", *(name for name in answer_columns(target) if name not in unused)]
    parts, variables = [], _known_variables(table, target)
    for fold in folds:
        tested = (table["fold"] == fold).to_numpy()
        inner = assign_folds(table[~tested], _INNER_FOLDS, seed=0).to_numpy()
        for name, variable in variables.items():
            values, scores = _standardised(variable, ~tested), []
            for single, rows in target.split(table[~tested]):
                scores.append(_scores(values[~tested], rows, inner, single, values[tested]))
            parts.append(
                table[tested].assign(control=name, **target.answers(np.hstack(scores), {}))
            )
    return pd.concat(parts)[columns] if parts else pd.DataFrame(columns=columns)


@lru_cache(maxsize=64)
def fold_controls(study: Study, fold: int) -> pd.DataFrame:
    """Returns the controls' predictions for a fold, which all systems of a study share."""
    return control_predictions(study.table, study.target, [fold])


def cross_validated_controls(
    table: pd.DataFrame, target: Target, seed: int, folds: int = FEWEST_SPEAKERS
) -> pd.DataFrame:
    """Cross-validates the controls within a table. Empty if a class has too few speakers."""
    speakers = counts(table, target)["speakers"].values()
    dealt = table.assign(fold=assign_folds(table, folds, seed))
    return control_predictions(dealt, target, range(folds if min(speakers) >= folds else 0)).assign(
        fold=0
    )


def _known_variables(table: pd.DataFrame, target: Target) -> dict[str, np.ndarray]:
    """(recordings, values) for each variable that varies, and is known for most recordings."""
    dates = pd.to_datetime(table["date"], format="%Y-%m-%d", errors="coerce")
    sites = pd.get_dummies(table["site"], dtype=float).mask(table["site"] == "", axis=0)
    variables = {
        "age": table["age"],
        "sex": table["sex"].map({"female": 0.0, "other": 0.5, "male": 1.0}),
        "duration": table["duration"],
        "level": table["level"],
        "date": (dates - pd.Timestamp("2000-01-01")).dt.days,
        "channel": _channel(table),
        "site": sites,
    }
    frames = {name: pd.DataFrame(variable) for name, variable in variables.items()}
    varying = {name: frame.loc[:, frame.nunique() > 1] for name, frame in frames.items()}
    predicted = {str(single.column).lower() for single in target.singles}
    known = {
        name: frame.to_numpy(float)
        for name, frame in varying.items()
        if frame.notna().any(axis=1).mean() > 0.5 and name not in predicted
    }
    pairs = [names for names in target.joint_controls if known.keys() >= set(names)]
    return known | {"+".join(names): np.hstack([known[n] for n in names]) for names in pairs}


def _channel(table: pd.DataFrame) -> pd.DataFrame:
    """Format, rate, real bandwidth and noise floor."""
    measured = [
        [stats.kbps, channel.bandwidth_hz, *channel.noise_db(FULL_BAND_HZ), min(channel.floors_db)]
        for stats in table["stats"]
        for channel in [stats.channel]
    ]
    formats = [
        f"{stats.codec}{PurePath(path).suffix.partition('#')[0].lower()}"
        for stats, path in zip(table["stats"], table["path"], strict=True)
    ]
    columns = [table["rate"].to_numpy(), measured, pd.get_dummies(formats, dtype=float)]
    return pd.DataFrame(np.column_stack(columns))


def _standardised(variable: np.ndarray, training: np.ndarray) -> np.ndarray:
    """z-scores, in which an unknown value is the training mean."""
    known = pd.DataFrame(variable[training])
    spread = known.std(ddof=0).replace(0, 1)
    return np.nan_to_num((variable - known.mean().to_numpy()) / spread.to_numpy())


def _scores(
    values: np.ndarray, table: pd.DataFrame, inner: np.ndarray, target: Target, tested: np.ndarray
) -> np.ndarray:
    """From a line or logistic curve, unless a small tree does clearly better in `inner` folds.

    The tree finds what no curve can, such as controls recorded in a few sessions.
    """
    size = {"max_leaf_nodes": 8, "min_samples_leaf": 0.04, "random_state": 0}
    if is_regression := target.kind == "regression":
        truth = table["label"].to_numpy(float)
        tree, line, sizes = DecisionTreeRegressor(**size), Ridge(), 1
    else:
        truth, tree = target.truth(table), DecisionTreeClassifier(class_weight="balanced", **size)
        line, sizes = LogisticRegression(class_weight="balanced"), np.bincount(truth)[truth]
    lead = np.zeros(len(truth))
    for fold in np.unique(inner):
        held = inner == fold
        if len(set(truth[~held])) > 1:
            said = [m.fit(values[~held], truth[~held]).predict(values[held]) for m in (line, tree)]
            errors = np.square(np.subtract(said, truth[held]), dtype=float)
            lead[held] = np.subtract(*(errors if is_regression else np.sign(errors)))
    lead /= sizes
    model = (tree if lead.sum() > 2 * np.sqrt(np.square(lead).sum()) else line).fit(values, truth)
    if is_regression:
        return model.predict(tested)[:, None]
    classes = pd.DataFrame({"label": np.take(target.classes, model.classes_)})
    return model.predict_proba(tested) @ target.ideal_scores(classes)
