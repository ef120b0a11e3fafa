"""Reads a column of ratings as numbers."""

import numpy as np
import pandas as pd

from voicedetect.corpora.base import ASKED
from voicedetect.corpora.cells import is_no_answer, number_in
from voicedetect.errors import require, some_of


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
    # Where the scale is only the training speakers' range, others may lie somewhat beyond it.
    slack = 0 if is_stated else scale[1] - scale[0]
    outside = table[~table["label"].between(scale[0] - slack, scale[1] + slack)]
    listed = some_of([f"{row.label:g} (for {row.path})" for row in outside.itertuples()], 3)
    require(
        outside.empty,
        f"{column} has values outside target.scale: {listed}. Mend or empty those cells.",
    )
