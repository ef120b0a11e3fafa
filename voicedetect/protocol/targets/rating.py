"""One or several numbers, such as a clinician's ratings of severity and roughness."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from voicedetect.errors import UserError, require, require_between, some_of
from voicedetect.protocol.targets.base import OperatingPoint, Rule, Target, Wording
from voicedetect.protocol.targets.metrics import Metric, agreement, pearson_pseudo_values
from voicedetect.protocol.targets.rating_intervals import adapt_interval, fit_interval, interval

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

_FAR = 2.5  # standard deviations
_NOTICEABLE = 0.1  # of the scale
_ENDS = {"prediction": "", "low": "_low", "high": "_high", "label": "_label"}
_TAKEN = (
    *("path", "speaker", "label", "fold", "score", "prediction", "low", "high", "status", "code"),
    *("sex", "age", "diagnosis", "date", "duration", "level", "site", "task", "visit", "rate"),
    *("weight", "row", "control", "recordings", "number", "stats", "digest", "model"),
)


class Rating(Target):
    """A number, such as a rating of severity. A classifier gives -2 to 2 across the `scale`.

    Args:
        column: The column that holds the numbers; by default `label`.
        scale: [lowest, highest]. Without it, predictions stay within the range of the training
            ratings, and intervals may have no upper end.
        is_stated: False if `scale` is only the range of the training ratings.

    Example:
        >>> Rating("severity", [0, 100]).decide(np.array([1.0]), vote=False, rule={}).prediction
        75.0
    """

    kind = "regression"
    averages_raters = True
    classes = ("rated",)
    detail_columns: tuple[str, ...] = ("low", "high")
    always_needs_rule = True
    headline = "pearson"
    metrics = ("pearson", "spearman", "concordance", "mae", "coverage", "bias")
    shown = ("pearson", "mae", "coverage", "spearman", "concordance")
    formats = (
        Metric("pearson", "Pearson r", "correlation", 3, (-1, 1)),
        Metric("spearman", "Spearman", "rank correlation", 3, (-1, 1)),
        Metric("concordance", "Concordance", "concordance", 3, (-1, 1)),
        Metric("mae", "MAE", "mean absolute error", 2, (0, math.inf)),
        Metric("bias", "Bias", "bias", 2, (-math.inf, math.inf)),
        Metric("coverage", "Coverage", "intervals' coverage"),
    )
    charts = ("agreement",)
    cohort_columns = {"Rating, median (range)": "label"}
    page_metrics = ("pearson", "mae", "coverage")
    wording = Wording(
        methods="Each prediction's 90% interval came from the errors of a three-fold "
        "cross-validation among the training speakers.",
        classes="high and low ratings",
        smallest_class="There are",
        resampled="the speakers",
        paired_test="a jackknife z-test by speaker",
        control_model="a ridge regression",
        ranking_note="MAE is the mean absolute error, bias is the mean of prediction minus rating, "
        "and coverage is the share of ratings within their 90% intervals.",
        subgroup_note="Pooled over folds. If the bias rises with age, the system is confounded by "
        "age.",
    )

    def __init__(
        self,
        column: str | None = None,
        scale: Sequence[float] | None = None,
        is_stated: bool = True,
    ) -> None:
        self.column = "label" if column is None else str(column)
        self.is_stated = is_stated
        if scale is not None:
            is_pair = isinstance(scale, list | tuple) and len(scale) == 2
            require(is_pair, "target.scale must be [lowest,highest].")
            for end in scale:
                require_between("Each end of target.scale", end, -1e12, 1e12)
            require(scale[0] < scale[1], "target.scale must be [lowest,highest].")
        self.scale = (float(scale[0]), float(scale[1])) if scale else (-math.inf, math.inf)
        self._middle, self._unit = sum(self.scale) / 2, (self.scale[1] - self.scale[0]) / 4

    def read_labels(self, table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        from voicedetect.protocol.targets.cells import read_ratings

        return read_ratings(table, str(self.column), self.scale, self.is_stated)

    def for_training(self, table: pd.DataFrame) -> Target:
        labels = table["label"]
        require(
            labels.nunique() > 1,
            f"All training speakers have the same {self.column}, so there is nothing to learn.",
        )
        is_given = math.isfinite(self._unit)
        return (
            self if is_given else Rating(self.column, [labels.min(), labels.max()], is_stated=False)
        )

    def check_paired_cohort(self, cohort: str) -> None:
        raise UserError(f"cohort={cohort} pairs classes. For a rating, use cohort=all.")

    @property
    def number_columns(self) -> tuple[str, ...]:
        return *super().number_columns, *self.label_columns, "prediction"

    def groups(self, labels: pd.Series) -> pd.Series:
        return labels.map(lambda _: self.classes[0])

    def encode(self, labels: Iterable[Any]) -> np.ndarray:
        return (np.fromiter(labels, float) - self._middle) / self._unit

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return (outputs - truth).square()

    def example_scores(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs.astype(float) * self._unit + self._middle)[:, None]

    def ideal_scores(self, table: pd.DataFrame) -> np.ndarray:
        return table[["label"]].to_numpy(float)

    def answers(self, scores: np.ndarray, rule: Rule) -> dict[str, np.ndarray]:
        value = (scores[:, 0] + rule.get("offset", 0)).clip(*self.scale)
        unknown = np.full(len(value), np.nan)
        low, high = interval(value, rule, self.ends) if rule else (unknown, unknown)
        return {"score": value, "prediction": value, "low": low, "high": high}

    def differ(self, first: pd.Series, second: pd.Series) -> pd.Series:
        return (first - second).abs() > _NOTICEABLE * (self.scale[1] - self.scale[0])

    def fit_rule(self, scored: pd.DataFrame, aim: OperatingPoint) -> Rule:
        return fit_interval(scored)

    def adapt_rule(self, scored: pd.DataFrame, rule: Rule, aim: OperatingPoint) -> Rule:
        # Estimates lean towards the middle, which mild voices alone would show as an offset.
        require(
            np.ptp(scored["label"]) >= (self.scale[1] - self.scale[0]) / 3,
            f"Calibrating {self.column} takes local ratings that span a third of its scale.",
        )
        return adapt_interval(scored, rule)

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and highest possible rating. Training ratings alone do not show them."""
        if self.is_stated:
            return self.scale
        return 0.0 if self.scale[0] >= 0 else -math.inf, math.inf

    @property
    def chance(self) -> float:
        return 0.0

    def measure_resamples(
        self, predictions: pd.DataFrame, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        shares = weights / weights.sum(1, keepdims=True)
        truth, said = (predictions[column].to_numpy(float) for column in ("label", "prediction"))
        means = {name: shares @ values for name, values in self.by_recording(predictions).items()}
        return agreement(truth, said, shares) | means

    def merits(self, predictions: pd.DataFrame, folds: np.ndarray) -> np.ndarray:
        pairs, merits = predictions[["label", "prediction"]].to_numpy(float), np.zeros(len(folds))
        for fold in range(folds.max() + 1):
            merits[folds == fold] = pearson_pseudo_values(pairs[folds == fold])
        return merits

    def by_recording(self, predictions: pd.DataFrame) -> dict[str, np.ndarray]:
        columns = predictions.reindex(columns=["label", "prediction", "low", "high"])
        truth, said, low, high = columns.to_numpy(float).T
        covered = np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high))
        return {"mae": np.abs(said - truth), "bias": said - truth, "coverage": covered}

    def extremes(self, predictions: pd.DataFrame) -> list[pd.DataFrame]:
        """One whose rating and prediction are both far out, and an average one, missed by far."""
        truth, errors = predictions["label"], self.by_recording(predictions)["bias"]
        far = [v.mean() + _FAR * v.std(ddof=0) for v in (truth, predictions["prediction"])]
        missed = truth.mean() + _FAR * np.sqrt(np.mean(errors**2))
        columns = ["label", "prediction", *self.detail_columns]
        return [
            type(predictions)([row], columns=columns).filter(predictions.columns)
            for row in ([*far, *self.scale], [truth.mean(), missed, missed, missed])
        ]

    def number(self, value: float) -> str:
        """Writes a rating to about a hundredth of the scale."""
        return f"{value:.{max(0, 2 - round(math.log10(self.scale[1] - self.scale[0])))}f}"

    def answer_text(self, row: Mapping[Any, Any]) -> str:
        value, low, high = (self.number(row[key]) for key in ("prediction", "low", "high"))
        reach = f"{low} to {high}"
        if math.isinf(row["high"]):
            reach = "unbounded" if math.isinf(row["low"]) else f"{low} or more"
        elif math.isinf(row["low"]):
            reach = f"{high} or less"
        return f"{self.column} {value} (90% interval {reach})"

    def score_name(self, column: int) -> str:
        return str(self.singles[column].column)

    def score_note(self, thresholds: Sequence[str]) -> str:
        ranges = ", and ".join(
            f"from {one.scale[0]:.3g} to {one.scale[1]:.3g} for {one.column}"
            for one in self.singles
        )
        note = (
            "For about 9 in 10 such patients, the interval contains the rating that the raters "
            f"would give. Estimates tend towards the middle of the scale. They lie {ranges}"
        )
        if not self.is_stated:
            note += ", which is the range of the training ratings. A voice may lie beyond it"
        return f"{note}."

    def describe_change(self, earlier: pd.Series, later: pd.Series) -> str:
        """Takes the two errors as independent, which errs towards seeing no change."""
        before, after = (float(self.number(visit["prediction"])) for visit in (earlier, later))
        opening = f"From {earlier['name']} to {later['name']}, {self.column}"
        if before == after:
            return f"{opening} did not change."
        lower, higher = (earlier, later) if after > before else (later, earlier)
        error = math.hypot(
            lower["high"] - lower["prediction"], higher["prediction"] - higher["low"]
        )
        if math.isinf(error):
            verdict = (
                "This detector cannot tell if that is real, as it was trained without target.scale."
            )
        else:
            verdict = (
                f"That is {'more than' if abs(after - before) > error else 'within'} the "
                f"{self.number(error)} that the errors of two estimates can explain."
            )
        direction = "rose" if after > before else "fell"
        return f"{opening} {direction} by {self.number(abs(after - before))}. {verdict}"


class Ratings(Rating):
    """A `Rating` for each name in `column`, with one output of the classifier each.

    In tables, each has `NAME`, `NAME_low`, `NAME_high` and the true `NAME_label`. The usual
    columns hold the first, and metrics are of the first. `split` gives a table for each.

    Args:
        column: The names of the table's columns.
        scale: [lowest, highest] for all, or a list with such a pair for each.
        is_stated: False if `scale` is only the range of the training ratings.

    Example:
        >>> Ratings(["severity", "strain"], [0, 100]).label_columns
        ('label', 'severity_label', 'strain_label')
    """

    def __init__(self, column: Sequence[str], scale: Any = None, is_stated: bool = True) -> None:
        names = [str(name) for name in column]
        is_each = isinstance(scale, list | tuple) and all(np.ndim(pair) for pair in scale)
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
