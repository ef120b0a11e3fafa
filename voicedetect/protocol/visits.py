"""Visits: which recordings belong together, their one decision, and their order in time.

A visit's score is the mean of each task's scores, and then a weighted mean of the tasks.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import OperatingPoint, Target

# `weights` by task, and `rules` by the tasks that a visit has. Either may be absent.
TaskFusion = Mapping[str, Any]

_FEWEST_VISITS = 10
_LEAST_WEIGHT = 0.01  # so that any task still decides a visit that has no other
_DAYS = {"day": 1.0, "week": 7.0, "wk": 7.0, "month": 30.4, "year": 365.25, "yr": 365.25}
_UNIT = f"({'|'.join(_DAYS)})s?"
_TREATMENT = r"(?:[ _-]?(?:op|operative|treatment|therapy|surgery))?"
# Names of both kinds give no order: "post-op" may well come before "pre-therapy".
_RIVALS = (("op|surgery", "therapy"), (r"^t[ _-]?\d|^time", r"^v"))
_BEFORE = re.compile(rf"(?:pre|before|baseline){_TREATMENT}")
_AFTER = re.compile(rf"(?:post|after){_TREATMENT}")


def visit_names(table: pd.DataFrame) -> pd.Series:
    """Returns each row's visit as text, which is empty if the corpus names no visits."""
    return table["visit"].map(lambda visit: str(visit or ""))


def visit_numbers(table: pd.DataFrame) -> np.ndarray:
    """Numbers the visits from 0. Recordings of one speaker and occasion share a number."""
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
    visits["task"] = [_name(np.array(tasks)[has].tolist()) for has in present]
    for task, rows in visits[visits["recordings"] > 1].groupby("task"):
        answers = target.answers(joined[rows.index], task_fusion.get("rules", {}).get(task, {}))
        for column in answers.keys() & set(visits):
            visits.loc[rows.index, column] = answers[column]
    return visits


def fit_task_fusion(scored: pd.DataFrame, target: Target, aim: OperatingPoint) -> TaskFusion:
    """Fits the tasks' weights, and the rules for visits, to out-of-fold scores."""
    visits, tasks, scores = _gathered(scored, target)
    weights = dict(zip(tasks, _weights(scores, visits, target).tolist(), strict=True))
    rules = {name: target.fit_rule(rows, aim) for name, rows in _by_tasks(scored, target, weights)}
    return {"weights": weights, "rules": {name: rule for name, rule in rules.items() if rule}}


def adapt_task_fusion(
    scored: pd.DataFrame, target: Target, task_fusion: TaskFusion, aim: OperatingPoint
) -> TaskFusion:
    """Adapts the rules to another site. Its few speakers cannot improve the weights."""
    weights, rules = task_fusion.get("weights", {}), task_fusion.get("rules", {})
    adapted = {
        name: target.adapt_rule(rows, rules.get(name, {}), aim)
        for name, rows in _by_tasks(scored, target, weights)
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
            fused = visits[rows].copy()
            fused[list(target.score_columns)] = _joined(scores[rows][:, chosen], shares[chosen])
            yield _name([tasks[at] for at in chosen]), fused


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
    # A task recorded together with another in too few visits gets the minimum weight.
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


def places_in_time(dates: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Each visit's place from 0, or None for a visit whose place is unknown.

    `dates` are like 2024-12-31, or empty. They decide, and names order the visits of one day.
    Without any dates, the names must give the whole order.
    """
    order: list[int] = []
    for date in sorted(set(dates) - {""}) or [""]:
        visits = [at for at, day in enumerate(dates) if day == date]
        times = [0.0] if len(visits) == 1 else _times([names[at] for at in visits])
        if times and len(set(times)) == len(times):
            order += [at for _, at in sorted(zip(times, visits, strict=True))]
    return [order.index(at) if at in order else None for at in range(len(dates))]


def _times(names: Sequence[str]) -> list[float] | None:
    """Only for names that are all of one kind: a number is not compared with a week."""
    texts = [" ".join(name.casefold().split()) for name in names]
    for kinds in _RIVALS:
        if all(any(re.search(kind, text) for text in texts) for kind in kinds):
            return None
    for read in (_number, _iso_date, _before_or_after, _days_after_baseline):
        times = [read(text) for text in texts]
        if None not in times:
            return times  # type: ignore[return-value]
    return None


def _number(name: str) -> float | None:
    """Such as 2, -7, V2 or "visit 2". Longer numbers and decimals may be dates."""
    found = re.fullmatch(r"(-?\d{1,3})|(?:v|t|visit|session|time ?point)[ _-]?(\d{1,3})", name)
    return float(found[1] or found[2]) if found else None


def _iso_date(name: str) -> float | None:
    return float(name.replace("-", "")) if re.fullmatch(r"\d{4}-\d\d-\d\d", name) else None


def _before_or_after(name: str) -> float | None:
    return 0.0 if _BEFORE.fullmatch(name) else 1.0 if _AFTER.fullmatch(name) else None


def _days_after_baseline(name: str) -> float | None:
    if found := re.fullmatch(rf"(\d+)[ _-]?{_UNIT}", name):
        return float(found[1]) * _DAYS[found[2]]
    if found := re.fullmatch(rf"{_UNIT}[ _]?(\d+)", name):
        return float(found[2]) * _DAYS[found[1]]
    return 0.0 if _BEFORE.fullmatch(name) else None
