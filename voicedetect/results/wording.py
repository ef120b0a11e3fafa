"""Results in words, for the terminal and the report alike."""

from collections import defaultdict
from typing import Any

import pandas as pd
from tabulate import tabulate

from voicedetect.corpora.raters import describe_agreement
from voicedetect.errors import in_words, some_of
from voicedetect.protocol.weights import NO_AGES
from voicedetect.results.adjusted import METRICS, misjudged
from voicedetect.results.by_class import class_table
from voicedetect.results.comparisons import AHEAD
from voicedetect.results.numbers import (
    UNDEFINED,
    estimate,
    folds_done,
    interval,
    runs_spread,
    title,
    units,
    with_sd,
    with_unit,
)
from voicedetect.results.summary import Summary, contenders
from voicedetect.results.system_result import CONTROL_PREFIX, SystemResult

SYNTHETIC = "These voices are SYNTHETIC: the figures say nothing about real ones."
ADJUSTED = "Adjusted for age and sex, over all folds together, with 95% intervals:"
_USUALLY_REFUSED = 0.05


def describe_study(study: dict[str, Any]) -> str:
    task = f", task {study['task']}" if study["task"] else ""
    task += f", target {study['column']}" if study.get("column") else ""
    return (
        f"{study['corpus']}{task}, cohort {study['cohort']}: {count_speakers(study)}, "
        f"{sum(study['recordings'].values())} recordings; {study['scheme']}."
    )


def count_speakers(study: dict[str, Any]) -> str:
    return (
        _either([f"{n} {_named(label)}" for label, n in study["speakers"].items()], "and")
        + " speakers"
    )


def _named(label: str) -> str:
    return label if label[:1].isalpha() else f'"{label}"'


def describe_left_out(left_out: dict[str, int]) -> list[str]:
    reasons = "; ".join(f"{count} ({reason})" for reason, count in left_out.items())
    return [f"Recordings left out: {reasons}."] if left_out else []


def describe_raters(study: dict[str, Any]) -> list[str]:
    return [describe_agreement(study["rater_agreement"])] if "rater_agreement" in study else []


def as_text(table: pd.DataFrame, style: str = "simple") -> str:
    return tabulate(table, "keys", tablefmt=style, showindex=False, disable_numparse=True)


def summary_text(summary: Summary) -> str:
    """For a terminal."""
    target = summary.target
    legend = f"Mean±SD over folds, {units(target.shown)}. A control sees one fact and no voice."
    left_out = describe_left_out(summary.study["left_out"]) * bool(target.column)
    parts = [
        "\n".join(
            [describe_study(summary.study), *left_out, *describe_raters(summary.study), legend]
        ),
        _ranking_text(summary),
    ]
    if len(adjusted := adjusted_table(summary)):
        parts.append(f"{ADJUSTED}\n\n{as_text(adjusted)}")
    if summary.visits:
        parts += ["With one decision for each visit:", _ranking_text(summary.visits)]
    if target.output_shape:
        parts.append(as_text(class_table((summary.visits or summary), most_systems=1)))
    return "\n\n".join(filter(None, [*parts, "\n".join(cautions(summary))]))


def adjusted_table(summary: Summary) -> pd.DataFrame:
    """Of the systems, and of age alone, which shows how well it has been taken out."""
    if not summary.target.positive or summary.unadjusted:
        return pd.DataFrame()
    names = [*(system.name for system in summary.results.systems), f"{CONTROL_PREFIX}age"]
    return pd.DataFrame(
        {"System": row["name"], **{title(name): estimate(row, name) for name in METRICS}}
        for _, row in summary.ranking[summary.ranking["system"].isin(names)].iterrows()
    )


def _ranking_text(summary: Summary) -> str:
    tests = summary.comparisons[summary.comparisons["against"].str.startswith(CONTROL_PREFIX)]
    beaten = (tests["verdict"] == AHEAD).groupby(tests["system"]).agg(["sum", "size"])
    beats = {system: f"{ahead} of {count}" for system, ahead, count in beaten.itertuples()}
    (lead, *others), has_runs = summary.target.shown, summary.ranking["runs"].max() > 1
    rows = [
        {
            "System": row["name"],
            "Folds": folds_done(row),
            title(lead): with_sd(row, lead),
            "95% interval": interval(row, lead),
            **({"Runs": runs_spread(row, lead)} if has_runs else {}),
            **{title(metric): with_sd(row, metric) for metric in others},
            "Controls beaten": beats.get(row["system"], ""),
        }
        for _, row in summary.ranking.iterrows()
    ]
    return as_text(pd.DataFrame(rows))


def cautions(summary: Summary) -> list[str]:
    """What a reader must know before quoting a figure. No more lines for many systems than few."""
    lines = [SYNTHETIC] if summary.study["synthetic"] else []
    sizes, systems = summary.study["recordings"].values(), summary.results.systems
    target = summary.target
    is_unequal = max(sizes) > 1.5 * min(sizes) > 0
    leaning = [s for s in systems if "weighting" not in s.record["settings"]]
    if target.positive and is_unequal and leaning and "evaluation" not in systems[0].record:
        lines.append(
            "The classes are unequal. Systems lean to the larger one and controls do not, so "
            "compare them on AUC too."
        )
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
            "likely to be high. +tune.KEY=[...] chooses among training speakers instead."
        )
    lines += _of_fits(systems, titles) + _refusals(systems) + _by_age(summary)
    if target.positive and summary.study.get("pooled"):
        lines.append(
            "Each site was scored by another detector, so the pooled AUC also measures how their "
            "scores are shifted. subgroups.csv has each site's own."
        )
    if confounds := _confounds(summary):
        sides = "high and low ratings" if target.numeric else "classes"
        lines.append(
            f"The {sides} seem to be recorded differently: {_either(confounds)} tells them apart, "
            "so a system may be hearing that and not the voice."
        )
    unbeaten = summary.comparisons[summary.comparisons["verdict"] != AHEAD]
    higher = unbeaten["difference"] > 0
    for tests, how in ((unbeaten[~higher], "beat"), (unbeaten[higher], "clearly beat")):
        facts = defaultdict(list)  # by the systems that fall short of them
        for control in summary.results.controls:
            if len(short := tests.loc[tests["against"] == control.name, "system"]):
                score = with_unit(control.mean(target.headline), target.headline)
                subject = f"{_who(short, titles)} {'does' if len(short) == 1 else 'do'}"
                score = "the same answer for all" if score == UNDEFINED else score
                facts[subject].append(
                    f"{control.name.removeprefix(CONTROL_PREFIX)} alone ({score})"
                )
        if facts:
            clauses = [f"{subject} not {how} {_either(alone)}" for subject, alone in facts.items()]
            lines.append("; ".join(clauses) + ".")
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
    if wrong := [name for name, own in groups.items() if own]:
        others = f" So do {len(wrong) - 1} more: see subgroups.csv." * (len(wrong) > 1)
        lines.append(f"{wrong[0]} misjudges most {some_of(groups[wrong[0]], 3)}.{others}")
    return lines


def _confounds(summary: Summary) -> list[str]:
    headline, rows = summary.target.headline, summary.ranking.set_index("system")
    chance = summary.target.chance
    return [
        f"the {fact} alone ({with_unit(rows[headline][name], headline)})"
        for fact in ("channel", "site")
        if (name := CONTROL_PREFIX + fact) in rows.index and rows[f"{headline}_low"][name] > chance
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
    others = sum(map(bool, shares)) - 1
    return [
        f"`predict` would refuse {reasons.sum()} of the {len(worst.predictions)} recordings that "
        f"are scored here for {worst.title} ({listed})"
        + (f", and some for {others} more: see `refused` in summary.csv." if others else ".")
    ]


def uncontrolled(controlled: list[str]) -> list[str]:
    absent = [fact for fact in ("age", "sex", "date") if fact not in controlled]
    reason = "mostly unknown, or the same for all"
    return [f"There is no control for {' or '.join(absent)}: {reason}."] if absent else []


def _either(items: list[str], word: str = "or") -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _who(systems: pd.Series, titles: dict[str, str]) -> str:
    if len(systems) == 1:
        return titles[systems.iloc[0]]
    return f"{len(systems)} of {len(titles)} systems"
