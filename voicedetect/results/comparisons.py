"""Paired tests of the target's headline, with the speaker as the unit."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import erfc

from voicedetect.protocol.targets.base import Target
from voicedetect.results.folder import StudyResults
from voicedetect.results.system_result import SystemResult

ALPHA = 0.05
COLUMNS = ["system", "against", "speakers", "difference", "low", "high", "p", "p_holm", "verdict"]
AHEAD, BEHIND, UNCLEAR = "ahead", "behind", "no clear difference"


class PairedTest(NamedTuple):
    speakers: int
    difference: float
    low: float
    high: float
    p: float


def compare_all(results: StudyResults) -> pd.DataFrame:
    """Two families, each corrected by itself: systems in pairs, and systems against controls."""
    outcomes = {r.name: _outcomes(r, results.target) for r in results.systems + results.controls}
    systems, controls = ([r.name for r in group] for group in (results.systems, results.controls))
    by_recordings = defaultdict(list)
    for name, table in outcomes.items():
        by_recordings[tuple(table.index)].append(name)
    merits = [
        pd.DataFrame({name: outcomes[name]["merit"] for name in names})
        for names in by_recordings.values()
    ]
    tests = {
        (first, second): test
        for first in systems
        for others in merits
        for second, test in paired_tests(outcomes[first], others).items()
    }
    rows = []
    for pairs in (combinations(systems, 2), product(systems, controls)):
        family = [pair for pair in pairs if pair in tests]
        for pair, p_holm in zip(family, holm(tests[pair].p for pair in family), strict=True):
            direction = AHEAD if tests[pair].difference > 0 else BEHIND
            rows.append((*pair, *tests[pair], p_holm, direction if p_holm < ALPHA else UNCLEAR))
    return pd.DataFrame(rows, columns=COLUMNS)


def paired_tests(first: pd.DataFrame, others: pd.DataFrame) -> dict[str, PairedTest]:
    """McNemar's test with a continuity correction, summed by speaker, on shared recordings.

    Both tables are indexed by recording. The first has `speaker`, `label` and `merit`, and the
    second a column of merits for each other system. For a rating, whose merits are its influences
    on r, this is a z-test.
    """
    places = others.index.get_indexer(first.index)
    if (shared := first[places >= 0]).empty:
        return {}
    label, speaker = (pd.factorize(shared[column])[0] for column in ("label", "speaker"))
    sizes, each = np.bincount(label), np.arange(len(label))
    gains = shared["merit"].to_numpy(float)[:, None] - others.to_numpy(float)[places[places >= 0]]
    summing = csr_array((1 / (len(sizes) * sizes[label]), (speaker, each)))
    by_speaker, class_means = summing @ gains, csr_array((1 / sizes[label], (label, each))) @ gains
    differences, changes = by_speaker.sum(0), np.abs(by_speaker)
    least = changes.min(0, where=changes > 1e-12, initial=np.inf)
    z = (np.abs(differences) - least).clip(0) / np.linalg.norm(changes, axis=0).clip(1e-12)
    reach = 1.96 * np.linalg.norm(summing @ (gains - class_means[label]), axis=0)
    figures = np.stack([differences, differences - reach, differences + reach, erfc(z / 2**0.5)], 1)
    return {
        name: PairedTest(len(by_speaker), *own)
        for name, own in zip(others, figures.tolist(), strict=True)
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
