"""What follows a sweep's last job: the tables, the model cards and the logger's summary."""

from pathlib import Path

from voicedetect.analysis.summary import joined, write_summaries
from voicedetect.commands.experiment import finish_experiments
from voicedetect.commands.planning import Plan
from voicedetect.commands.printing import print_summary
from voicedetect.training.card import update_final_cards
from voicedetect.training.wandb_tracking import log_summary


def finish_sweep(plan: Plan) -> None:
    studies = {job.system.sample.study.id for job in plan.jobs}
    configs = {Path(job.system.config["out"]).expanduser(): job.system.config for job in plan.jobs}
    for out, config in configs.items():
        summaries = [s for s in write_summaries(out) if s.study["id"] in studies]
        for summary in summaries:
            update_final_cards(out, summary)
            print_summary(summary)
        finish_experiments(plan, summaries, out)
        if summaries and config["logger"]:
            log_summary(config["logger"], out, joined(summaries, "ranking"))
