"""Prints and saves the table of a paper's experiment, once its jobs have run."""

from pathlib import Path

import pandas as pd

from voicedetect.analysis import wording
from voicedetect.analysis.paper_figure import accuracy_figure
from voicedetect.analysis.paper_table import Entry, paper_table, table_keys
from voicedetect.analysis.plotting import save_figure
from voicedetect.analysis.spreadsheet import write_csv
from voicedetect.analysis.summary import Summary, flatten
from voicedetect.commands.planning import Plan
from voicedetect.commands.printing import print_table

# Any other setting on the command line departs from the paper's system, and is marked.
_NO_DEPARTURE = ("data", "logger", "skip_unusable", "trainer.accelerator", "trainer.enable_")


def finish_experiments(plan: Plan, summaries: list[Summary], out: Path) -> None:
    rows = {row["system"]: row for s in summaries for _, row in s.ranking.iterrows()}
    layouts = {
        c.config["table"]["name"]: c.config["table"] for c, _ in plan.systems if c.config["table"]
    }
    for name, layout in layouts.items():
        entries = _entries(plan, layout, rows)
        if all(entry.row is None for entry in entries):
            continue
        table = paper_table(layout, entries)
        print(f"\n{layout['title']}")
        print("Ours as mean±SD over folds. [The paper's figure, from another cohort.]\n")
        print_table(table, "github")
        for reason in plan.skipped:
            print(f"Skipped: {reason}")
        if any(summary.study["synthetic"] for summary in summaries):
            print(wording.SYNTHETIC)
        write_csv(table, out / f"{name}.csv")
        if "figure" in layout:
            save_figure(accuracy_figure(layout, entries), out / f"{name}.png")


def _entries(plan: Plan, layout: dict, rows: dict[str, pd.Series]) -> list[Entry]:
    shown = [key.removesuffix(".name") for key in table_keys(layout)]
    every = [
        flatten(choice.config) for choice, _ in plan.systems if choice.config["table"] == layout
    ]
    varied = [key for key in every[0] if any(other.get(key) != every[0][key] for other in every)]
    entries = []
    for choice, system in plan.systems:
        if choice.config["table"] != layout:
            continue
        settings = flatten(choice.config)
        changed = {k: v for k, v in choice.typed.items() if not k.startswith(_NO_DEPARTURE)}
        changed |= {key: str(settings.get(key)) for key in varied if key.startswith("data.")}
        remark = " ".join(f"{key}={value}" for key, value in changed.items() if key not in shown)
        rates = [*system.mp3_rates, None] if system and "mp3_kbps" in shown else [None]
        for rate in rates:
            keys = {key: {**settings, "mp3_kbps": rate}.get(key) for key in table_keys(layout)}
            if system is None or system.result_name(rate) in rows:
                entries.append(Entry(keys, system and rows[system.result_name(rate)], remark))
    return entries
