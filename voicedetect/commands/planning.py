"""From settings to checked jobs. Whatever can be refused is refused here, before training."""

import logging
from dataclasses import dataclass, field
from typing import Any

from voicedetect.commands.corpus import announce, load_corpus, protocol_of
from voicedetect.commands.settings import Choice, options
from voicedetect.components import fingerprint, locate
from voicedetect.corpora.base import Corpus, TaskMissing
from voicedetect.errors import UserError, require
from voicedetect.models.views import View
from voicedetect.protocol.study import design_study
from voicedetect.training.job import Job
from voicedetect.training.sample import Sample
from voicedetect.training.system import Mismatch, System

log = logging.getLogger(__name__)


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    # Each choice with its system, or None where an experiment's task is not in the corpus.
    systems: list[tuple[Choice, System | None]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def make_plan(choices: list[Choice]) -> Plan:
    plan, planner = Plan(), Planner()
    for choice in choices:
        try:
            system = planner.system(choice.config)
        except TaskMissing as missing:
            if not choice.config["table"]:
                raise
            plan.systems.append((choice, None))
            plan.skipped += [] if str(missing) in plan.skipped else [str(missing)]
            continue
        plan.systems.append((choice, system))
        plan.jobs += [Job(system, fold) for asked in choice.folds for fold in system.folds(asked)]
    require(plan.jobs, " ".join(["Every task of the experiment is skipped.", *plan.skipped]))
    return plan


class Planner:
    """Reads each corpus, and draws each cohort, once per sweep."""

    def __init__(self) -> None:
        self.corpora: dict[str, Corpus] = {}
        self.samples: dict[str, Sample] = {}
        self.task_of_study: dict[str, str] = {}

    def system(self, config: dict[str, Any]) -> System:
        try:
            return System(config, self._sample(config))
        except Mismatch as mismatch:
            fitting = [
                name
                for name, model in options("model").items()
                if mismatch.output in locate(model["view"], View).accepts
            ]
            raise UserError(f"{mismatch} It works with: {', '.join(fitting)}.") from mismatch

    def _sample(self, config: dict[str, Any]) -> Sample:
        source, protocol = fingerprint(config["data"], config["skip_unusable"]), protocol_of(config)
        if source not in self.corpora:
            self.corpora[source] = load_corpus(config)
        corpus, key = self.corpora[source], fingerprint(source, vars(protocol))
        if key not in self.samples:
            sample = self.samples[key] = Sample(corpus, design_study(corpus.table, protocol))
            require(
                self.task_of_study.setdefault(sample.study.id, corpus.task) == corpus.task,
                "A manifest holds one task. Say which, with data.task=phrase, vowels or a.",
            )
            announce(sample)
            if "fold" in corpus.table and protocol.cohort != "balanced":
                log.warning(
                    "cohort=%s is not applied: a fold column fixes the rows.", protocol.cohort
                )
        return self.samples[key]
