"""Results by sex, age, task, site and diagnosis, and results adjusted for age and sex."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.targets.metrics import ENDS
from voicedetect.protocol.weights import adjustment
from voicedetect.results.folder import SystemResult
from voicedetect.results.intervals import bootstrap, wilson

_AGE_BANDS = {
    "under 30": (0, 30),
    "30 to 44": (30, 45),
    "45 to 59": (45, 60),
    "60 and over": (60, np.inf),
    "50 and over": (50, np.inf),  # as few corpora have many healthy speakers in either band above
}
_FEWEST_TO_NAME = 5  # speakers, as a rarer one may identify a patient in a shared report
_FEWEST_IN_A_GROUP = 10


def subgroups(systems: list[SystemResult], target: Target) -> pd.DataFrame:
    """Measures each system in each subgroup, pooled over folds: the rows of subgroups.csv."""
    first = systems[0].predictions
    columns = [
        *("system", "by", "group", "recordings", *target.by_recording(first)),
        *(f"{label}_speakers" for label in target.recalls.values()),
        *(rate + end for rate in target.recalls for end in ENDS),
        "speakers",
        *target.subgroup_figures(first["label"].to_numpy(), first["score"].to_numpy()),
    ]
    rows = []
    for system in systems:
        table = system.predictions
        speakers, recordings = (pd.factorize(table[column])[0] for column in ("speaker", "row"))
        labels, scores = table["label"].to_numpy(), table["score"].to_numpy()
        in_class = {label: labels == label for label in target.recalls.values()}
        right, means = labels == table["prediction"].to_numpy(), target.by_recording(table)
        for by, group, members in _groups(table, target):
            if not members.any():
                continue
            row: dict[str, object] = {"system": system.name, "by": by, "group": group}
            row |= {name: values[members].mean() for name, values in means.items()}
            row["recordings"] = len(np.unique(recordings[members]))
            row["speakers"] = len(np.unique(speakers[members]))
            for rate, label in target.recalls.items():
                of_class = members & in_class[label]
                count = len(np.unique(speakers[of_class]))
                share = right[of_class].mean() if count else np.nan
                row |= {f"{label}_speakers": count, rate: share}
                row[f"{rate}_low"], row[f"{rate}_high"] = wilson(share, count)
            rows.append(row | target.subgroup_figures(labels[members], scores[members]))
    return pd.DataFrame(rows, columns=columns)


def _groups(table: pd.DataFrame, target: Target) -> Iterator[tuple[str, str, np.ndarray]]:
    for sex in sorted(set(table["sex"]) - {""}):
        yield "sex", sex, (table["sex"] == sex).to_numpy()
    for band, (low, high) in _AGE_BANDS.items():
        yield "age", band, table["age"].between(low, high, inclusive="left").to_numpy()
    for column in ("task", "site"):
        names = sorted(set(table.get(column, pd.Series()).dropna()) - {""})
        for name in names if len(names) > 1 else []:
            members = (table[column] == name).to_numpy()
            if table["speaker"][members].nunique() >= _FEWEST_TO_NAME:
                yield column, name, members
    # A recording with several diagnoses, separated by commas, counts under each.
    rows_of, spellings = defaultdict(list), dict[str, str]()
    for row, cell in enumerate(table["diagnosis"].tolist()):
        for name in filter(None, map(str.strip, cell.split(","))):
            rows_of[spellings.setdefault(name.casefold().rstrip("."), name)].append(row)
    for diagnosis, rows in sorted(rows_of.items(), key=lambda item: (-len(item[1]), item[0])):
        is_common = table["speaker"].iloc[rows].nunique() >= _FEWEST_TO_NAME
        if is_common and target.may_name(diagnosis):
            yield "diagnosis", diagnosis, np.bincount(rows, minlength=len(table)) > 0


def weights_by_row(recordings: pd.DataFrame, by_site: bool = False) -> tuple[pd.Series | None, str]:
    """Returns overlap weights by `row`, or None and the reason. `by_site` adjusts for site too."""
    found = adjustment(recordings, ("sex", "site") if by_site else ("sex",))
    weights = None if found.weights is None else pd.Series(found.weights, recordings["row"])
    return weights, found.obstacle


def adjusted_figures(
    predictions: pd.DataFrame, weights: pd.Series | None, target: Target
) -> dict[str, float]:
    """Returns the `adjusted_metrics` with intervals, pooled over folds. NaN without weights."""
    figures = dict.fromkeys(
        (name + end for name in target.adjusted_metrics for end in ENDS), math.nan
    )
    if weights is None:
        return figures
    table = predictions.assign(weight=predictions["row"].map(weights)).dropna(subset="weight")
    if table["label"].nunique() < 2:
        return figures
    points = target.measure_resamples(table, table["weight"].to_numpy()[None])
    intervals = bootstrap(table, target)
    for name in target.adjusted_metrics:
        metric = name.removeprefix("adjusted_")
        values = float(points[metric][0]), *intervals[metric]
        figures |= {name + end: value for end, value in zip(ENDS, values, strict=True)}
    return figures


def misjudged(subgroups: pd.DataFrame, system: str, target: Target) -> list[str]:
    """Names the subgroups that are mostly wrong: "healthy speakers at A (18% of 28 right)"."""
    rows = subgroups[subgroups["system"] == system].to_dict("records")
    words = {
        "age": "{} speakers aged {}",
        "sex": "{} speakers who are {}",
        "site": "{} speakers at {}",
    }
    return [
        f"{words[row['by']].format(label, row['group'])} ({row[rate]:.0%} of {count} right)"
        for rate, label in target.checked_recalls.items()
        for row in rows
        if row["by"] in words
        and (count := row[f"{label}_speakers"]) >= _FEWEST_IN_A_GROUP
        and np.less(row[rate], 0.5)
    ]
