"""A system: one recipe on one study, checked in full before any training."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from voicedetect.audio import store
from voicedetect.corpora.screening import check_bandwidth
from voicedetect.detector import Detector
from voicedetect.errors import UserError, require
from voicedetect.experiment.deciding import require_speakers_for
from voicedetect.experiment.recipe import Recipe
from voicedetect.experiment.trainer_options import TrainerOptions
from voicedetect.frontends.base import FrontEnd, Output, provenance
from voicedetect.models.base import Classifier, Estimator
from voicedetect.models.outputs import FROM_ELSEWHERE, build_classifier
from voicedetect.models.views import View
from voicedetect.parts import Spec, describe
from voicedetect.parts.code import code_digest
from voicedetect.protocol.folds import check_training_side, split_fold
from voicedetect.protocol.study import Study
from voicedetect.protocol.targets.base import Target
from voicedetect.training.fit import Fit

METHOD_VERSION = 5  # raise when the same settings would train another detector
_CHECK_IT = "`voicedetect.check` tests a part of your own."


class Mismatch(UserError):
    """The classifier's view cannot be cut from this front end's output."""

    def __init__(self, message: str, output: Output | None = None) -> None:
        super().__init__(message)
        self.output = output


class System:
    def __init__(
        self,
        asked: Recipe,
        study: Study,
        options: TrainerOptions,
        candidates: Sequence[tuple[dict[str, Any], "System"]] = (),
    ) -> None:
        """Builds each part once, to check it and to learn which settings matter to it.

        With `candidates`, each fold fits the one that tuning chooses.
        """
        check_bandwidth(study.table, asked.preparation.bandwidth_hz)
        self.study, self.recipe, self.candidates = study, asked, candidates
        require(
            study.target.positive or not asked.aim.settings,
            "A threshold is for target=pathology. Remove it.",
        )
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

        is_random = classifier.uses_seed or frontend.learns or asked.augmentation
        is_random = is_random or bool(frontend.state_dict())
        callbacks, callback_digests = options.steering(fits)
        self.recipe = replace(
            asked,
            target=describe(study.target),
            weighting="none" if study.target.numeric else asked.weighting,
            frontend=describe(frontend),
            # A vector is its own example, whatever the view's settings.
            view=Spec(asked.view.part) if _is_passed_on(frontend, view) else describe(view),
            classifier=describe(classifier).without(*FROM_ELSEWHERE),
            fit=describe(fit),
            finetune=describe(fits[0]) if tuning else None,
            trainer=options.deciding(fits),
            callbacks=callbacks,
            seed=asked.seed if is_random else None,
            split_seed=asked.split_seed if self.validation_share else None,
        )
        own_code = [code_digest(type(part)) for part in (view, classifier, *fits)]
        self._code = [
            METHOD_VERSION,
            store.VERSION,
            provenance(frontend),
            own_code,
            callback_digests,
        ]

    @cached_property
    def name(self) -> str:
        """Its folder's name."""
        digest = self.recipe.digest(
            self.study.id, self._code, *(c.name for _, c in self.candidates)
        )
        return f"{self.recipe.feature}-{self.recipe.model}-{digest[:8]}"

    @cached_property
    def kind(self) -> str:
        """The same for systems that differ only in their seeds."""
        unseeded = replace(self.recipe, seed=None, split_seed=None)
        return unseeded.digest(self._code, *(own.kind for _, own in self.candidates))

    @property
    def seed(self) -> int:
        return self.recipe.seed or 0

    def folds(self, asked: object) -> list[int | str]:
        """The folds that a `fold` setting names, each known to leave enough to train on."""
        has = self.study.folds
        require(
            asked in ("all", "each") or (type(asked) is int and asked in has),
            f"fold={asked} is out of range. Use {', '.join(map(str, has))}, each, or all.",
        )
        chosen: list[Any] = [*has] if asked == "each" else [asked]
        for fold in chosen:
            check_training_side(self.study.table, self.study.target, fold)
            training = self.study.table[self.study.table["fold"] != fold]
            require_speakers_for(self.recipe.aim.settings, training, fold)
            split_fold(self.study.table, fold, self.validation_share, self.recipe.split_seed or 0)
        return chosen

    def new_detector(self, target: Target | None = None, task: str = "") -> Detector:
        target = target or self.study.target
        recipe, frontend = self.recipe, self._fixed_frontend or self._new_frontend()
        view: View = recipe.view.build(View)
        classifier = build_classifier(recipe.classifier, view.shape(frontend), target)
        return Detector(target, recipe.preparation, frontend, view, classifier, task)

    def _new_frontend(self) -> FrontEnd:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            bandwidth_hz = self.recipe.preparation.bandwidth_hz
            return self.recipe.frontend.build(FrontEnd, bandwidth_hz=bandwidth_hz)


def _is_passed_on(frontend: FrontEnd, view: View) -> bool:
    return frontend.output is Output.VECTOR and code_digest(type(view)) is None


@torch.no_grad()
def _check_outputs(classifier: Classifier) -> None:
    if code_digest(type(classifier)) and not isinstance(classifier, Estimator):
        shape = tuple(classifier.eval()(torch.zeros(2, *classifier.shape)).shape)
        require(
            shape == (wanted := (2,)),
            f"For two examples, {type(classifier).__name__} gives {shape}, not {wanted}. "
            + _CHECK_IT,
        )
