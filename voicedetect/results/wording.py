"""Results in words and rounded figures, for the terminal and the report alike."""

import math
from collections import defaultdict
from typing import Any

import pandas as pd
from tabulate import tabulate

from voicedetect.errors import some_of
from voicedetect.results.comparisons import AHEAD
from voicedetect.results.folder import CONTROL_PREFIX, SystemResult
from voicedetect.results.summary import Summary

SYNTHETIC = "These voices are SYNTHETIC: the figures say nothing about real ones."
_USUALLY_REFUSED = 0.05
UNDEFINED = "undefined"
TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "mcc": "MCC",
    "eer": "EER",
    "auc": "AUC",
}


def figure(value: float | None, metric: str = "accuracy") -> str:
    """MCC and AUC as fractions, and the rest in per cent."""
    if value is None or math.isnan(value):
        return UNDEFINED
    return f"{value:.2f}" if metric in ("mcc", "auc") else f"{100 * value:.1f}"


def with_sd(row: Any, metric: str) -> str:
    mean, spread = figure(row[metric], metric), figure(row[f"{metric}_sd"], metric)
    return mean if UNDEFINED in (mean, spread) else f"{mean}±{spread}"


def interval(row: Any, metric: str) -> str:
    low, high = (figure(row[f"{metric}_{end}"], metric) for end in ("low", "high"))
    return UNDEFINED if low == UNDEFINED else f"{low} to {high}"


def folds_done(row: Any) -> str:
    missing = row["missing_folds"].split()
    return f"{row['folds']} of {row['folds'] + len(missing)}" if missing else str(row["folds"])


def describe_study(study: dict[str, Any]) -> str:
    task = f", task {study['task']}" if study["task"] else ""
    return (
        f"{study['corpus']}{task}, cohort {study['cohort']}: {count_speakers(study)}, "
        f"{sum(study['recordings'].values())} recordings; {study['scheme']}."
    )


def count_speakers(study: dict[str, Any]) -> str:
    return " and ".join(f"{n} {label}" for label, n in study["speakers"].items()) + " speakers"


def describe_left_out(left_out: dict[str, int]) -> list[str]:
    reasons = "; ".join(f"{count} ({reason})" for reason, count in left_out.items())
    return [f"Recordings left out: {reasons}."] if left_out else []


def as_text(table: pd.DataFrame, style: str = "simple") -> str:
    return tabulate(table, "keys", tablefmt=style, showindex=False, disable_numparse=True)


def summary_text(summary: Summary) -> str:
    """For a terminal."""
    tests = summary.comparisons[summary.comparisons["against"].str.startswith(CONTROL_PREFIX)]
    beaten = (tests["verdict"] == AHEAD).groupby(tests["system"]).agg(["sum", "size"])
    beats = {system: f"{ahead} of {count}" for system, ahead, count in beaten.itertuples()}
    shown = [metric for metric in summary.target.metrics if metric not in ("accuracy", "precision")]
    rows = [
        {
            "System": row["name"],
            "Folds": folds_done(row),
            "Accuracy": with_sd(row, "accuracy"),
            "95% interval": interval(row, "accuracy"),
            **{TITLES[metric]: with_sd(row, metric) for metric in shown},
            "Controls beaten": beats.get(row["system"], ""),
        }
        for _, row in summary.ranking.iterrows()
    ]
    legend = "Mean±SD over folds, in % except MCC and AUC. A control sees one fact and no voice."
    parts = [f"{describe_study(summary.study)}\n{legend}", as_text(pd.DataFrame(rows))]
    return "\n\n".join(filter(None, [*parts, "\n".join(cautions(summary))]))


def cautions(summary: Summary) -> list[str]:
    """What a reader must know before quoting a figure. No more lines for many systems than few."""
    lines = [SYNTHETIC] if summary.study["synthetic"] else []
    sizes, systems = summary.study["recordings"].values(), summary.results.systems
    if max(sizes) > 1.5 * min(sizes) > 0 and "evaluation" not in systems[0].record:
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
    if constant := [
        s.name
        for s in systems
        if s.predictions["prediction"].nunique() < s.predictions["label"].nunique()
    ]:
        lines.append(f"One answer for everyone: {_who(pd.Series(constant), titles)}.")
    lines += _refusals(systems)
    if confounds := _confounds(summary):
        lines.append(
            f"The classes seem to be recorded differently: {_either(confounds)} tells them apart, "
            "so a system may be hearing that and not the voice."
        )
    unbeaten = summary.comparisons[summary.comparisons["verdict"] != AHEAD]
    higher = unbeaten["difference"] > 0
    for tests, how in ((unbeaten[~higher], "beat"), (unbeaten[higher], "clearly beat")):
        facts = defaultdict(list)  # by the systems that fall short of them
        for control in summary.results.controls:
            if len(short := tests.loc[tests["against"] == control.name, "system"]):
                score = figure(control.mean(summary.target.headline))
                subject = f"{_who(short, titles)} {'does' if len(short) == 1 else 'do'}"
                facts[subject].append(
                    f"{control.name.removeprefix(CONTROL_PREFIX)} alone ({score}%)"
                )
        if facts:
            clauses = [f"{subject} not {how} {_either(alone)}" for subject, alone in facts.items()]
            lines.append("; ".join(clauses) + ".")
    controlled = [control.name.removeprefix(CONTROL_PREFIX) for control in summary.results.controls]
    if not controlled and "evaluation" in systems[0].record:
        return [*lines, "There are no controls: they need at least 5 speakers of each class."]
    return lines + uncontrolled(controlled)


def _confounds(summary: Summary) -> list[str]:
    headline, rows = summary.target.headline, summary.ranking.set_index("system")
    chance = 1 / len(summary.target.classes)
    return [
        f"the {fact} alone ({figure(rows[headline][name])}%)"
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
    reasons = (
        worst.predictions["status"]
        .str.partition(" (")[0]
        .value_counts()
        .drop("ok", errors="ignore")
    )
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


def _either(items: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _who(systems: pd.Series, titles: dict[str, str]) -> str:
    if len(systems) == 1:
        return titles[systems.iloc[0]]
    return f"{len(systems)} of {len(titles)} systems"
