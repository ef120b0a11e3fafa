"""A system: one recipe on one study, checked in full before any training."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch

from voicedetect.audio import store
from voicedetect.audio.augment import Augmentation
from voicedetect.audio.prepare import Preparation
from voicedetect.backend.network import Network
from voicedetect.components import Spec, describe
from voicedetect.components.code import code_digest
from voicedetect.components.settings import with_values
from voicedetect.corpora.screening import check_bandwidth, widest_bandwidth
from voicedetect.errors import UserError, require, require_between
from voicedetect.experiment.config import TrainConfig, section, spec_of
from voicedetect.experiment.trainer_options import TrainerOptions
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.frontends.provenance import provenance
from voicedetect.models.base import Classifier, Estimator
from voicedetect.models.outputs import FROM_ELSEWHERE, build_classifier
from voicedetect.models.views import View
from voicedetect.protocol.folds import check_training_side, split_fold
from voicedetect.protocol.study import Study
from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.targets.thresholds import require_speakers_for
from voicedetect.runtime.limits import Limits
from voicedetect.runtime.model import TaskModel
from voicedetect.storage.digests import digest_of
from voicedetect.training.module import Fit

METHOD_VERSION = 5  # raise when the same settings would train another detector
_CHECK_IT = "`voicedetect.check` tests a class of your own."


@dataclass(frozen=True)
class Recipe:
    """What makes a detector, apart from its data. A `System` keeps only what changes a result."""

    feature: str  # the names of the two YAML files
    model: str
    target: Spec
    preparation: Preparation
    augmentation: Augmentation | None
    frontend: Spec
    view: Spec
    classifier: Spec
    fit: Spec
    finetune: Spec | None  # how a front end learns, where `fit` cannot teach it
    try_degradations: bool
    weighting: str
    aim: dict[str, float]  # of the threshold
    seed: int | None
    split_seed: int | None  # for drawing validation speakers
    tune: dict[str, list[Any]]  # by key, the values among which each fold chooses
    trainer: dict[str, Any] = field(default_factory=dict)
    callbacks: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, config: TrainConfig, study: Study, tune: dict[str, list[Any]]) -> Self:
        require_between("seed", config.seed, 0, 2**32 - 1)
        model, tries = section(config.model, "model"), config.try_degradations
        stages = ("view", "classifier", "fit")
        return cls(
            feature=_name(config.feature, "feature"),
            model=_name(model, "model"),
            target=describe(study.target),
            preparation=config.audio.preparation(widest_bandwidth(study.table)),
            augmentation=config.augmentation,
            frontend=spec_of(config.feature, "feature"),
            **{key: spec_of(model.get(key), f"model.{key}") for key in stages},  # type: ignore[arg-type]
            finetune=spec_of(config.finetune, "finetune"),
            try_degradations=bool(config.augment) if tries is None else tries,
            weighting=config.weighting if len(study.target.classes) > 1 else "none",
            aim=config.threshold.aim(),
            seed=config.seed,
            split_seed=config.split_seed,
            tune=tune,
        )

    def settings(self) -> dict[str, Any]:
        """Returns it as plain values, under the keys that set them."""
        stages = {key: getattr(self, key).to_dict() for key in ("view", "classifier", "fit")}
        same = ("trainer", "callbacks", "try_degradations", "seed", "split_seed")
        settings = {
            "feature": {"name": self.feature, **self.frontend.to_dict()},
            "model": {"name": self.model, **stages},
            "target": self.target.to_dict(),
            "audio": asdict(self.preparation),
            "augment": self.augmentation and asdict(self.augmentation),
            "finetune": self.finetune and self.finetune.to_dict(),
            **{key: getattr(self, key) for key in same},
        }
        weighting = self.weighting != "none" and self.weighting
        optional = {"threshold": self.aim, "tune": self.tune, "weighting": weighting}
        plain = json.loads(json.dumps(settings | {k: v for k, v in optional.items() if v}))
        return with_values(plain, dict.fromkeys(self.tune, "tuned"))

    def digest(self, *context: object) -> str:
        """The same for 250 and 250.0."""
        return digest_of(json.loads(json.dumps(self.settings()), parse_int=float), context)


class Mismatch(UserError):
    """The classifier's view cannot be cut from this front end's output."""

    def __init__(self, message: str, output: Output | None = None) -> None:
        super().__init__(message)
        self.output = output


class System:
    """Builds each component of a recipe once, to check it and to learn which settings matter.

    With `candidates`, each fold fits the one that tuning chooses.
    """

    def __init__(
        self,
        asked: Recipe,
        study: Study,
        options: TrainerOptions,
        candidates: Sequence[tuple[dict[str, Any], "System"]] = (),
    ) -> None:
        check_bandwidth(study.table, asked.preparation.bandwidth_hz)
        study.target.check_aim(asked.aim)
        self.study, self.recipe, self.candidates = study, asked, candidates
        frontend = self._new_frontend()
        require(
            isinstance(getattr(frontend, "channels", None), int),
            f"{type(frontend).__name__} must set `channels`. {_CHECK_IT}",
        )
        self._fixed_frontend = None if frontend.learns else frontend  # shared by the folds
        view: View = asked.view.build(View)
        if frontend.output not in view.accepts:
            raise Mismatch(
                f"feature={asked.feature} gives {frontend.output.value}, which "
                f"model={asked.model} cannot use.",
                frontend.output,
            )
        with torch.random.fork_rng(devices=[]):
            classifier = asked.classifier.build(Classifier, shape=view.shape(frontend))
            _check_outputs(classifier)
            build_classifier(asked.classifier, classifier.shape, study.target)
        fit: Fit = asked.fit.build(Fit)
        require(
            isinstance(classifier, Estimator) != fit.uses_gradients,
            f"{type(fit).__name__} cannot fit {type(classifier).__name__}. Change model.fit.",
        )
        tuning = frontend.learns and not fit.batch_size and asked.finetune
        fits = [tuning.build(Fit), fit] if tuning else [fit]
        require(fits[0].batch_size or not tuning, "finetune must train in minibatches.")
        self.validation_share = fits[0].validation_share

        is_random = classifier.uses_seed or asked.augmentation or frontend.state_dict()
        # A vector is its own example, whatever the view's settings.
        is_passed_on = frontend.output is Output.VECTOR and code_digest(type(view)) is None
        callbacks, callback_digests = options.steering(fits)
        self.recipe = replace(
            asked,
            frontend=describe(frontend),
            view=Spec(asked.view.part) if is_passed_on else describe(view),
            classifier=describe(classifier).without(*FROM_ELSEWHERE),
            fit=describe(fit),
            finetune=describe(fits[0]) if tuning else None,
            trainer=options.deciding(fits),
            callbacks=callbacks,
            seed=asked.seed if is_random else None,
            split_seed=asked.split_seed if self.validation_share else None,
        )
        users_code = [code_digest(type(component)) for component in (view, classifier, *fits)]
        versions = METHOD_VERSION, store.VERSION
        self._code = [versions, provenance(frontend), users_code, callback_digests]

    @cached_property
    def name(self) -> str:
        """Its folder's name."""
        candidates = (candidate.name for _, candidate in self.candidates)
        digest = self.recipe.digest(self.study.id, self._code, *candidates)
        return f"{self.recipe.feature}-{self.recipe.model}-{digest[:8]}"

    @cached_property
    def kind(self) -> str:
        """The same for systems that differ only in their seeds."""
        unseeded = replace(self.recipe, seed=None, split_seed=None)
        return unseeded.digest(self._code, *(candidate.kind for _, candidate in self.candidates))

    @property
    def seed(self) -> int:
        return self.recipe.seed or 0

    def folds(self, asked: int | str) -> list[int | str]:
        """The folds that a `fold` setting names, each known to leave enough to train on."""
        table, has = self.study.table, self.study.folds
        require(
            asked in ("all", "each", *has),
            f"fold={asked} is out of range. Use {', '.join(map(str, has))}, each, or all.",
        )
        chosen: list[Any] = [*has] if asked == "each" else [asked]
        for fold in chosen:
            check_training_side(table, self.study.target, fold)
            require_speakers_for(self.recipe.aim, table[table["fold"] != fold], fold)
            split_fold(table, fold, self.validation_share, self.recipe.split_seed or 0)
        return chosen

    def new_model(self, target: Target | None = None, task: str = "") -> TaskModel:
        """An untrained model for one task."""
        target, recipe = target or self.study.target, self.recipe
        frontend, view = self._fixed_frontend or self._new_frontend(), recipe.view.build(View)
        classifier = build_classifier(recipe.classifier, view.shape(frontend), target)
        network = Network(frontend, view, classifier, recipe.preparation.low_cut_hz)
        limits = Limits.usual(recipe.preparation.bandwidth_hz)
        return TaskModel(target, recipe.preparation, network, limits, task)

    def _new_frontend(self) -> FrontEnd:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            bandwidth_hz = self.recipe.preparation.bandwidth_hz
            return self.recipe.frontend.build(FrontEnd, bandwidth_hz=bandwidth_hz)


def _name(settings: Any, group: str) -> str:
    name = section(settings, group).get("name")
    require(
        isinstance(name, str) and name and not set(name) & set('/\\:*?"<>|'),
        f"{group} needs a name that can be part of a folder's. Add `name:` to its YAML file.",
    )
    return str(name)


@torch.no_grad()
def _check_outputs(classifier: Classifier) -> None:
    if code_digest(type(classifier)) and not isinstance(classifier, Estimator):
        shape = tuple(classifier.eval()(torch.zeros(2, *classifier.shape)).shape)
        name = type(classifier).__name__
        require(shape == (2,), f"For two examples, {name} gives {shape}, not (2,). {_CHECK_IT}")
