"""`predict --report`: one self-contained page, with a section for each speaker."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.targets.rating import Rating
from voicedetect.protocol.visit_order import places_in_time
from voicedetect.report.figures.patient import course_figure, measures_figure
from voicedetect.report.figures.plotting import embedded, png
from voicedetect.report.templates import render
from voicedetect.results import numbers, wording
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
    """The sequences have an entry per recording. There are no `measures` without Praat."""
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
        ", ".join(filter(None, own)) or "Undated"
        for own in zip(visits["visit"], visits["date"], strict=True)
    ]
    visits, target = visits.assign(name=names), detector.target
    scored = visits[visits["score"].notna() & visits["when"].notna()]
    has_course = len(scored) > 1
    own = pd.concat(
        recordings[recordings["number"] == at].assign(occasion=visit)
        for at, visit in visits["name"].items()
    )
    return {
        "name": name,
        "visits": [_visit(row, own[own["number"] == at], target) for at, row in visits.iterrows()],
        "courses": [
            {
                "chart": embedded(png(course_figure(rows, single), DPI)),
                "changes": _changes(rows, single) if isinstance(single, Rating) else [],
            }
            for single, rows in (target.split(scored) if has_course else [])
        ],
        "unplaced": visits.loc[visits["when"].isna(), "name"].tolist() * (len(visits) > 1),
        "latest": len(visits) - 1 if visits["when"].notna().all() else None,
        "measures": _measure_pictures(own, detector),
    }


def _visit(visit: pd.Series, recordings: pd.DataFrame, target: Target) -> dict[str, Any]:
    is_scored = not math.isnan(visit["score"])
    first = recordings["measures"].iloc[0]
    return {
        "name": visit["name"],
        "answer": target.answer_text(visit) if is_scored else "no score",
        "shares": {
            label: f"{visit[column]:.2f}"
            for label, column in zip(target.classes, target.score_columns, strict=False)
            if is_scored and target.output_shape
        },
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


def _changes(visits: pd.DataFrame, target: Rating) -> list[str]:
    """The latest rating against the one before it, and against the first."""
    first, previous, latest = (visits.iloc[at] for at in (0, -2, -1))
    earlier = [previous, first] if len(visits) > 2 else [previous]
    return [_change(visit, latest, target) for visit in earlier]


def _change(earlier: pd.Series, later: pd.Series, target: Rating) -> str:
    """The two errors are taken as independent, which errs towards seeing no change."""
    before, after = (float(target.number(own["prediction"])) for own in (earlier, later))
    opening = f"From {earlier['name']} to {later['name']}, {target.column}"
    if before == after:
        return f"{opening} did not change."
    lower, higher = (earlier, later) if after > before else (later, earlier)
    error = math.hypot(lower["high"] - lower["prediction"], higher["prediction"] - higher["low"])
    if math.isinf(error):
        verdict = (
            "This detector cannot tell if that is real, as it was trained without target.scale."
        )
    else:
        verdict = (
            f"That is {'more than' if abs(after - before) > error else 'within'} the "
            f"{target.number(error)} that the errors of two estimates can explain."
        )
    direction = "rose" if after > before else "fell"
    return f"{opening} {direction} by {target.number(abs(after - before))}. {verdict}"


def _measure_pictures(recordings: pd.DataFrame, detector: Detector) -> list[str]:
    """One for each task. A recording without a score has no task's range to stand beside."""
    measured = recordings[["kind" in own for own in recordings["measures"]]]
    pictures = []
    for (is_scored, task), rows in measured.groupby(
        [measured["score"].notna(), "model"], sort=False
    ):
        named = {
            f"{at}. "
            + f"{row.occasion}: " * (row.occasion != "Undated")
            + row.file[-30:]: row.measures
            for at, row in enumerate(rows.itertuples(), start=1)
        }
        reference = detector.models[task].reference if is_scored else {}
        heading = (f"Task: {task}" if task else "") if is_scored else "Recordings without a score"
        pictures.append(embedded(png(measures_figure(named, reference, heading), DPI)))
    return pictures


def _thresholds(detector: Detector) -> list[str]:
    """Those that an aim or a calibration has set, each with what it decides."""
    rules = {
        f"one recording{f' of {task}' * (len(detector.models) > 1)}": model.rule
        for task, model in detector.models.items()
    }
    for tasks, rule in detector.task_fusion.get("rules", {}).items():
        rules[f"several{f' of {tasks}' * (len(detector.models) > 1)}"] = rule
    return [f"{r['threshold']:.2f} for {what}" for what, r in rules.items() if "threshold" in r]


def _trained_on(card: ModelCard) -> str:
    task = f" (task: {card['study']['task']})" if card["study"]["task"] else ""
    local = [wording.count_speakers(own) for own in card.get("calibrations", [])]
    since = f", and calibrated on {local[-1]} of another site" if local else ""
    speakers = wording.count_speakers(card["trained_on"])
    return f"{card['feature']} + {card['model']}, trained on {speakers}{task}{since}"


def _tested(card: ModelCard, target: Target) -> str:
    if card.get("calibrations"):
        return "This page has no figures for it: after calibration, they must be measured again."
    if not (figures := card.get("cross_validated") or card.get("tested")):
        return "It has not been tested on other speakers."
    unit, figures = ("visit", figures["visits"]) if "visits" in figures else ("recording", figures)
    told = target.recalls if target.positive else (target.headline, "mae", "coverage")
    parts = [
        f"{numbers.spoken(m)} {numbers.with_unit(figures[m], m)}" for m in told if m in figures
    ]
    groups = (card.get("cross_validated") or card["tested"]).get("mostly_misjudged")
    wrong = f" It misjudged most {', '.join(groups)}." if groups else ""
    return f"On other speakers of that corpus, per {unit}: {', '.join(parts)}.{wrong}"
