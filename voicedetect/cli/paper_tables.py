"""Prints and saves the table of a paper's experiment, once its jobs have run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from voicedetect.cli.sweep import Values
from voicedetect.components.settings import flatten
from voicedetect.experiment.job import Job
from voicedetect.report.paper_table import Entry, paper_table, table_keys
from voicedetect.results import wording
from voicedetect.results.summary import Summary
from voicedetect.results.terminal import table_text, wrapped
from voicedetect.storage.spreadsheet import write_csv

# Any other setting on the command line departs from the paper's system, and is marked.
_NO_DEPARTURE = (
    *("data", "logger", "skip_unusable", "fold", "out", "cache_dir", "cache_gb", "objective"),
    *("seed", "split_seed", "reference_ranges"),
    *("trainer.accelerator", "trainer.enable_progress_bar", "trainer.enable_model_summary"),
)
_FIGURE_WIDTH = 11  # at which the paper's figure goes on a line under ours


@dataclass(frozen=True)
class Row:
    """One system of a sweep, with the settings that were typed for it."""

    config: dict[str, Any]
    typed: Values
    job: Job | None  # any of the system's; None if the corpus lacks the task


def print_paper_tables(
    rows: list[Row], skipped: list[str], summaries: list[Summary], out: Path
) -> None:
    """Prints the table of each experiment among the rows, and saves it with its figure."""
    ranked = {
        run.name: s.row(system.name)
        for s in summaries
        for system in s.results.systems
        for run in system.each_run
    }
    layouts = {
        row.config["table"]["name"]: row.config["table"] for row in rows if row.config["table"]
    }
    for name, layout in layouts.items():
        entries = _entries([row for row in rows if row.config["table"] == layout], layout, ranked)
        if all(entry.row is None for entry in entries):
            continue
        table = paper_table(layout, entries)
        print(f"\n{wrapped(layout['title'])}")
        print("Ours as mean±SD over folds. [The paper's figure, from another cohort.]\n")
        figures = table.columns.difference([*layout["rows"].values(), "Folds", "Changed"], False)
        print(table_text(table, list(figures), f"{name}.csv", narrowest=_FIGURE_WIDTH))
        for reason in skipped:
            print(wrapped(f"Skipped: {reason}"))
        if any(summary.study["synthetic"] for summary in summaries):
            print(wording.SYNTHETIC)
        write_csv(table, out / f"{name}.csv")
        if "figure" in layout:
            from voicedetect.report.figures.paper import accuracy_figure
            from voicedetect.report.figures.plotting import save_figure

            save_figure(accuracy_figure(layout, entries), out / f"{name}.png")


def _entries(rows: list[Row], layout: dict[str, Any], ranked: dict[str, pd.Series]) -> list[Entry]:
    shown = [key.removesuffix(".name") for key in table_keys(layout)]
    every = [flatten(row.config) for row in rows]
    varied = [key for key in every[0] if any(other.get(key) != every[0][key] for other in every)]
    entries: dict[tuple[str, str], Entry] = {}
    for row, settings in zip(rows, every, strict=True):
        typed = {key.lstrip("+"): value for key, value in row.typed.items()}
        changed = {
            key: value
            for key, value in typed.items()
            if key not in _NO_DEPARTURE and key.partition(".")[0] not in _NO_DEPARTURE
        }
        changed |= {key: str(settings.get(key)) for key in varied if key.startswith("data.")}
        remark = " ".join(f"{key}={value}" for key, value in changed.items() if key not in shown)
        for rate in (
            [*row.job.config.mp3_rates, None] if row.job and "mp3_kbps" in shown else [None]
        ):
            keys = {key: {**settings, "mp3_kbps": rate}.get(key) for key in table_keys(layout)}
            name = row.job.result_name(rate) if row.job else ""
            if not name or name in ranked:
                system = str(ranked[name].name) if name else ""
                entries.setdefault((system, str(keys)), Entry(keys, ranked.get(name), remark))
    return list(entries.values())
