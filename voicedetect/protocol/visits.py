"""One decision per visit: the mean of each task's scores, then a weighted mean of the tasks."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import OperatingPoint, Target

# `weights` by task, and `rules` by the tasks that a visit has. Either may be absent.
TaskFusion = Mapping[str, Any]

_FEWEST_VISITS = 10
_LEAST_WEIGHT = 0.01  # so that any task still decides a visit that has no other


def visit_names(table: pd.DataFrame) -> pd.Series:
    """As text, which is empty where the corpus does not number or name its visits."""
    return table["visit"].map(lambda visit: str(visit or ""))


def visit_numbers(table: pd.DataFrame) -> np.ndarray:
    """Equal for the recordings of one speaker and occasion, and counted from 0 as they come."""
    keys = table.filter(["control", "speaker", "date"]).assign(visit=visit_names(table))
    if "label" in table:
        # Where nothing names the occasion, another label shows that it was another.
        is_named = keys[["date", "visit"]].ne("").any(axis=1)
        is_rating = pd.api.types.is_numeric_dtype(table["label"])
        keys["label"] = table["label"].astype(str).mask(is_named & is_rating, "")
    return keys.groupby(list(keys), sort=False).ngroup().to_numpy()


def decide_visits(table: pd.DataFrame, target: Target, task_fusion: TaskFusion) -> pd.DataFrame:
    """A row per visit, with the columns of the recordings' table but `path`."""
    visits, tasks, scores = _gathered(table, target)
    present = ~np.isnan(scores[..., 0])
    joined = _joined(scores, np.array([task_fusion.get("weights", {}).get(t, 1.0) for t in tasks]))
    visits["task"] = [_name(np.array(tasks)[own].tolist()) for own in present]
    for task, rows in visits[visits["recordings"] > 1].groupby("task"):
        answers = target.answers(joined[rows.index], task_fusion.get("rules", {}).get(task, {}))
        for column in answers.keys() & set(visits):
            visits.loc[rows.index, column] = answers[column]
    return visits


def fit_task_fusion(scored: pd.DataFrame, target: Target, aim: OperatingPoint) -> TaskFusion:
    """From out-of-fold scores."""
    visits, tasks, scores = _gathered(scored, target)
    weights = dict(zip(tasks, _weights(scores, visits, target).tolist(), strict=True))
    rules = {name: target.fit_rule(own, aim) for name, own in _by_tasks(scored, target, weights)}
    return {"weights": weights, "rules": {name: rule for name, rule in rules.items() if rule}}


def adapt_task_fusion(
    scored: pd.DataFrame, target: Target, task_fusion: TaskFusion, aim: OperatingPoint
) -> TaskFusion:
    """For another site. The weights stay, as a few speakers cannot show better ones."""
    weights, rules = task_fusion.get("weights", {}), task_fusion.get("rules", {})
    adapted = {
        name: target.adapt_rule(own, rules.get(name, {}), aim)
        for name, own in _by_tasks(scored, target, weights)
    }
    return {"weights": weights, "rules": adapted}


def _by_tasks(
    scored: pd.DataFrame, target: Target, weights: Mapping[str, float]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each set of tasks that a visit may have, the visits as scored with just those."""
    visits, tasks, scores = _gathered(scored, target)
    present, shares = ~np.isnan(scores[..., 0]), np.array([weights.get(t, 1.0) for t in tasks])
    for count in range(1, len(tasks) + 1):
        for chosen in map(list, combinations(range(len(tasks)), count)):
            rows = present[:, chosen].all(1)
            sizes = target.groups(visits["label"][rows]).value_counts()
            if (
                len(sizes) < target.groups(visits["label"]).nunique()
                or sizes.min() < _FEWEST_VISITS
            ):
                rows = present[:, chosen].any(1)
            own = visits[rows].copy()
            own[list(target.score_columns)] = _joined(scores[rows][:, chosen], shares[chosen])
            yield _name([tasks[at] for at in chosen]), own


def _gathered(table: pd.DataFrame, target: Target) -> tuple[pd.DataFrame, list[str], np.ndarray]:
    """The visits, the tasks, and (visits, tasks, scores), with NaN where a task is missing."""
    numbers, (tasks, names) = visit_numbers(table), pd.factorize(table["task"], sort=True)
    grouped = table.drop(columns="path").groupby(numbers)
    visits = grouped.first().assign(recordings=grouped.size())
    ratings = table.filter(target.label_columns).select_dtypes("number")
    sums = {"duration": "sum", "level": "mean"} | dict.fromkeys(ratings, "mean")
    for column in sums.keys() & set(table):
        visits[column] = grouped[column].agg(sums[column])
    if "status" in table:
        visits.loc[(table["status"] == "ok").groupby(numbers).any(), ["status", "code"]] = "ok"
    means = table[list(target.score_columns)].groupby([numbers, tasks]).mean()
    scores = np.full((len(visits), len(names), means.shape[1]), np.nan)
    scores[means.index.get_level_values(0), means.index.get_level_values(1)] = means
    return visits, list(names), scores


def _joined(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = ~np.isnan(scores) * weights[:, None]
    return np.nansum(scores * shares, axis=1) / shares.sum(1)


def _weights(scores: np.ndarray, visits: pd.DataFrame, target: Target) -> np.ndarray:
    """Those with the least squared error, on the visits that have several tasks."""
    from scipy.optimize import minimize

    present = ~np.isnan(scores[..., 0])
    several, weights = present.sum(1) > 1, np.full(scores.shape[1], 0.5)
    # A task that is seldom heard beside another cannot be weighed, and then has next to no say.
    is_known = present[several].sum(0) >= _FEWEST_VISITS
    if is_known.sum() > 1:
        ideal = target.ideal_scores(visits[several])
        counts = target.weights(visits["label"][several])

        def loss(trial: np.ndarray) -> float:
            errors = np.square(_joined(scores[several], trial) - ideal).sum(1)
            return np.log(counts @ errors + 1e-12)

        bounds = [(_LEAST_WEIGHT, 1 if known else _LEAST_WEIGHT) for known in is_known]
        weights = minimize(loss, weights, bounds=bounds).x
        weights = np.where(is_known, weights / weights.max(), _LEAST_WEIGHT)
    return (weights / weights.sum()).round(4)


def _name(tasks: list[str]) -> str:
    return " + ".join(tasks)
