"""Several ratings from one detector, such as severity, roughness and breathiness."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from voicedetect.errors import require, some_of
from voicedetect.protocol.targets.base import OperatingPoint, Rule, Target
from voicedetect.protocol.targets.rating import Rating

if TYPE_CHECKING:
    import pandas as pd

_ENDS = {"prediction": "", "low": "_low", "high": "_high", "label": "_label"}
_TAKEN = (
    *("path", "speaker", "label", "fold", "score", "prediction", "low", "high", "status", "code"),
    *("sex", "age", "diagnosis", "date", "duration", "level", "site", "task", "visit", "rate"),
    *("weight", "row", "control", "recordings", "number", "stats", "digest", "model"),
)


class Ratings(Rating):
    """A `Rating` for each name in `column`, with one output of the classifier each.

    In tables, each has `NAME`, `NAME_low`, `NAME_high` and the true `NAME_label`. The usual
    columns hold the first, and metrics are of the first. `split` gives each one's own table.

    Args:
        column: The names of the table's columns.
        scale: [lowest, highest] for all, or a list with such a pair for each.
    """

    def __init__(self, column: Sequence[str], scale: Any = None, is_stated: bool = True) -> None:
        names = [str(name) for name in column]
        is_each = isinstance(scale, list | tuple) and all(isinstance(s, list) for s in scale)
        scales = scale if is_each else [scale] * len(names)
        require(len(scales) == len(names), "target.scale needs one pair, or one for each column.")
        super().__init__(names[0], scales[0], is_stated)
        self.ratings = [Rating(*pair, is_stated) for pair in zip(names, scales, strict=True)]
        self.outputs, self.score_columns = len(names), tuple(names)
        *answers, labels = ([name + end for name in names] for end in _ENDS.values())
        self.detail_columns = (
            "low",
            "high",
            *(c for row in zip(*answers, strict=True) for c in row),
        )
        self.label_columns = ("label", *labels)
        used = [*_TAKEN, *self.detail_columns[2:], *labels]
        clashes = sorted({name for name in used if used.count(name) > 1})
        require(
            not clashes,
            f"With several ratings, {some_of(clashes)} would name two columns of the results. "
            "Rename that rating in your table, and list each once.",
        )

    @property
    def singles(self) -> Sequence[Target]:
        return self.ratings

    def split(self, table: pd.DataFrame) -> Iterator[tuple[Target, pd.DataFrame]]:
        for rating in self.ratings:
            names = {usual: f"{rating.column}{end}" for usual, end in _ENDS.items()}
            names["score"] = names["prediction"]
            yield rating, table.assign(**{k: table[c] for k, c in names.items() if c in table})

    def for_training(self, table: pd.DataFrame) -> Target:
        fitted = [rating.for_training(rows) for rating, rows in self.split(table)]
        if fitted == self.ratings:
            return self
        return Ratings(self.score_columns, [list(one.scale) for one in fitted], is_stated=False)

    def truth(self, table: pd.DataFrame) -> np.ndarray:
        return np.stack([rating.truth(rows) for rating, rows in self.split(table)], axis=1)

    def loss(self, outputs: Any, truth: Any) -> Any:
        return super().loss(outputs, truth).mean(1)

    def example_scores(self, outputs: np.ndarray) -> np.ndarray:
        return np.hstack([r.example_scores(outputs[:, at]) for at, r in enumerate(self.ratings)])

    def ideal_scores(self, table: pd.DataFrame) -> np.ndarray:
        return table[list(self.label_columns[1:])].to_numpy(float)

    def answers(self, scores: np.ndarray, rule: Rule) -> dict[str, np.ndarray]:
        each = [
            rating.answers(scores[:, [at]], rule.get(str(rating.column), {}))
            for at, rating in enumerate(self.ratings)
        ]
        values = [answers[end] for answers in each for end in ("prediction", "low", "high")]
        return each[0] | dict(zip(self.detail_columns[2:], values, strict=True))

    def fit_rule(self, scored: pd.DataFrame, aim: OperatingPoint) -> Rule:
        return {str(one.column): one.fit_rule(rows, aim) for one, rows in self.split(scored)}

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: OperatingPoint) -> Rule:
        return {
            str(one.column): one.adapt_rule(rows, rule.get(str(one.column), {}), aim)
            for one, rows in self.split(scored)
        }

    def answer_text(self, row: Mapping[Any, Any]) -> str:
        return "; ".join(
            rating.answer_text({k: row.get(f"{rating.column}{end}") for k, end in _ENDS.items()})
            for rating in self.ratings
        )
