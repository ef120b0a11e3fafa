"""What the jobs of one process share, so that nothing is read or built twice."""

import logging
from collections.abc import Sequence
from dataclasses import astuple, replace

import pandas as pd
from pytorch_lightning import Callback

from voicedetect.corpora import screening
from voicedetect.corpora.base import Corpus, Reader
from voicedetect.errors import require
from voicedetect.experiment import request
from voicedetect.experiment.corpus import announce, load_corpus
from voicedetect.experiment.job import Job, Shared
from voicedetect.experiment.system import System
from voicedetect.experiment.trainer_options import TrainerOptions
from voicedetect.parts import Spec
from voicedetect.protocol.study import Study, design_study
from voicedetect.protocol.targets.base import Target
from voicedetect.results.summary import require_room_for_summaries
from voicedetect.storage.digests import fingerprint
from voicedetect.training.feature_cache import ExampleMemory

log = logging.getLogger(__name__)


class Workspace:
    """Turns configs into checked jobs. Whatever can be refused is refused here, before training."""

    def __init__(self) -> None:
        self._corpora: dict[str, Corpus] = {}
        self._studies: dict[tuple[object, ...], Study] = {}
        self._systems: dict[tuple[object, ...], System] = {}
        self._controls: dict[tuple[Study, int], pd.DataFrame] = {}
        self._memory = ExampleMemory()

    def jobs(
        self,
        config: request.Config,
        chosen: Sequence[str] = (),
        reader: Reader | None = None,
        callbacks: Sequence[Callback] = (),
        quiet: bool = False,
    ) -> list[Job]:
        """A job for each fold that `config` names.

        `chosen` are the keys that the user set. `quiet` is for a corpus that has been described.
        """
        data, recipe = request.read_data(config, reader), request.read_recipe(config)
        options = TrainerOptions.read(config, callbacks)
        out, mp3_rates = request.read_out(config), request.read_mp3_rates(config)
        require_room_for_summaries(out)
        study = self._study(data, recipe.target, quiet)
        if config["audio"].get("bandwidth_hz") is None:
            widest = screening.widest_bandwidth(study.table)
            recipe = replace(recipe, preparation=replace(recipe.preparation, bandwidth_hz=widest))
        key = (study, recipe.digest(), fingerprint(options.settings, options.callback_configs))
        if key not in self._systems:
            self._systems[key] = System(recipe, study, options)
        system, objective = self._systems[key], config["objective"]
        require(
            objective in (None, *study.target.metrics),
            f"objective must be one of {', '.join(study.target.metrics)}.",
        )
        shared = Shared(data.cache, self._memory, self._controls)
        # A group's name, such as augment, stands for its `name`.
        keys = tuple(key for typed in chosen for key in (typed, f"{typed}.name"))
        return [
            Job(
                system,
                fold,
                out,
                options,
                shared,
                data.protocol,
                mp3_rates,
                objective,
                keys,
                config,
            )
            for fold in system.folds(config["fold"])
        ]

    def _study(self, data: request.Data, target: Spec, quiet: bool) -> Study:
        key = (data.key, astuple(data.protocol), target)
        if key in self._studies:
            return self._studies[key]
        if data.key not in self._corpora:
            self._corpora[data.key] = load_corpus(data, quiet)
        corpus = self._corpora[data.key]
        study = design_study(corpus, target.build(Target), data.protocol)
        require(
            all(s.corpus.task == corpus.task for s in self._studies.values() if s.id == study.id),
            "A manifest holds one task. Say which, with data.task=phrase, vowels or a.",
        )
        if not quiet:
            announce(study)
            if "fold" in corpus.table and (cohort := data.protocol.cohort) != "balanced":
                log.warning("cohort=%s is not applied: a fold column fixes the rows.", cohort)
        self._studies[key] = study
        return study
