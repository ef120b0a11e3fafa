"""An experiment's results in the shape of the paper's table, beside the published figures."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pandas as pd

from voicedetect.protocol.targets.pathology import Pathology
from voicedetect.results.tables import folds_done


@dataclass(frozen=True)
class Entry:
    """One system's results. `keys` holds its value of each setting that the table varies."""

    keys: dict[str, Any]
    row: pd.Series | None  # of the ranking; None if the corpus lacks the task
    remark: str = ""


def paper_table(layout: dict[str, Any], entries: list[Entry]) -> pd.DataFrame:
    """Arranges the entries as `layout`, an experiment's `table` setting, describes."""
    across, rows = layout.get("across"), {}
    folds: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for entry in entries:
        heads = {title: name_of(layout, entry.keys[key]) for key, title in layout["rows"].items()}
        if entry.row is None:
            rows[(*heads.values(), "skipped")] = {**heads, "Folds": "skipped"}
            continue
        # A sweep over anything else, such as seeds, adds rows.
        key = (*heads.values(), entry.remark)
        row = rows.setdefault(key, heads)
        paper = published(layout, entry)
        for metric in map(Pathology().metric, layout["metrics"]):
            column = name_of(layout, entry.keys[across]) if across else metric.title
            ours = metric.with_sd(entry.row)
            row[column] = f"{ours} [{paper[metric.name]:.2f}]" if metric.name in paper else ours
        folds[key].append(folds_done(entry.row))
        row["Folds"] = "; ".join(folds[key]) if len(set(folds[key])) > 1 else folds[key][0]
        if entry.remark:
            row["Changed"] = entry.remark
    table = pd.DataFrame(rows.values()).fillna("")
    last = [column for column in ("Folds", "Changed") if column in table]
    return table[[*table.columns.drop(last), *last]]


def published(layout: dict[str, Any], entry: Entry) -> dict[str, float]:
    """The paper's figures, in our units: fractions for MCC, per cent for the rest."""
    stand_ins = layout.get("published_as", {})
    values = [str(entry.keys[key]) for key in table_keys(layout)]
    figures = layout["published"].get(" ".join(stand_ins.get(value, value) for value in values), [])
    return dict(zip(layout["metrics"], figures, strict=False))


def table_keys(layout: dict[str, Any]) -> list[str]:
    """Lists the settings that vary within the table."""
    return [*layout["rows"], *filter(None, [layout.get("across")])]


def name_of(layout: dict[str, Any], value: Any) -> str:
    """Returns the paper's name for a setting's value."""
    return layout.get("names", {}).get(str(value), str(value))
