"""Paired tests of the target's ranking metric, with the speaker as the unit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri

from voicedetect.protocol.targets.base import Target
from voicedetect.results.folder import StudyResults, SystemResult

ALPHA = 0.05
COLUMNS = ["system", "against", "speakers", "difference", "low", "high", "p", "p_holm", "verdict"]
AHEAD, BEHIND, UNCLEAR = "ahead", "behind", "no clear difference"


class PairedTest(NamedTuple):
    """A z-test with a continuity correction. For right and wrong answers, it is McNemar's test."""

    speakers: int
    difference: float
    standard_error: float  # if there were no true difference
    continuity: float

    @property
    def p(self) -> float:
        """The two-sided p value."""
        excess = max(0.0, abs(self.difference) - self.continuity)
        return float(2 * ndtr(-excess / max(self.standard_error, 1e-12)))

    def interval(self, alpha: float) -> tuple[float, float]:
        """The confidence interval, which excludes 0 exactly if `p` is under `alpha`."""
        reach = self.continuity - ndtri(alpha / 2) * self.standard_error
        return self.difference - reach, self.difference + reach


def compare_all(results: StudyResults) -> pd.DataFrame:
    """A row for each pair of systems, and for each system and control.

    Holm's correction is applied to each of these two families. A row's interval is widened by the
    same correction, so it excludes 0 exactly if the verdict is clear.
    """
    everyone = results.systems + results.controls
    terms = {result.name: metric_terms(result, results.target) for result in everyone}
    systems, controls = ([r.name for r in group] for group in (results.systems, results.controls))
    by_recordings = defaultdict(list)
    for name, table in terms.items():
        by_recordings[tuple(table.index)].append(name)
    side_by_side = [
        [pd.DataFrame({name: terms[name][c] for name in names}) for c in ("term", "weight")]
        for names in by_recordings.values()
    ]
    tests = {
        (first, second): test
        for first in systems
        for others in side_by_side
        for second, test in paired_tests(terms[first], *others).items()
    }
    rows = []
    for pairs in (combinations(systems, 2), product(systems, controls)):
        family = [pair for pair in pairs if pair in tests]
        rows += [
            (*pair, *figures)
            for pair, figures in zip(family, _corrected([tests[p] for p in family]), strict=True)
        ]
    return pd.DataFrame(rows, columns=COLUMNS)


def metric_terms(result: SystemResult, target: Target) -> pd.DataFrame:
    """Splits a system's ranking metric, as the summary shows it, into a term per recording.

    The table is indexed by recording, and has `speaker`, `term` and `weight`. The metric is the
    sum of the terms over the sum of the weights. Each fold of each run counts alike.
    """
    table = result.by_split()
    folds, classes = (
        pd.factorize(keys)[0] for keys in (table["fold"], target.groups(table["label"]))
    )
    sizes = np.zeros((folds.max() + 1, classes.max() + 1))
    np.add.at(sizes, (folds, classes), 1)
    weights = 1 / (sizes[folds, classes] * np.count_nonzero(sizes, axis=1)[folds])
    terms = pd.DataFrame({"term": weights * target.merits(table, folds), "weight": weights})
    speakers = table["speaker"].groupby(table["row"], sort=False).first()
    return terms.groupby(table["row"], sort=False).sum().assign(speaker=speakers)


def paired_tests(
    first: pd.DataFrame, terms: pd.DataFrame, weights: pd.DataFrame
) -> dict[str, PairedTest]:
    """Tests one system against several, on the recordings that they share.

    `first` comes from `metric_terms`. `terms` and `weights` have those columns of the other
    systems, under each system's name.
    """
    places = terms.index.get_indexer(first.index)
    if (shared := first[places >= 0]).empty:
        return {}
    theirs, totals = (table.to_numpy(float)[places[places >= 0]] for table in (terms, weights))
    ours = shared["term"].to_numpy() / shared["weight"].sum()
    speaker = pd.factorize(shared["speaker"])[0]
    summing = csr_array((np.ones(len(speaker)), (speaker, np.arange(len(speaker)))))
    gains = summing @ (ours[:, None] - theirs / totals.sum(0))
    gains[np.abs(gains) < 1e-12] = 0  # rounding
    smallest = np.abs(gains).min(0, where=gains != 0, initial=np.inf)
    figures = [gains.sum(0), np.linalg.norm(gains, axis=0), np.nan_to_num(smallest, posinf=0)]
    return {
        name: PairedTest(len(gains), *values)
        for name, values in zip(terms, np.stack(figures, 1).tolist(), strict=True)
    }


def holm(p_values: Iterable[float]) -> np.ndarray:
    """The factor by which Holm's correction multiplies each p value."""
    values = np.array(list(p_values)).clip(1e-300)
    order = np.argsort(values)
    corrected = np.empty(len(values))
    corrected[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return corrected / values


def _corrected(family: Sequence[PairedTest]) -> list[tuple[object, ...]]:
    p_values, rows = [test.p for test in family], list[tuple[object, ...]]()
    for test, p, factor in zip(family, p_values, holm(p_values), strict=True):
        low, high = test.interval(ALPHA / factor)
        verdict = UNCLEAR if p * factor >= ALPHA else AHEAD if test.difference > 0 else BEHIND
        rows.append((test.speakers, test.difference, low, high, p, min(1, p * factor), verdict))
    return rows
