"""Reads a column of ratings as numbers."""

import numpy as np
import pandas as pd

from voicedetect.corpora.base import ASKED
from voicedetect.corpora.cells import is_no_answer, number_in
from voicedetect.errors import require, some_of
from voicedetect.protocol.targets.rating_codes import find_codes

_OTHER_SCALE = 6  # times the training ratings' range: ratings so far out are on another scale


def read_ratings(
    table: pd.DataFrame, column: str, scale: tuple[float, float], is_stated: bool
) -> tuple[pd.Series, pd.Series]:
    """Returns each row's rating, and the reason why the row is left out, or else "".

    `scale` is infinite where none is known. `is_stated` is false where it is only the range of a
    detector's training ratings.
    """
    cells = table[ASKED].str.normalize("NFKC")
    values = cells.map(lambda cell: number_in(cell.replace("\N{MINUS SIGN}", "-"))).astype(float)
    lacking = ~np.isfinite(values)
    strange = table[lacking & ~cells.map(is_no_answer)].drop_duplicates(ASKED)
    listed = some_of([f"{row[ASKED]!r} (for {row['path']})" for _, row in strange.iterrows()], 3)
    require(
        strange.empty,
        f"{column} must hold numbers, and has {listed}. Mend or empty those cells, or use "
        "target=classes.",
    )
    _check_scale(table.assign(label=values)[~lacking], column, scale, is_stated)
    return values, lacking.map({True: f"no {column}", False: ""})


def _check_scale(
    table: pd.DataFrame, column: str, scale: tuple[float, float], is_stated: bool
) -> None:
    ratings, (low, high) = table["label"], scale
    is_known = bool(np.isfinite(scale).all())
    if is_known and is_stated:
        outside = _listed(table[~ratings.between(low, high)])
        require(
            not outside,
            f"{column} has values outside target.scale: {outside}. Mend or empty those cells.",
        )
        return
    # A detector's training ratings belong to the scale, but they need not reach its ends.
    is_odd = ratings.isin(find_codes([*ratings, *scale] if is_known else ratings))
    if is_known:
        slack = _OTHER_SCALE * (max(high, 0) - min(low, 0))
        is_odd = ~ratings.between(low, high) & (
            is_odd | ~ratings.between(low - slack, high + slack)
        )
    others = f"the detector's ratings, {low:g} to {high:g}" if is_known else "its other ratings"
    require(
        not is_odd.any(),
        f"{column} has values that lie apart from {others}: {_listed(table[is_odd])}. If they are "
        'codes for "not rated", empty those cells. If they are ratings, train with their scale, as '
        "in 'target.scale=[0,100]'.",
    )


def _listed(rows: pd.DataFrame) -> str:
    return some_of([f"{row.label:g} (for {row.path})" for row in rows.itertuples()])
