"""Tables with a row for each rater of a recording: the raters' mean, and their agreement."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable

import pandas as pd

from voicedetect.corpora.base import ASKED
from voicedetect.corpora.cells import recording_keys, word_of
from voicedetect.corpora.headers import Headers, setting
from voicedetect.corpora.names import name_key
from voicedetect.corpora.sheets import Sheet
from voicedetect.errors import UserError, require

_REPETITION = re.compile(r"trial|repe[at]|round|attempt|durchgang|wiederholung|ronda|essai")


def settle_rater_column(sheet: Sheet, headers: Headers) -> None:
    """Keeps the rater column if a target's recordings have several rows, and stops at a doubt."""
    recordings = recording_keys(sheet)
    if ASKED not in sheet.columns or len(set(recordings)) == len(recordings):
        sheet.set_aside("rater")
    elif "rater" in sheet.columns:
        pairs = zip(recordings, sheet.columns["rater"], strict=True)
        require(
            _share_in_conflict(sheet, pairs) < 0.5
            or any(_REPETITION.search(name_key(name)) for name in sheet.unused),
            f"{sheet.source} has several values of {sheet.headers[ASKED]!r} from one rater for one "
            "recording. Keep the rows of one scale, or number repeated ratings in a trial column.",
        )
    elif "rater" not in headers.chosen and _share_in_conflict(sheet, recordings) > 0.25:
        varying = (
            name
            for name, column in sheet.unused.items()
            if len(set(zip(recordings, column, strict=True))) == len(recordings)
        )
        raise UserError(
            f"{sheet.source} has several values of {sheet.headers[ASKED]!r} for one recording. If "
            "they are from several raters, name the column that says who rated, as in "
            f"{setting('rater', next(varying, 'HEADER'))}. Otherwise keep one row per recording."
        )


def _share_in_conflict(sheet: Sheet, keys: Iterable[Hashable]) -> float:
    values = defaultdict(set)
    for key, cell in zip(keys, sheet.columns[ASKED], strict=True):
        if cell:
            values[key].add(word_of(cell))
    return sum(len(found) > 1 for found in values.values()) / max(1, len(values))


def mean_of_raters(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, float]]:
    """Returns a row per recording, whose `label` is its raters' mean, and their `agreement`.

    A `label` is NaN where a rater gave none. A rater's repeated ratings count as their mean.
    """
    recording = table.groupby(["path", "speaker"], sort=False).ngroup()
    for column in ("date", "visit", "task"):
        differs = table[column].replace("", None).groupby(recording).transform("nunique") > 1
        if differs.any():
            raise UserError(
                f"The raters' rows for {table['path'][differs].iloc[0]} differ in their {column}. "
                f"Give the recording's {column} on each, or set data.columns.{column}=false."
            )
    ratings = table["label"].groupby([recording, table["rater"].fillna("")]).mean().dropna()
    # A value may stand on any one of a recording's rows.
    texts = [name for name in table if table[name].dtype.kind == "O"]
    merged = table.replace(dict.fromkeys(texts, ""), None).groupby(recording).first()
    merged = merged.fillna(dict.fromkeys(texts, "")).astype(table.dtypes)
    merged["label"] = ratings.groupby(level=0).mean()
    return merged.drop(columns="rater").reset_index(drop=True), agreement(ratings)


def agreement(ratings: pd.Series) -> dict[str, float]:
    """Computes the intraclass correlations of ratings that are indexed by recording and rater.

    `icc_single` is the reliability of one rater, and `icc_mean` that of the raters' mean.
    `icc_case` is the case of Shrout and Fleiss (1979): 2, for absolute agreement, if every rater
    rated every recording, and else 1. Only recordings with several raters count. The result is
    empty if it is undefined.
    """
    ratings = ratings[ratings.groupby(level=0).transform("size") > 1]
    by_recording, by_rater = ratings.groupby(level=0), ratings.groupby(level=1)
    sizes, n, raters = by_recording.size(), by_recording.ngroups, by_rater.ngroups
    if n < 2 or by_recording.mean().nunique() < 2:
        return {}
    means = by_recording.transform("mean")
    between = ((means - ratings.mean()) ** 2).sum() / (n - 1)
    within = ratings - means
    k = (len(ratings) - (sizes**2).sum() / len(ratings)) / (n - 1)  # raters per recording
    error, bias = (within**2).sum() / (len(ratings) - n), 0.0
    if is_complete := len(ratings) == n * raters:
        offsets = by_rater.transform("mean") - ratings.mean()
        error = ((within - offsets) ** 2).sum() / ((n - 1) * (k - 1))
        bias = ((offsets**2).sum() / (k - 1) - error) / n
    return {
        "raters": raters,
        "recordings": n,
        "icc_case": 2 if is_complete else 1,
        "icc_single": round(float((between - error) / (between + (k - 1) * error + k * bias)), 4),
        "icc_mean": round(float((between - error) / (between + bias)), 4),
    }


def describe_agreement(figures: dict[str, float]) -> str:
    """Says in a sentence what `agreement` returned."""
    case = figures["icc_case"]
    return (
        f"Each rating is the mean of its raters. Agreement of {figures['raters']} raters on "
        f"{figures['recordings']} recordings: ICC({case},1) = {figures['icc_single']:.2f} for one "
        f"rater, and ICC({case},k) = {figures['icc_mean']:.2f} for their mean."
    )
