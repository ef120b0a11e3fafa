"""A study: a corpus, narrowed to a cohort and divided into folds."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import pandas as pd

from voicedetect.corpora.base import Corpus
from voicedetect.corpora.raters import mean_of_raters
from voicedetect.errors import require, require_between, require_count, some_of
from voicedetect.protocol import folds
from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.visits import visit_numbers
from voicedetect.storage.digests import digest_of

BY_SITE = "site"
_FEWEST_FOR_A_TASK, _FEWEST_OF_A_CLASS = 20, 5
# Within each combination of these columns, all classes get the same number of speakers.
STRATA = {"balanced": [], "balanced_sex": ["sex"], "matched": ["sex", "band"], "all": None}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Protocol:
    """The settings that choose a study's speakers and split them."""

    cohort: str = "balanced"
    speakers_per_class: int | None = None
    folds: int | str = 5
    holdout: float | None = None
    split_seed: int = 0

    def __post_init__(self) -> None:
        known = list(STRATA)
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
    """The recordings of a cohort, each with its label and its fold."""

    corpus: Corpus
    target: Target
    table: pd.DataFrame  # the cohort's rows, with a fold column
    cohort: str
    scheme: str  # how speakers are split, in words
    left_out: Counter[str]  # of the corpus's recordings, by reason
    pooled: bool = False  # whether metrics are of all folds together, as some may lack a class
    family: str | None = None  # the same for studies that differ only in their split seed

    @property
    def folds(self) -> list[int]:
        """The folds that are tested."""
        return sorted(set(self.table["fold"].tolist()) - {folds.NEVER_TESTED})

    @cached_property
    def has_visits(self) -> bool:
        """Whether any visit has several recordings."""
        return len(set(visit_numbers(self.table))) < len(self.table)

    @cached_property
    def id(self) -> str:
        """A digest of the recordings, labels and folds. Moving the corpus does not change it."""
        return _digest(self.table, self.target)

    def account(self) -> dict[str, Any]:
        """What results and model cards say about the data: counts, and no names."""
        agreement = self.corpus.rater_agreement
        return {
            "id": self.id,
            "family": self.family or self.id,
            "column": ", ".join(str(t.column or "") for t in self.target.singles) or None,
            "corpus": self.corpus.name,
            "task": _task_name(self.corpus, self.table),
            "synthetic": self.corpus.synthetic,
            "cohort": self.cohort,
            "scheme": self.scheme,
            "folds": self.folds,
            "pooled": self.pooled,
            **counts(self.table, self.target),
            "left_out": dict(self.corpus.left_out + self.left_out),
            **({"rater_agreement": agreement} if agreement else {}),
        }


def _task_name(corpus: Corpus, table: pd.DataFrame) -> str:
    """The corpus's name for its tasks, without those that have no row in the table."""
    tasks = sorted(set(table["task"]))
    return " + ".join(tasks) if len(tasks) < len(corpus.task.split(" + ")) else corpus.task


def _digest(table: pd.DataFrame, target: Target) -> str:
    columns = ["digest", "speaker", "label", "fold", "sex", "age", "diagnosis", "date"]
    is_used = {
        "site": (table["site"] != "").any(),
        "task": table["task"].nunique() > 1,
        "visit": not pd.api.types.is_numeric_dtype(table["visit"]),
    }
    columns += [name for name, used in is_used.items() if used]
    columns += target.label_columns[1:]
    names = [PurePath(path).name for path in table["path"]]
    asked = [target.column, target.classes] if target.column else []
    return digest_of(table.filter(columns).to_dict("list"), names, *asked)


def counts(table: pd.DataFrame, target: Target) -> dict[str, dict[str, int]]:
    """Counts the speakers and the recordings of each class."""
    by_class = {label: table[target.groups(table["label"]) == label] for label in target.classes}
    return {
        "speakers": {label: int(rows["speaker"].nunique()) for label, rows in by_class.items()},
        "recordings": {label: len(rows) for label, rows in by_class.items()},
    }


def labelled(corpus: Corpus, target: Target) -> Corpus:
    """Returns the corpus with the target's values as `label`, less the rows that have none."""
    labels, reasons = target.read_labels(corpus.table)
    corpus = replace(corpus, table=corpus.table.assign(label=labels))
    if target.averages_raters and "rater" in corpus.table:
        table, agreement = mean_of_raters(corpus.table)
        corpus = replace(corpus, table=table, rater_agreement=agreement)
        reasons = table["label"].isna().map({True: f"no {target.column}", False: ""})
    return without(corpus, reasons)


def with_every_label(each: Sequence[Corpus], target: Target) -> Corpus:
    """Joins a corpus that was `labelled` for each of the target's `singles`."""
    corpus = each[0]
    for column, single, other in zip(target.label_columns[1:], target.singles, each, strict=False):
        labels = corpus.table["path"].map(other.table.groupby("path")["label"].first())
        corpus = replace(corpus, table=corpus.table.assign(**{column: labels}))
        corpus = without(corpus, labels.isna().map({True: f"no {single.column}", False: ""}))
    return corpus


def without(corpus: Corpus, reasons: pd.Series) -> Corpus:
    """Leaves out the rows that have a reason, and counts them."""
    left_out = Counter(filter(None, reasons))
    require((reasons == "").any(), f"No recording is left: {dict(left_out)}. Check the target.")
    kept = corpus.table[reasons == ""].reset_index(drop=True)
    return replace(corpus, table=kept, left_out=corpus.left_out + left_out)


def design_study(corpus: Corpus, target: Target, protocol: Protocol) -> Study:
    """Selects the cohort of a `labelled` corpus, and divides it into folds."""
    is_dealt = "fold" not in corpus.table and protocol.holdout is None and protocol.folds != BY_SITE
    target, reasons = target.for_cohort(corpus.table, int(protocol.folds) if is_dealt else 0)
    corpus = without(corpus, reasons)
    corpus = without(corpus, _rare_tasks(corpus.table, target))
    corpus = replace(corpus, task=_task_name(corpus, corpus.table))
    study = _split(corpus, target, protocol)
    tested = study.table[study.table["fold"] != folds.NEVER_TESTED]
    by_fold, needed = tested.groupby("fold")["label"], max(2, len(target.classes))
    return replace(
        study,
        pooled=study.pooled or bool(target.column and by_fold.nunique().min() < needed),
        family=digest_of(_digest(corpus.table, target), asdict(replace(protocol, split_seed=0))),
    )


def _rare_tasks(table: pd.DataFrame, target: Target) -> pd.Series:
    """Beside other tasks, one with few speakers would get a poor model and an arbitrary weight."""
    groups = target.groups(table["label"])
    sizes = table.groupby(["task", groups])["speaker"].nunique().unstack(fill_value=0)
    total = sizes.sum(axis=1)
    is_rare = (total < _FEWEST_FOR_A_TASK) | (sizes.min(axis=1) < _FEWEST_OF_A_CLASS)
    rare = set(sizes.index[is_rare & (total < total.max())])
    if rare:  # named only here, as the reason is stored in what is shared
        log.info("Tasks with too few speakers: %s.", some_of(sorted(rare)))
    reason = "of a task with too few speakers for a model of its own"
    return table["task"].map(lambda task: reason if task in rare else "")


def _split(corpus: Corpus, target: Target, protocol: Protocol) -> Study:
    table, seed, left_out = corpus.table, protocol.split_seed, Counter[str]()
    if given := "fold" in table:
        folds.check_given_folds(table)
    else:
        table, left_out = select_cohort(
            table, target, protocol.cohort, seed, protocol.speakers_per_class
        )
    require_every_class(table, target, "The cohort")
    cohort = "as given" if given else protocol.cohort
    # A matched cohort stays matched within each fold.
    strata = STRATA[protocol.cohort] or ["sex"]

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
            f"{target.wording.smallest_class} only {fewest} speaker(s), "
            f"too few for folds={protocol.folds}.",
        )
        table = table.assign(
            fold=folds.assign_folds(
                table, int(protocol.folds), seed, strata, paired=protocol.cohort == "matched"
            )
        )
        scheme = f"{protocol.folds} folds by speaker (split seed {seed})"
    return Study(corpus, target, table, cohort, scheme, left_out)


def select_cohort(
    table: pd.DataFrame,
    target: Target,
    cohort: str,
    seed: int,
    speakers_per_class: int | None = None,
) -> tuple[pd.DataFrame, Counter[str]]:
    """The cohort's rows, and how many recordings were left out for each reason."""
    require(cohort in list(STRATA), f"cohort must be one of {', '.join(STRATA)}, not {cohort!r}.")
    left_out = Counter[str]()

    def keep(mask: pd.Series, reason: str) -> pd.DataFrame:
        left_out[reason] += int((~mask).sum())
        return table[mask]

    if (strata := STRATA[cohort]) is None:
        require(speakers_per_class is None, "speakers_per_class needs a cohort other than all.")
        return table, left_out
    target.check_paired_cohort(cohort)
    require_every_class(table, target, "The corpus")
    one_class = table.groupby("speaker")["label"].transform("nunique") == 1
    table = keep(one_class, "the speaker is in both classes")
    table = keep(_is_earliest_visit(table), "not the speaker's earliest visit")

    speakers = folds.shuffled_speakers(table, seed, "cohort")
    speakers = speakers[(speakers[strata].notna() & (speakers[strata] != "")).all(axis=1)]
    needs = " and ".join(strata).replace("band", "age")
    require(
        not strata or len(speakers), f"cohort={cohort} needs each speaker's {needs}. None has it."
    )
    table = keep(table["speaker"].isin(speakers.index), f"{needs} not known")

    pairs = [
        pair
        for _, group in (speakers.groupby(strata) if strata else [((), speakers)])
        for pair in zip(
            *(group.index[group["label"] == label] for label in target.classes), strict=False
        )
    ]
    require(pairs, f"cohort={cohort} finds no {' and '.join(target.classes)} speakers to pair.")
    pairs.sort(key=lambda pair: speakers.index.get_loc(pair[0]))
    chosen = [speaker for pair in pairs[:speakers_per_class] for speaker in pair]
    step = "matching" if cohort == "matched" else "balancing"
    table = keep(table["speaker"].isin(chosen), f"not drawn when {step} the classes")
    return table.reset_index(drop=True), +left_out


def require_every_class(table: pd.DataFrame, target: Target, what: str) -> None:
    """Stops if a class has no recording. `what` names the table in the message."""
    for label in target.classes:
        require(
            (target.groups(table["label"]) == label).any(),
            f"{what} has no {label} recordings. Training needs every class: check the labels.",
        )


def _is_earliest_visit(table: pd.DataFrame) -> pd.Series:
    dated = table.assign(date=table["date"].replace("", "9999"))
    is_numbered = pd.api.types.is_numeric_dtype(table["visit"])  # a name tells no order
    visit = dated.groupby(["date", "visit"] if is_numbered else ["date"]).ngroup()
    return visit == visit.groupby(table["speaker"]).transform("min")
