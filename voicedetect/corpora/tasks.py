"""Selects a manifest's rows by their speech task."""

from collections import Counter
from dataclasses import replace
from typing import Any

from voicedetect.corpora.base import Corpus, TaskMissing, listed_tasks
from voicedetect.corpora.task_names import find_task
from voicedetect.errors import require, some_of

MOST_TASKS = 8


def select_tasks(corpus: Corpus, wanted: Any) -> Corpus:
    """`wanted` is None for all, a name or a list. Without a task column, a name only names it."""
    table, is_list = corpus.table, isinstance(wanted, list)
    names = listed_tasks(wanted) if is_list else [] if wanted is None else [str(wanted)]
    has = sorted(set(table["task"]) - {""})
    if not has:
        require(len(names) < 2, "A list of tasks needs a task column in the manifest. Add one.")
        return replace(corpus, task="".join(names), table=table.assign(task="".join(names)))
    if absent := [name for name in names if not find_task(name, has)]:
        raise TaskMissing(
            f"The manifest has no task {some_of(absent)}. Set data.task to one of "
            f"{some_of(has)}, or data.columns.task=false."
        )
    chosen = sorted({str(find_task(name, has)) for name in names} or has)
    require(
        len(chosen) <= MOST_TASKS,
        f"The manifest has {len(chosen)} tasks, and each gets a model. Choose up to {MOST_TASKS} "
        "with data.task=[...], or set data.columns.task=false for one model of them all.",
    )
    kept = table[table["task"].isin(chosen)].reset_index(drop=True)
    left_out = corpus.left_out + Counter({"of another task": len(table) - len(kept)})
    return replace(corpus, task=" + ".join(chosen), table=kept, left_out=left_out)
