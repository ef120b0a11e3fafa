"""A corpus, narrowed to a cohort and dealt into folds."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import pandas as pd

from voicedetect.corpora.base import Corpus
from voicedetect.errors import require, require_between, require_count
from voicedetect.protocol import cohorts, folds
from voicedetect.protocol.targets.base import Target
from voicedetect.storage.digests import fingerprint

BY_SITE = "site"


@dataclass(frozen=True)
class Protocol:
    cohort: str = "balanced"
    speakers_per_class: int | None = None
    folds: int | str = 5
    holdout: float | None = None
    split_seed: int = 0

    def __post_init__(self) -> None:
        known = list(cohorts.STRATA)
        require(self.cohort in known, f"cohort must be one of {', '.join(known)}.")
        if self.folds != BY_SITE:
            require_count("folds, unless it is site,", self.folds, 2)
        require_count("split_seed", self.split_seed, 0)
        if self.speakers_per_class is not None:
            require_count("speakers_per_class", self.speakers_per_class, 2)
        if self.holdout is not None:
            require_between("holdout", self.holdout, 0.01, 0.99)


@dataclass(frozen=True, eq=False)
class Study:
    corpus: Corpus
    target: Target
    table: pd.DataFrame  # the cohort's rows, with a fold column
    cohort: str
    scheme: str  # how speakers are split, in words
    left_out: Counter[str]  # of the corpus's recordings, by reason
    pooled: bool = False  # whether metrics are of all folds together, as some may lack a class

    @property
    def folds(self) -> list[int]:
        return sorted(set(self.table["fold"].tolist()) - {folds.NEVER_TESTED})

    @cached_property
    def id(self) -> str:
        """Changes with any recording, label or fold, but not when the corpus is moved."""
        columns = ["digest", "speaker", "label", "fold", "sex", "age", "diagnosis", "date"]
        columns += ["site"] * bool((self.table["site"] != "").any())
        names = [PurePath(path).name for path in self.table["path"]]
        return fingerprint(self.table[columns].to_dict("list"), names)

    def account(self) -> dict[str, Any]:
        """What results and model cards say about the data: counts, and no names."""
        return {
            "id": self.id,
            "corpus": self.corpus.name,
            "task": self.corpus.task,
            "synthetic": self.corpus.synthetic,
            "cohort": self.cohort,
            "scheme": self.scheme,
            "folds": self.folds,
            "pooled": self.pooled,
            **counts(self.table, self.target),
            "left_out": dict(self.corpus.left_out + self.left_out),
        }


def counts(table: pd.DataFrame, target: Target) -> dict[str, dict[str, int]]:
    by_class = {label: table[table["label"] == label] for label in target.classes}
    return {
        "speakers": {label: int(rows["speaker"].nunique()) for label, rows in by_class.items()},
        "recordings": {label: len(rows) for label, rows in by_class.items()},
    }


def design_study(corpus: Corpus, target: Target, protocol: Protocol) -> Study:
    table, seed, left_out = corpus.table, protocol.split_seed, Counter[str]()
    if given := "fold" in table:
        folds.check_given_folds(table)
    else:
        table, left_out = cohorts.select_cohort(
            table, target, protocol.cohort, seed, protocol.speakers_per_class
        )
    cohorts.require_every_class(table, target, "The cohort")
    cohort = "as given" if given else protocol.cohort
    # A matched cohort stays matched within each fold.
    strata = cohorts.STRATA[protocol.cohort] or ["sex"]

    if protocol.holdout is not None:
        require(
            not (given and folds.NEVER_TESTED in set(table["fold"])),
            "The manifest has a split of its own, which holdout would replace. Drop holdout, or "
            "set data.columns.split=false.",
        )
        tested = folds.draw_share(table, protocol.holdout, seed, "holdout", strata)
        table = table.assign(fold=tested.map({True: 0, False: folds.NEVER_TESTED}))
        scheme = f"{protocol.holdout:.0%} of speakers held out (split seed {seed})"
    elif protocol.folds == BY_SITE:
        table = table.assign(fold=folds.by_site(table))
        scheme = f"each of {table['fold'].nunique()} sites tested in turn, and their results pooled"
        return Study(corpus, target, table, cohort, scheme, left_out, pooled=True)
    elif given and folds.NEVER_TESTED in set(table["fold"]):
        scheme = "the manifest's split by speaker"
    elif given:
        scheme = f"the manifest's {table['fold'].nunique()} folds by speaker"
    else:
        fewest = min(counts(table, target)["speakers"].values())
        require(
            fewest >= int(protocol.folds),
            f"One class has only {fewest} speaker(s), too few for folds={protocol.folds}.",
        )
        table = table.assign(
            fold=folds.assign_folds(
                table, int(protocol.folds), seed, strata, paired=protocol.cohort == "matched"
            )
        )
        scheme = f"{protocol.folds} folds by speaker (split seed {seed})"
    return Study(corpus, target, table, cohort, scheme, left_out)
