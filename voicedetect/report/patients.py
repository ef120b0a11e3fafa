"""`predict --report`: one self-contained page, with a section for each speaker."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.visits import places_in_time
from voicedetect.report.figures.patient import course_figure, measures_figure
from voicedetect.report.figures.plotting import embedded, png
from voicedetect.report.page import render
from voicedetect.results import wording
from voicedetect.runtime.card import ModelCard
from voicedetect.runtime.detector import Detector, Prediction
from voicedetect.runtime.visits import predictions_table
from voicedetect.storage.files import write_owned

DPI = 100


def write_patients_page(
    file: Path,
    detector: Detector,
    predictions: Sequence[Prediction],
    pictures: Sequence[bytes | None],
    measures: Sequence[dict[str, Any]] | None,
) -> None:
    """Writes the page. Each sequence has an entry per recording; `measures` needs Praat."""
    recordings = predictions_table(predictions).assign(
        model=[prediction.model for prediction in predictions],
        picture=[embedded(picture) if picture else "" for picture in pictures],
        measures=measures or [{}] * len(predictions),
        file=[Path(prediction.path).name for prediction in predictions],
    )
    is_listed = any("speaker" in prediction.about for prediction in predictions)
    speakers = [
        _speaker(name if is_listed else Path(name).name, visits, recordings, detector)
        for name, visits in detector.visits(predictions).groupby("speaker", sort=False)
    ]
    about = {
        "trained_on": _trained_on(detector.card),
        "tested": _tested(detector.card, detector.target),
        "synthetic": detector.card["study"]["synthetic"],
        "thresholds": _thresholds(detector),
        "has_measures": measures is not None,
        "has_reference": any(model.reference for model in detector.models.values()),
        "unchecked": any(prediction.status == "unchecked" for prediction in predictions),
    }
    write_owned(file, render("patients.html", speakers=speakers, target=detector.target, **about))


def _speaker(
    name: str, visits: pd.DataFrame, recordings: pd.DataFrame, detector: Detector
) -> dict[str, Any]:
    places = places_in_time(visits["date"].tolist(), visits["visit"].tolist())
    visits = visits.assign(when=np.array(places, float)).sort_values("when", kind="stable")
    names = [
        ", ".join(filter(None, parts)) or "Undated"
        for parts in zip(visits["visit"], visits["date"], strict=True)
    ]
    visits, target = visits.assign(name=names), detector.target
    scored = visits[visits["score"].notna() & visits["when"].notna()]
    has_course = len(scored) > 1
    rows = pd.concat(
        recordings[recordings["number"] == at].assign(occasion=visit)
        for at, visit in visits["name"].items()
    )
    return {
        "name": name,
        "visits": [
            _visit(row, rows[rows["number"] == at], target) for at, row in visits.iterrows()
        ],
        "courses": [
            {
                "chart": embedded(png(course_figure(course, single), DPI)),
                "changes": _changes(course, single),
            }
            for single, course in (target.split(scored) if has_course else [])
        ],
        "unplaced": visits.loc[visits["when"].isna(), "name"].tolist() if len(visits) > 1 else [],
        "latest": len(visits) - 1 if visits["when"].notna().all() else None,
        "measures": _measure_pictures(rows, detector),
    }


def _visit(visit: pd.Series, recordings: pd.DataFrame, target: Target) -> dict[str, Any]:
    is_scored = not math.isnan(visit["score"])
    first = recordings["measures"].iloc[0]
    return {
        "name": visit["name"],
        "answer": target.answer_text(visit) if is_scored else "no score",
        "scores": [f"{visit[c]:.2f}" if is_scored else "" for c in target.page_columns.values()],
        "used": f"{visit['recordings']} of {len(recordings)}",
        "avqi": f"{first['avqi']:.2f}" if first.get("avqi_status") == "ok" else "",
        "recordings": [
            {
                **row,
                "remarks": [
                    remark
                    for remark in map(row["measures"].get, ("status", "remark"))
                    if remark not in (None, "", "ok", row["status"])
                ],
            }
            for row in recordings.to_dict("records")
        ],
    }


def _changes(visits: pd.DataFrame, target: Target) -> list[str]:
    """The latest rating against the one before it, and against the first."""
    first, previous, latest = (visits.iloc[at] for at in (0, -2, -1))
    earlier = [previous, first] if len(visits) > 2 else [previous]
    return [text for visit in earlier if (text := target.describe_change(visit, latest))]


def _measure_pictures(recordings: pd.DataFrame, detector: Detector) -> list[str]:
    """One for each task. A recording without a score has no task's range to stand beside."""
    measured = recordings[["kind" in values for values in recordings["measures"]]]
    pictures = []
    for (is_scored, task), rows in measured.groupby(
        [measured["score"].notna(), "model"], sort=False
    ):
        named: dict[str, Any] = {}
        for at, row in enumerate(rows.itertuples(), start=1):
            occasion = "" if row.occasion == "Undated" else f"{row.occasion}: "
            named[f"{at}. {occasion}{str(row.file)[-30:]}"] = row.measures
        reference = detector.models[task].reference if is_scored else {}
        heading = (f"Task: {task}" if task else "") if is_scored else "Recordings without a score"
        pictures.append(embedded(png(measures_figure(named, reference, heading), DPI)))
    return pictures


def _thresholds(detector: Detector) -> list[str]:
    """Those that an aim or a calibration has set, each with what it decides."""
    of = " of {}" if len(detector.models) > 1 else ""
    rules = {f"one recording{of.format(task)}": m.rule for task, m in detector.models.items()}
    for tasks, rule in detector.task_fusion.get("rules", {}).items():
        rules[f"several{of.format(tasks)}"] = rule
    return [f"{r['threshold']:.2f} for {what}" for what, r in rules.items() if "threshold" in r]


def _trained_on(card: ModelCard) -> str:
    task = f" (task: {card['study']['task']})" if card["study"]["task"] else ""
    local = [wording.count_speakers(site) for site in card.get("calibrations", [])]
    since = f", and calibrated on {local[-1]} of another site" if local else ""
    speakers = wording.count_speakers(card["trained_on"])
    return f"{card['feature']} + {card['model']}, trained on {speakers}{task}{since}"


def _tested(card: ModelCard, target: Target) -> str:
    if card.get("calibrations"):
        return "This page has no figures for it: after calibration, they must be measured again."
    if not (figures := card.get("cross_validated") or card.get("tested")):
        return "It has not been tested on other speakers."
    if each := figures.get("ratings"):
        return " ".join(_figures(one, target, f" for {name}") for name, one in each.items())
    return _figures(figures, target)


def _figures(figures: dict[str, Any], target: Target, of: str = "") -> str:
    groups = figures.get("mostly_misjudged")
    unit, figures = ("visit", figures["visits"]) if "visits" in figures else ("recording", figures)
    told = map(target.metric, target.page_metrics or [target.headline])
    parts = [f"{m.spoken} {m.text(figures[m.name], '%')}" for m in told if m.name in figures]
    wrong = f" It misjudged most {', '.join(groups)}." if groups else ""
    return f"On other speakers of that corpus, per {unit}{of}: {', '.join(parts)}.{wrong}"
