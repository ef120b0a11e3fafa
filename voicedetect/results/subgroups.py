"""Results by sex, age band, task, site and diagnosis, pooled over folds."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from voicedetect.corpora.cells import word_of
from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.targets.classes import Classes
from voicedetect.protocol.targets.rates import from_roc, weighted_roc
from voicedetect.results.intervals import wilson
from voicedetect.results.system_result import SystemResult

_AGE_BANDS = {
    "under 30": (0, 30),
    "30 to 44": (30, 45),
    "45 to 59": (45, 60),
    "60 and over": (60, np.inf),
    "50 and over": (50, np.inf),  # as few corpora have many healthy speakers in either band above
}
_FEWEST_TO_NAME = 5  # speakers, as a rarer one may identify a patient in a shared report


def subgroups(systems: list[SystemResult], target: Target) -> pd.DataFrame:
    columns = [
        *("system", "by", "group", "recordings", *target.by_recording(systems[0].predictions)),
        *(f"{label}_speakers" for label in target.recalls.values()),
        *(rate + end for rate in target.recalls for end in ("", "_low", "_high")),
        "speakers",
        *["auc"] * bool(target.positive),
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
            if target.positive:
                ill = in_class[target.positive][members]
                curve = weighted_roc(ill, scores[members], np.ones((1, len(ill))))
                row["auc"] = from_roc(*curve)["auc"][0]
            rows.append(row)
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
        if is_common and not _may_be_left_out(diagnosis, target):
            yield "diagnosis", diagnosis, np.bincount(rows, minlength=len(table)) > 0


def _may_be_left_out(diagnosis: str, target: Target) -> bool:
    """Under target.several=keep, a recording also carries diagnoses that are no class."""
    if not (isinstance(target, Classes) and target.several == "keep"):
        return False
    return word_of(diagnosis) not in {word_of(v) for own in target.members.values() for v in own}
