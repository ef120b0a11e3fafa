"""voicedetect train"""

from pathlib import Path
from typing import TYPE_CHECKING

from voicedetect.commands.memory import reuse_freed_memory
from voicedetect.commands.settings import expand, show_help

if TYPE_CHECKING:
    from voicedetect.commands.planning import Plan

_USAGE = "voicedetect train [-m] [key=value[,value...]]..."
_GROUPS = ["data", "feature", "model", "experiment", "augment", "logger"]


def main(arguments: list[str]) -> int:
    if show_help("train", arguments, _USAGE, _GROUPS):
        return 0
    choices = expand("train", arguments)
    reuse_freed_memory()
    # Lightning takes seconds to import, which a mistyped setting should not wait for.
    from voicedetect.commands.planning import make_plan
    from voicedetect.commands.running import quieten_lightning, run_jobs

    quieten_lightning()
    plan = make_plan(choices)
    run_jobs(plan.jobs)
    _finish(plan)
    return 0


def _finish(plan: "Plan") -> None:
    from voicedetect.analysis.summary import write_summaries
    from voicedetect.commands.experiment import finish_experiments
    from voicedetect.commands.printing import print_summary

    studies = {job.system.sample.study.id for job in plan.jobs}
    for out in dict.fromkeys(Path(job.system.config["out"]).expanduser() for job in plan.jobs):
        summaries = [s for s in write_summaries(out) if s.study["id"] in studies]
        for summary in summaries:
            print_summary(summary)
        finish_experiments(plan, summaries, out)
