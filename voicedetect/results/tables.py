"""The tables of the report and the terminal, with every cell as a reader sees it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.targets.metrics import UNDEFINED, Metric, ratio, weighted_roc
from voicedetect.results.folder import CONTROL_PREFIX
from voicedetect.results.summary import Summary

_AIMS = (0.8, 0.9, 0.95)
_percent = Metric("share", "Share", "share").text


@dataclass(frozen=True)
class Layout:
    """What the user may choose about a report."""

    title: str = "Voice pathology detection: results"
    metrics: tuple[str, ...] = ()  # of the ranking; by default all
    prevalence: float = 0.1  # for predictive values


def report_tables(summary: Summary, layout: Layout) -> dict[str, pd.DataFrame]:
    """Makes the report's tables, by name. Those per visit start with `visit_`."""
    target, titles = summary.target, dict(summary.ranking[["system", "name"]].to_numpy())
    tables = {
        "cohort": cohort_table(summary.results.recordings, target),
        "ranking": _ranking(summary, layout),
        "comparisons": _comparisons(summary.comparisons, titles, target),
        "subgroups": _subgroups(summary.subgroups, titles, target),
    }
    if "classes" in target.tables:
        tables["classes"] = class_table(summary)
    if "operating_points" in target.tables:
        tables["operating_points"] = _operating_points(summary, layout.prevalence)
    if len(adjusted := adjusted_table(summary)):
        tables["adjusted"] = adjusted
    if summary.visits:
        by_visit = report_tables(summary.visits, layout).items()
        tables |= {f"visit_{name}": table for name, table in by_visit if name != "cohort"}
    return tables


def _ranking(summary: Summary, layout: Layout) -> pd.DataFrame:
    target, has_runs = summary.target, summary.ranking["runs"].max() > 1
    usual = [metric for metric in target.metrics if not metric.startswith("recall_")]
    metrics = [metric for metric in layout.metrics if metric in summary.ranking] or usual
    return pd.DataFrame(
        {
            "System": row["name"],
            "Folds": folds_done(row),
            **({"Runs": runs_spread(row, target)} if has_runs else {}),
            **{m.title: _signed(m.estimate(row)) for m in map(target.metric, metrics)},
        }
        for _, row in summary.ranking.iterrows()
    )


def _signed(numbers: str) -> str:
    """With a typographic minus, which no spreadsheet takes for the start of a formula."""
    return numbers.replace("-", "\N{MINUS SIGN}")


def _operating_points(summary: Summary, prevalence: float) -> pd.DataFrame:
    rows = [
        [
            system.title,
            point.point,
            f"{point.threshold:.3f}" if math.isfinite(point.threshold) else "",
            *map(_percent, (point.sensitivity, point.specificity, point.ppv, point.npv)),
        ]
        for system in summary.results.systems
        if system.predictions["label"].nunique() > 1
        for point in operating_points(system.predictions, summary.target, prevalence).itertuples()
    ]
    predictive = [f"{name} at {100 * prevalence:g}% prevalence" for name in ("PPV", "NPV")]
    columns = ["System", "Point", "Lowest score flagged", "Sensitivity", "Specificity"]
    return pd.DataFrame(rows, columns=[*columns, *predictive])


def _comparisons(comparisons: pd.DataFrame, titles: dict[str, str], target: Target) -> pd.DataFrame:
    rows = [
        [
            titles[row["system"]],
            titles[row["against"]],
            row["speakers"],
            _signed(
                "{} ({} to {})".format(
                    *(
                        target.metric(target.headline).text(row[c])
                        for c in ("difference", "low", "high")
                    )
                )
            ),
            "under 0.001" if row["p_holm"] < 0.001 else f"{row['p_holm']:.3f}",
            row["verdict"],
        ]
        for row in comparisons.to_dict("records")
    ]
    columns = ["System", "Against", "Speakers", "Difference", "Corrected p", "Verdict"]
    return pd.DataFrame(rows, columns=columns)


def _subgroups(subgroups: pd.DataFrame, titles: dict[str, str], target: Target) -> pd.DataFrame:
    # The recalls, with their intervals, stand in for the accuracy.
    rows, told = [], {*target.recalls, "accuracy"}
    others = [name for name in target.metrics if name in subgroups and name not in told]
    for row in subgroups.to_dict("records"):
        cells = {"System": titles[row["system"]], "By": row["by"], "Group": row["group"]}
        for rate, label in target.recalls.items():
            cells[f"{label[0].upper()}{label[1:]} speakers"] = row[f"{label}_speakers"]
            cells[target.metric(rate).title] = target.metric(rate).estimate(row)
        if not target.recalls:
            cells["Speakers"] = row["speakers"]
        cells |= {m.title: _signed(m.text(row[m.name])) for m in map(target.metric, others)}
        rows.append(cells)
    return pd.DataFrame(rows, columns=None if rows else ["System", "By", "Group"])


def adjusted_table(summary: Summary) -> pd.DataFrame:
    """Lists the adjusted metrics of each system, and of the age control as a check."""
    if not (metrics := summary.target.adjusted_metrics) or summary.unadjusted:
        return pd.DataFrame()
    names = [*(system.name for system in summary.results.systems), f"{CONTROL_PREFIX}age"]
    return pd.DataFrame(
        {
            "System": row["name"],
            **{m.title: m.estimate(row) for m in map(summary.target.metric, metrics)},
        }
        for _, row in summary.ranking[summary.ranking["system"].isin(names)].iterrows()
    )


def confusion(predictions: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Counts the answers, with a row for each true class and a column for each predicted one."""
    counted = Counter(
        zip(predictions["label"].tolist(), predictions["prediction"].tolist(), strict=True)
    )
    rows = [[counted[truth, said] for said in target.classes] for truth in target.classes]
    return pd.DataFrame(rows, target.classes, target.classes)


def class_table(summary: Summary, most_systems: int | None = None) -> pd.DataFrame:
    """Lists each class's recall, precision and F1, for the best `most_systems` systems."""
    rows = []
    for system in summary.results.systems[:most_systems]:
        table, ranked = system.predictions, summary.row(system.name)
        counts = confusion(table, summary.target)
        for metric, name in summary.target.recalls.items():
            right, size, called = counts[name][name], counts.loc[name].sum(), counts[name].sum()
            mistakes = counts.loc[name].drop(name)
            rows.append(
                {
                    "System": system.title,
                    "Class": name,
                    "Speakers": table.loc[table["label"] == name, "speaker"].nunique(),
                    "Recall": summary.target.metric(metric).estimate(ranked),
                    "Precision": _percent(right / called if called else None),
                    "F1": _percent(2 * right / (size + called) if size + called else None),
                    "Most often taken for": mistakes.idxmax() if mistakes.any() else "",
                }
            )
    return pd.DataFrame(rows)


def cohort_table(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Describes the speakers and recordings of each class."""
    rows = []
    for label in target.classes or sorted(set(table["label"])):
        members = table[target.groups(table["label"]) == label]
        speakers = members.groupby("speaker").agg({"sex": "max", "age": "min"})
        sexes = speakers["sex"].value_counts()
        rows.append(
            {
                "Class": label,
                "Recordings": len(members),
                "Speakers": len(speakers),
                "Female": sexes.get("female", 0),
                "Male": sexes.get("male", 0),
                "Other or unknown": sexes.get("other", 0) + sexes.get("", 0),
                "Age, median (range)": _spread(speakers["age"], ".0f"),
                "Seconds, median (range)": _spread(members["duration"], ".1f"),
                **{head: _spread(members[c], ".3g") for head, c in target.cohort_columns.items()},
            }
        )
    return pd.DataFrame(rows)


def _spread(values: pd.Series, style: str) -> str:
    if values.isna().all():
        return "unknown"
    return f"{values.median():{style}} ({values.min():{style}} to {values.max():{style}})"


def operating_points(predictions: pd.DataFrame, target: Target, prevalence: float) -> pd.DataFrame:
    """Lists the detector's operating point, then others on the test speakers' ROC curve."""
    ill, flagged = (target.encode(predictions[c]) > 0 for c in ("label", "prediction"))
    scores = predictions["score"].to_numpy()
    (false_alarms,), (found,) = weighted_roc(ill, scores, np.ones((1, len(ill))))
    lowest_flagged = np.append(np.inf, np.unique(scores)[::-1])
    places = {f"Sensitivity of {aim:.0%}": np.argmax(found >= aim - 1e-9) for aim in _AIMS}
    for aim in _AIMS:
        places[f"Specificity of {aim:.0%}"] = np.sum(false_alarms <= 1 - aim + 1e-9) - 1
    rows = [("As decided", np.nan, flagged[ill].mean(), 1 - flagged[~ill].mean())]
    rows += [
        (name, lowest_flagged[at], found[at], 1 - false_alarms[at]) for name, at in places.items()
    ]
    table = pd.DataFrame(rows, columns=["point", "threshold", "sensitivity", "specificity"])
    true_positive, true_negative = (
        prevalence * table["sensitivity"],
        (1 - prevalence) * table["specificity"],
    )
    return table.assign(
        ppv=ratio(true_positive, true_positive + 1 - prevalence - true_negative),
        npv=ratio(true_negative, true_negative + prevalence - true_positive),
    )


def units(target: Target, names: Sequence[str]) -> str:
    """Says which of these metrics are in per cent, such as "in % except AUC"."""
    shares = [m.title for m in map(target.metric, names) if m.factor > 1]
    others = [m.title for m in map(target.metric, names) if m.factor == 1]
    if len(shares) < len(others):
        return f"with {' and '.join(shares).lower() or 'nothing'} in %"
    return f"in % except {' and '.join(others)}" if others else "in %"


def folds_done(row: Any) -> str:
    """Writes the number of finished folds in a row of the ranking, such as "5" or "3 of 5"."""
    missing = row["missing_folds"].split()
    return f"{row['folds']} of {row['folds'] + len(missing)}" if missing else str(row["folds"])


def runs_spread(row: Any, target: Target) -> str:
    """Writes the number of runs, and the SD of their headline metric."""
    spread = target.metric(target.headline).text(row[f"{target.headline}_run_sd"])
    return str(row["runs"]) if spread == UNDEFINED else f"{row['runs']}, SD {spread}"
