"""From a config to checked jobs: the corpus is read, the study designed and the system built."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict

from pytorch_lightning import Callback

from voicedetect.components.settings import with_values
from voicedetect.corpora.base import Corpus
from voicedetect.errors import require
from voicedetect.experiment.config import TrainConfig
from voicedetect.experiment.corpus import announce, load_corpus
from voicedetect.experiment.job import Job
from voicedetect.experiment.system import Recipe, System
from voicedetect.experiment.trainer_options import TrainerOptions
from voicedetect.experiment.tuning import read_tuning
from voicedetect.protocol.study import Study, design_study
from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.weights import weigh
from voicedetect.results.summary import require_room_for_summaries
from voicedetect.storage.digests import digest_of
from voicedetect.training.features import ExampleMemory

log = logging.getLogger(__name__)


class Workspace:
    """Makes jobs, and refuses whatever can be refused before training.

    It keeps the corpora, studies and systems of one process, so that nothing is built twice.
    """

    def __init__(self) -> None:
        self._corpora: dict[str, Corpus] = {}
        self._studies: dict[str, Study] = {}
        self._systems: dict[tuple[Study, str], System] = {}
        self._memory = ExampleMemory()

    def jobs(
        self,
        config: TrainConfig,
        chosen: Sequence[str] = (),
        callbacks: Sequence[Callback] = (),
        quiet: bool = False,
    ) -> list[Job]:
        """Returns a job for each fold that `config` names.

        `chosen` are the keys that the user set. `quiet` is for a corpus that has been described.
        """
        options, out, _ = TrainerOptions.read(config, callbacks), config.folder, config.mp3_rates
        require_room_for_summaries(out)
        system = self._system(config, self._study(config, quiet), options)
        metrics = system.study.target.metrics
        message = f"objective must be one of {', '.join(metrics)}."
        require(config.objective in (None, *metrics), message)
        # A group's name, such as augment, stands for its `name`.
        keys = tuple(key for typed in chosen for key in (typed, f"{typed}.name"))
        return [
            Job(system, fold, config, out, options, self._memory, keys, config.objective)
            for fold in system.folds(config.fold)
        ]

    def _system(self, config: TrainConfig, study: Study, options: TrainerOptions) -> System:
        axes, combinations = read_tuning(config)
        trials = [
            TrainConfig.of(with_values(config.given, {**values, "tune": None}))
            for values in combinations
        ]
        recipe = Recipe.of(trials[0] if trials else config, study, axes)
        key = study, recipe.digest(options.settings, options.callback_configs)
        if key not in self._systems:
            systems = [self._system(trial, study, options) for trial in trials]
            candidates = list(zip(combinations, systems, strict=True))
            self._systems[key] = System(recipe, study, options, candidates)
        return self._systems[key]

    def _study(self, config: TrainConfig, quiet: bool) -> Study:
        spec, protocol = config.target_spec, config.protocol
        source = digest_of(config.data, config.skip_unusable, spec.to_dict())
        if (key := digest_of(source, asdict(protocol))) in self._studies:
            return self._studies[key]
        if source not in self._corpora:
            self._corpora[source] = load_corpus(config, spec.build(Target), quiet)
        corpus = self._corpora[source]
        study = design_study(corpus, spec.build(Target), protocol)
        require(
            all(s.corpus.task == corpus.task for s in self._studies.values() if s.id == study.id),
            "A manifest holds one task. Say which, with data.task=phrase, vowels or a.",
        )
        self._studies[key] = study
        if quiet:
            return study
        announce(study)
        if math.isinf(study.target.scale[1]):
            log.info(
                "target.scale is not set, so the intervals of the highest ratings have no upper "
                "end.\nSet it as in 'target.scale=[0,100]'."
            )
        if why := weigh(study.table, study.target, config.weighting).obstacle:
            log.warning("weighting=age_sex only balances the classes here: %s.", why)
        if "fold" in corpus.table and protocol.cohort not in ("balanced", "all"):
            log.warning("cohort=%s is not applied: a fold column fixes the rows.", protocol.cohort)
        return study
