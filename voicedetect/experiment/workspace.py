"""What the jobs of one process share, so that nothing is read or built twice."""

import logging
import math
from collections.abc import Sequence
from dataclasses import astuple, replace
from importlib.util import find_spec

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
from voicedetect.experiment.tuning import read_tuning
from voicedetect.parts import Spec
from voicedetect.parts.stored import with_values
from voicedetect.protocol.study import Study, design_study
from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.weights import adjustment
from voicedetect.results.summary import require_room_for_summaries
from voicedetect.storage.digests import fingerprint
from voicedetect.training.feature_cache import ExampleMemory

log = logging.getLogger(__name__)


class Workspace:
    """Turns configs into checked jobs. Whatever can be refused is refused here, before training."""

    def __init__(self) -> None:
        self._corpora: dict[tuple[str, Spec], Corpus] = {}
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
        data, target = request.read_data(config, reader), request.read_recipe(config).target
        options = TrainerOptions.read(config, callbacks)
        out, mp3_rates = request.read_out(config), request.read_mp3_rates(config)
        require_room_for_summaries(out)
        study = self._study(data, target, config["weighting"] != "none", quiet)
        system, objective = self._system(config, study, options), config["objective"]
        require(
            objective in (None, *study.target.metrics),
            f"objective must be one of {', '.join(study.target.metrics)}.",
        )
        shared = Shared(data.cache, self._memory, self._controls)
        require(
            isinstance(config["reference_ranges"], bool), "reference_ranges must be true or false."
        )
        keeps_reference = config["reference_ranges"] and (
            True if find_spec("parselmouth") else None
        )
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
                keeps_reference,
            )
            for fold in system.folds(config["fold"])
        ]

    def _system(self, config: request.Config, study: Study, options: TrainerOptions) -> System:
        axes, combinations = read_tuning(config)
        trials = [with_values(config, {**values, "tune": None}) for values in combinations]
        config = trials[0] if trials else config
        recipe = replace(request.read_recipe(config), tune=Spec.of("tune", axes))
        if config["audio"].get("bandwidth_hz") is None:
            widest = screening.widest_bandwidth(study.table)
            recipe = replace(recipe, preparation=replace(recipe.preparation, bandwidth_hz=widest))
        key = (study, recipe.digest(), fingerprint(options.settings, options.callback_configs))
        if key not in self._systems:
            systems = [self._system(trial, study, options) for trial in trials]
            candidates = list(zip(combinations, systems, strict=True))
            self._systems[key] = System(recipe, study, options, candidates)
        return self._systems[key]

    def _study(self, data: request.Data, target: Spec, is_weighted: bool, quiet: bool) -> Study:
        key = (data.key, astuple(data.protocol), target)
        if key in self._studies:
            return self._studies[key]
        if (data.key, target) not in self._corpora:
            self._corpora[data.key, target] = load_corpus(data, target.build(Target), quiet)
        corpus = self._corpora[data.key, target]
        study = design_study(corpus, target.build(Target), data.protocol)
        require(
            all(s.corpus.task == corpus.task for s in self._studies.values() if s.id == study.id),
            "A manifest holds one task. Say which, with data.task=phrase, vowels or a.",
        )
        if not quiet:
            announce(study)
            if math.isinf(study.target.scale[1]):
                log.info(
                    "target.scale is not set, so the intervals of the highest ratings have no "
                    "upper end. Set it as in 'target.scale=[0,100]'."
                )
            if (
                is_weighted
                and not study.target.numeric
                and (why := adjustment(study.table).obstacle)
            ):
                log.warning("weighting=age_sex only balances the classes here: %s.", why)
            if "fold" in corpus.table and (cohort := data.protocol.cohort) not in (
                "balanced",
                "all",
            ):
                log.warning("cohort=%s is not applied: a fold column fixes the rows.", cohort)
        self._studies[key] = study
        return study
