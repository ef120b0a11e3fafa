"""Results in words, for the terminal and the report alike."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.corpora.raters import describe_agreement
from voicedetect.errors import in_words, some_of
from voicedetect.protocol.targets.metrics import UNDEFINED
from voicedetect.protocol.weights import NO_AGES
from voicedetect.results.comparisons import AHEAD
from voicedetect.results.folder import CONTROL_PREFIX, SystemResult
from voicedetect.results.subgroups import misjudged
from voicedetect.results.summary import Summary, contenders

SYNTHETIC = "These voices are SYNTHETIC: the figures say nothing about real ones."
_USUALLY_REFUSED = 0.05


def describe_study(study: dict[str, Any]) -> str:
    """Describes a study's corpus, cohort and split in one sentence."""
    task = f", task {study['task']}" if study["task"] else ""
    task += f", target {study['column']}" if study.get("column") else ""
    return (
        f"{study['corpus']}{task}, cohort {study['cohort']}: {count_speakers(study)}, "
        f"{sum(study['recordings'].values())} recordings; {study['scheme']}."
    )


def count_speakers(study: Mapping[str, Any]) -> str:
    """Writes a study's numbers of speakers, such as "8 healthy and 8 pathological speakers"."""
    return (
        _either([f"{n} {_named(label)}" for label, n in study["speakers"].items()], "and")
        + " speakers"
    )


def _named(label: str) -> str:
    return label if label[:1].isalpha() else f'"{label}"'


def describe_left_out(left_out: dict[str, int]) -> list[str]:
    """Returns a sentence on the recordings that were left out, if there are any."""
    reasons = "; ".join(f"{count} ({reason})" for reason, count in left_out.items())
    return [f"Recordings left out: {reasons}."] if left_out else []


def describe_raters(study: dict[str, Any]) -> list[str]:
    """Returns a sentence on how well the raters agree, if that is known."""
    return [describe_agreement(study["rater_agreement"])] if "rater_agreement" in study else []


def cautions(summary: Summary) -> list[str]:
    """Lists what a reader must know before quoting a figure. Many systems share a sentence."""
    lines = [SYNTHETIC] if summary.study["synthetic"] else []
    sizes, systems = summary.study["recordings"].values(), summary.results.systems
    target = summary.target
    is_unequal = max(sizes) > 1.5 * min(sizes) > 0
    leaning = [s for s in systems if "weighting" not in s.record["settings"]]
    if is_unequal and leaning and "evaluation" not in systems[0].record:
        lines.append(target.wording.unequal_caution)
    titles = {system.name: system.title for system in systems}
    ranking = summary.ranking[summary.ranking["system"].isin(titles)]
    if len(partial := ranking[ranking["missing_folds"] != ""]):
        missing = sorted(
            {int(fold) for folds in partial["missing_folds"] for fold in folds.split()}
        )
        lines.append(f"Missing fold {some_of(missing)}: {_who(partial['system'], titles)}.")
    if constant := [system.name for system in systems if _gives_one_answer(system)]:
        lines.append(f"One answer for everyone: {_who(pd.Series(constant), titles)}.")
    if (count := len(contenders(summary.results))) > 1:
        lines.append(
            f"The top row was picked from {count} systems on the test folds, so its figure is "
            "probably too high. Use +tune.KEY=[...] to choose on the training speakers instead."
        )
    lines += _of_fits(systems, titles) + _refusals(systems) + _by_age(summary)
    if summary.study.get("pooled"):
        lines.append(target.wording.pooled_caution)
    if confounds := _confounds(summary):
        lines.append(
            f"The {target.wording.classes} seem to be recorded differently: {_either(confounds)} "
            "tells them apart, so a system may be confounded by that."
        )
    unbeaten = summary.comparisons[summary.comparisons["verdict"] != AHEAD]
    higher = unbeaten["difference"] > 0
    for tests, how in ((unbeaten[~higher], "beat"), (unbeaten[higher], "clearly beat")):
        variables = defaultdict(list)  # by the systems that fall short of them
        for control in summary.results.controls:
            if len(short := tests.loc[tests["against"] == control.name, "system"]):
                score = target.metric(target.headline).text(control.mean(target.headline), "%")
                subject = f"{_who(short, titles)} {'does' if len(short) == 1 else 'do'}"
                score = "the same answer for all" if score == UNDEFINED else score
                variables[subject].append(
                    f"{control.name.removeprefix(CONTROL_PREFIX)} alone ({score})"
                )
        if variables:
            clauses = [
                f"{subject} not {how} {_either(alone)}" for subject, alone in variables.items()
            ]
            lines.append("; ".join(clauses) + ".")
    lines = list(filter(None, lines))
    controlled = [control.name.removeprefix(CONTROL_PREFIX) for control in summary.results.controls]
    if not controlled and "evaluation" in systems[0].record:
        return [*lines, "There are no controls: they need at least 5 speakers of each class."]
    return lines + uncontrolled([*controlled, str(target.column).lower()])


def _gives_one_answer(system: SystemResult) -> bool:
    """Whether most of its fitted models give everyone one answer, which may differ among them."""
    table = system.by_split()
    columns = ["speaker", "label", "prediction"]
    counts = table.groupby(list(table.filter(["fold", "task"])))[columns].nunique()
    telling = counts[counts["label"] > 1]
    if telling.empty:  # such as sites with one class each
        return table["prediction"].nunique() == 1 < table["label"].nunique()
    is_constant = telling["prediction"] == 1
    # A few speakers often get one answer by chance.
    return bool(is_constant.all() or (is_constant & (telling["speaker"] >= 8)).mean() > 0.5)


def _of_fits(systems: list[SystemResult], titles: dict[str, str]) -> list[str]:
    concerned = defaultdict(list)
    for system in systems:
        for run in system.each_run:
            for caution in run.record["cautions"]:
                concerned[caution].append(system.name)
    return [
        f"In {len(names)} fold(s) of {_who(pd.Series(names).drop_duplicates(), titles)}, {caution}."
        for caution, names in concerned.items()
    ]


def _by_age(summary: Summary) -> list[str]:
    systems, lines = summary.results.systems, []
    has_both = summary.results.recordings["label"].nunique() > 1
    if has_both and summary.unadjusted not in ("", NO_AGES):
        lines.append(f"There are no figures adjusted for age and sex: {summary.unadjusted}.")
    groups = {s.title: misjudged(summary.subgroups, s.name, summary.target) for s in systems}
    if wrong := [name for name, misjudged_groups in groups.items() if misjudged_groups]:
        line = f"{wrong[0]} misjudges most {some_of(groups[wrong[0]], 3)}."
        if len(wrong) > 1:
            line += f" In all, {len(wrong)} systems misjudge most of a group; see subgroups.csv."
        lines.append(line)
    return lines


def _confounds(summary: Summary) -> list[str]:
    headline, rows = summary.target.headline, summary.ranking.set_index("system")
    chance, text = summary.target.chance, summary.target.metric(headline).text
    return [
        f"the {variable} alone ({text(rows[headline][name], '%')})"
        for variable in ("channel", "site")
        if (name := CONTROL_PREFIX + variable) in rows.index
        and rows[f"{headline}_low"][name] > chance
    ]


def _refusals(systems: list[SystemResult]) -> list[str]:
    """Cross-validation is expected to meet a few, and they are in summary.csv."""
    checked = [s for s in systems if "status" in s.predictions]
    shares = [(s.predictions["status"] != "ok").mean() for s in checked]
    if not any(shares):
        return []
    worst = checked[shares.index(max(shares))]
    if max(shares) <= _USUALLY_REFUSED and not (
        worst.record.get("mp3_kbps") or "evaluation" in worst.record
    ):
        return []
    reasons = worst.predictions["code"].map(in_words).value_counts().drop("ok", errors="ignore")
    listed = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
    line = (
        f"`predict` would refuse {reasons.sum()} of the {len(worst.predictions)} recordings that "
        f"are scored here for {worst.title} ({listed})."
    )
    if (count := np.count_nonzero(shares)) > 1:
        line += f" In all, {count} systems would refuse some; see `refused` in summary.csv."
    return [line]


def uncontrolled(controlled: list[str]) -> list[str]:
    """Returns a sentence on the usual controls that are absent, if there are any."""
    absent = [variable for variable in ("age", "sex", "date") if variable not in controlled]
    reason = "the values are mostly unknown, or the same for all speakers"
    return [f"There is no control for {' or '.join(absent)}: {reason}."] if absent else []


def _either(items: list[str], word: str = "or") -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _who(systems: pd.Series, titles: dict[str, str]) -> str:
    if len(systems) == 1:
        return titles[systems.iloc[0]]
    return f"{len(systems)} of {len(titles)} systems"
