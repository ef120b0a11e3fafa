"""voicedetect train"""

from voicedetect.commands.memory import reuse_freed_memory
from voicedetect.commands.settings import expand, is_for_hydra, show_help
from voicedetect.errors import require

_USAGE = "voicedetect train [-m] [key=value[,value...]]..."
_GROUPS = ["data", "feature", "model", "experiment", "augment", "logger"]
_TEAM_KEYS = ("accelerator", "devices", "num_nodes", "strategy")


def main(arguments: list[str]) -> int:
    if show_help("train", arguments, _USAGE, _GROUPS):
        return 0
    choices = expand("train", arguments)
    devices = {str([c.config["trainer"].get(key) for key in _TEAM_KEYS]) for c in choices}
    require(len(devices) == 1, "The devices cannot vary within a sweep. Run one command for each.")
    for_hydra = list(filter(is_for_hydra, arguments))
    launcher = any(argument.startswith("hydra/launcher=") for argument in for_hydra)
    require(
        launcher or not for_hydra,
        "Settings under hydra apply only with hydra/launcher=node or slurm. Results go to out=DIR.",
    )
    reuse_freed_memory()
    # Lightning takes seconds to import, which a mistyped setting should not wait for.
    from voicedetect.commands.finishing import finish_sweep
    from voicedetect.commands.launching import launch
    from voicedetect.commands.planning import make_plan
    from voicedetect.commands.running import quieten_lightning, run_job
    from voicedetect.training.team import Team

    quieten_lightning()
    plan = make_plan(choices)
    if launcher:
        failures = launch(plan.jobs, for_hydra)
    else:
        team = Team(choices[0].config["trainer"])
        attempts = [
            run_job(job, team, f"{n}/{len(plan.jobs)}") for n, job in enumerate(plan.jobs, 1)
        ]
        failures = list(filter(None, attempts))
        if not team.is_leader:
            return 0
    finish_sweep(plan)
    heading = f"{len(failures)} of {len(plan.jobs)} jobs failed."
    require(not failures, "\n".join([heading, *dict.fromkeys(failures)]))
    return 0
