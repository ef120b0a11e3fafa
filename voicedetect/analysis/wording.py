"""Results in words and rounded figures, for the terminal and the report alike."""

import math
from typing import Any

import pandas as pd

from voicedetect.analysis.comparisons import AHEAD
from voicedetect.analysis.results import CONTROL_PREFIX
from voicedetect.analysis.summary import Summary
from voicedetect.errors import some_of

SYNTHETIC = "These voices are SYNTHETIC: the figures say nothing about real ones."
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
    speakers, task = study["speakers"], f", task {study['task']}" if study["task"] else ""
    return (
        f"{study['corpus']}{task}, cohort {study['cohort']}: {speakers['healthy']} healthy and "
        f"{speakers['pathological']} pathological speakers, "
        f"{sum(study['recordings'].values())} recordings; {study['scheme']}."
    )


def describe_left_out(left_out: dict[str, int]) -> list[str]:
    reasons = "; ".join(f"{count} ({reason})" for reason, count in left_out.items())
    return [f"Recordings left out: {reasons}."] if left_out else []


def cautions(summary: Summary) -> list[str]:
    """What a reader must know before quoting a figure from this study."""
    lines = [SYNTHETIC] if summary.study["synthetic"] else []
    fewer, more = sorted(summary.study["recordings"].values())
    if more > 1.5 * fewer > 0 and "evaluation" not in summary.results.systems[0].record:
        lines.append(
            "The classes are unequal. Systems lean to the larger one and controls do not, so "
            "compare them on AUC too."
        )
    ranking = summary.ranking.set_index("system")
    systems = ranking.loc[[system.name for system in summary.results.systems]]
    for missing, rows in systems[systems["missing_folds"] != ""].groupby("missing_folds"):
        lines.append(
            f"Missing fold {missing.replace(' ', ', ')}: {some_of(rows.index.tolist(), 4)}."
        )
    for control in summary.results.controls:
        tests = summary.comparisons[summary.comparisons["against"] == control.name]
        name = control.name.removeprefix(CONTROL_PREFIX)
        alone = f"{name} alone ({figure(control.mean('balanced_accuracy'))}%)"
        unbeaten = tests[tests["verdict"] != AHEAD]
        higher = unbeaten["difference"] > 0
        for rows, how in ((unbeaten[~higher], "beat"), (unbeaten[higher], "clearly beat")):
            if len(rows):
                lines.append(f"{_who(rows['system'], len(systems))} {how} {alone}.")
    controlled = [control.name.removeprefix(CONTROL_PREFIX) for control in summary.results.controls]
    return lines + uncontrolled(controlled)


def uncontrolled(controlled: list[str]) -> list[str]:
    absent = [fact for fact in ("age", "sex", "date") if fact not in controlled]
    reason = "mostly unknown, or the same for all"
    return [f"There is no control for {' or '.join(absent)}: {reason}."] if absent else []


def _who(names: pd.Series, total: int) -> str:
    if len(names) == total > 3:
        return f"All {total} systems fail to"
    return f"{some_of(names.tolist(), 4)} {'does' if len(names) == 1 else 'do'} not"
