"""Accuracy against the setting that an experiment sweeps, such as T or the bit rate."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from voicedetect.report.figures.plotting import COLOURS, literal, new_figure
from voicedetect.report.paper_table import Entry, name_of, published, table_keys


def accuracy_figure(layout: dict[str, Any], entries: list[Entry]) -> Figure:
    swept = layout["figure"]["x"]
    lines = defaultdict(list)
    for entry in entries:
        if entry.row is not None:
            others = [name_of(layout, entry.keys[k]) for k in table_keys(layout) if k != swept]
            lines[" ".join([*others, entry.remark]).strip()].append((entry, entry.row))
    values = {entry.keys[swept] for line in lines.values() for entry, _ in line}
    ticks = sorted(values, key=lambda value: np.inf if value is None else value)

    figure = new_figure(7.5, 4.6)
    axes = figure.subplots()
    for at, (name, line) in enumerate(lines.items()):
        line.sort(key=lambda point: ticks.index(point[0].keys[swept]))
        x, colour = [ticks.index(entry.keys[swept]) for entry, _ in line], COLOURS[at % 6]
        ours, low, high = (
            [100 * row[f"accuracy{end}"] for _, row in line] for end in ("", "_low", "_high")
        )
        axes.plot(x, ours, "o-", color=colour, label=literal(f"{name}: ours, with 95% interval"))
        axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
        paper = [published(layout, entry).get("accuracy", np.nan) for entry, _ in line]
        axes.plot(x, paper, "x--", color=colour, label=literal(f"{name}: paper, another cohort"))
    axes.set_xticks(range(len(ticks)), [name_of(layout, tick) for tick in ticks])
    synthetic = any(row["synthetic"] for line in lines.values() for _, row in line)
    title = "Synthetic voices" if synthetic else ""
    axes.set(xlabel=layout["figure"]["label"], ylabel="Accuracy (%)", title=title)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure
