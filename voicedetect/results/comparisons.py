"""Paired tests of the target's headline, with the speaker as the unit."""

import math
from collections.abc import Iterable
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.results.folder import StudyResults
from voicedetect.results.system_result import SystemResult

ALPHA = 0.05
COLUMNS = ["system", "against", "speakers", "difference", "low", "high", "p", "p_holm", "verdict"]
AHEAD, BEHIND, UNCLEAR = "ahead", "behind", "no clear difference"


def compare_all(results: StudyResults) -> pd.DataFrame:
    """Two families, each corrected by itself: systems in pairs, and systems against controls."""
    outcomes = {r.name: _outcomes(r, results.target) for r in results.systems + results.controls}
    systems, controls = ([r.name for r in group] for group in (results.systems, results.controls))
    rows = []
    for pairs in (combinations(systems, 2), product(systems, controls)):
        family: list[dict[str, Any]] = [
            {"system": first, "against": second, **test}
            for first, second in pairs
            if (test := paired_test(outcomes[first], outcomes[second]))
        ]
        for row, p_holm in zip(family, holm(row["p"] for row in family), strict=True):
            direction = AHEAD if row["difference"] > 0 else BEHIND
            rows.append(
                {**row, "p_holm": p_holm, "verdict": direction if p_holm < ALPHA else UNCLEAR}
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def paired_test(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, float] | None:
    """McNemar's test with a continuity correction, summed by speaker, on shared recordings.

    Both tables are indexed by recording, with `speaker`, `label` and `merit`. For a rating, whose
    merits are its influences on r, this is a z-test.
    """
    shared = first[first.index.isin(second.index)]
    if shared.empty:
        return None
    label = pd.factorize(shared["label"])[0]
    sizes = np.bincount(label)
    gain = shared["merit"].to_numpy(float) - second["merit"][shared.index].to_numpy(float)
    weight = 1 / (len(sizes) * sizes[label])
    speaker = pd.factorize(shared["speaker"])[0]
    by_speaker = np.bincount(speaker, gain * weight)
    difference, changed = by_speaker.sum(), np.abs(by_speaker[np.abs(by_speaker) > 1e-12])
    z = max(abs(difference) - changed.min(), 0) / np.linalg.norm(changed) if len(changed) else 0
    class_means = np.bincount(label, gain) / sizes
    error = np.linalg.norm(np.bincount(speaker, (gain - class_means[label]) * weight))
    return {
        "speakers": len(by_speaker),
        "difference": difference,
        "low": difference - 1.96 * error,
        "high": difference + 1.96 * error,
        "p": math.erfc(z / math.sqrt(2)),
    }


def holm(p_values: Iterable[float]) -> np.ndarray:
    values = np.array(list(p_values))
    order = np.argsort(values)
    adjusted = np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return adjusted.clip(max=1)


def _outcomes(result: SystemResult, target: Target) -> pd.DataFrame:
    """With the mean merit over runs."""
    runs = [run.predictions for run in result.each_run]
    table = pd.concat(own.assign(merit=target.merits(own)) for own in runs)
    by_row = table.assign(label=target.groups(table["label"])).groupby("row", sort=False)
    return by_row[["speaker", "label"]].first().assign(merit=by_row["merit"].mean())
