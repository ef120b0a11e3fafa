"""The model card: what a detector was trained on, and how well it did."""

from typing import Any, TypedDict

Figures = dict[str, Any]  # metrics by name, with `_low` and `_high` for a 95% interval
_OF_THE_TRAINED_RULES = ("cross_validated", "tested", "operating_point", "interval")


class Counts(TypedDict):
    """Numbers for each class."""

    speakers: dict[str, int]
    recordings: dict[str, int]


class Calibration(Counts, total=False):
    """One run of `calibrate`. Its counts include the speakers of earlier runs."""

    corpus: str
    left_out: dict[str, int]
    aim: dict[str, float]
    aim_was_set: bool  # by the user
    rules: dict[str, Any]  # by task
    limits: dict[str, Any]


class ModelCard(TypedDict, total=False):
    """A dictionary of plain values, as `voicedetect card` prints it. It names no speaker or path.

    Example:
        >>> detector.card["trained_on"]["speakers"]
        {'healthy': 50, 'pathological': 50}
    """

    system: str  # the name of its results folder
    kind: str  # the same for systems that differ only in their seeds
    feature: str
    model: str
    fold: int | str
    study: dict[str, Any]  # the corpus, cohort and folds, as counts
    protocol: dict[str, Any]
    settings: dict[str, Any]  # all that changes the result
    chosen: list[str]  # the keys of those that the user set
    trained_on: Counts
    bandwidth_hz: int
    limits: dict[str, Any]  # see `Limits`
    decisions_changed_by: dict[str, float]  # each degradation that was tried
    withstands: list[str]  # those of them that changed few decisions
    tasks: dict[str, Any]  # the last three for each task, if there are several
    task_weights: dict[str, float]
    tuned: dict[str, Any]
    tuning: list[dict[str, Any]]
    operating_point: dict[str, Any]
    interval: dict[str, Any]
    cautions: list[str]
    environment: dict[str, Any]
    tested: Figures  # of one fold's detector, on that fold
    cross_validated: Figures | None  # of the final detector's recipe
    calibrations: list[Calibration]
    before_calibration: dict[str, Any]


def without_figures(card: Any) -> ModelCard:
    """A calibrated detector's card, with all that no longer holds under `before_calibration`."""
    outdated = {key: card[key] for key in _OF_THE_TRAINED_RULES if card.get(key)}
    kept: Any = {key: value for key, value in card.items() if key not in outdated}
    return kept | {"cross_validated": None} | ({"before_calibration": outdated} if outdated else {})
