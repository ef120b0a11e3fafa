"""A system: one choice of data and settings, checked in full before any training."""

import inspect
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from voicedetect.audio.augment import Augmentation
from voicedetect.audio.mp3 import bit_rates
from voicedetect.audio.prepare import Preparation
from voicedetect.cache import Cache
from voicedetect.components import build, describe, fingerprint
from voicedetect.corpora.screening import check_bandwidth, widest_bandwidth
from voicedetect.detector import Detector
from voicedetect.errors import UserError, require, require_between, require_count
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.frontends.memo import code_versions
from voicedetect.models.base import Classifier, Estimator
from voicedetect.models.standardiser import Standardiser
from voicedetect.models.views import View
from voicedetect.protocol.folds import Split, split_fold
from voicedetect.training.estimator import EstimatorFit
from voicedetect.training.fit import Fit
from voicedetect.training.sample import Sample
from voicedetect.training.trainer import COSMETIC_SETTINGS, check_trainer

METHOD_VERSION = 1  # raise when the same settings would train another detector


class Mismatch(UserError):
    """The classifier's view cannot be cut from this front end's output."""

    def __init__(self, feature: str, model: str, output: Output) -> None:
        super().__init__(f"feature={feature} gives {output.value}, which model={model} cannot use.")
        self.output = output


class System:
    def __init__(self, config: dict[str, Any], sample: Sample) -> None:
        self.config, self.sample = config, sample
        self.feature, self.model = config["feature"]["name"], config["model"]["name"]
        self.cache, self.seed = Cache(config["cache_dir"]), config["seed"]
        require_count("seed", self.seed, 0)
        require_between("seed", self.seed, 0, 2**32 - 1)
        self.mp3_rates = bit_rates(config["mp3_kbps"])

        audio, table = dict(config["audio"]), sample.study.table
        if audio["bandwidth_hz"] is None:
            audio["bandwidth_hz"] = widest_bandwidth(table)
        self.preparation = _construct(Preparation, audio, "audio")
        check_bandwidth(table, self.preparation.bandwidth_hz)
        augment = config["augment"]
        self.augmentation = _construct(Augmentation, augment, "augment") if augment else None

        bandwidth_hz = self.preparation.bandwidth_hz
        self.frontend: FrontEnd = build(config["feature"], FrontEnd, bandwidth_hz=bandwidth_hz)
        self.view: View = build(config["model"]["view"], View)
        if self.frontend.output not in self.view.accepts:
            raise Mismatch(self.feature, self.model, self.frontend.output)
        self.shape = self.view.examples(
            torch.zeros(self.frontend.channels, 1), self.frontend
        ).shape[1:]
        with torch.device("meta"):
            classifier = self._new_classifier()
        fit = self.new_fit()
        require(
            isinstance(classifier, Estimator) == isinstance(fit, EstimatorFit),
            f"{type(fit).__name__} cannot fit {type(classifier).__name__}. Change model.fit.",
        )
        check_trainer(config["trainer"])
        self.validation_share, self.distributes = fit.validation_share, fit.distributes

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything but the data that decides the results."""
        trainer = {k: v for k, v in self.config["trainer"].items() if k not in COSMETIC_SETTINGS}
        return {
            "feature": {"name": self.feature, **describe(self.frontend)},
            "model": self.config["model"],
            "audio": vars(self.preparation),
            "augment": self.config["augment"],
            "trainer": trainer,
            "seed": self.seed,
            "split_seed": self.config["split_seed"],
        }

    @cached_property
    def name(self) -> str:
        versions = [METHOD_VERSION, code_versions(self.frontend)]
        digest = fingerprint(self.settings, self.sample.study.id, versions)
        return f"{self.feature}-{self.model}-{digest[:8]}"

    def result_name(self, mp3_kbps: int | None) -> str:
        return f"{self.name}-mp3_{mp3_kbps}" if mp3_kbps else self.name

    def folder(self, fold: int | str, mp3_kbps: int | None = None) -> Path:
        return Path(self.config["out"]).expanduser() / self.result_name(mp3_kbps) / f"fold{fold}"

    def folds(self, asked: object) -> list[int | str]:
        """The folds that a `fold` setting names, each known to leave enough to train on."""
        has = self.sample.study.folds
        require(
            asked in ("all", "each") or (type(asked) is int and asked in has),
            f"fold={asked} is out of range. Use {', '.join(map(str, has))}, each, or all.",
        )
        chosen: list[Any] = [*has] if asked == "each" else [asked]
        for fold in chosen:
            self.split(fold)
        return chosen

    def split(self, fold: int | str) -> Split:
        table, seed = self.sample.study.table, self.config["split_seed"]
        return split_fold(table, fold, self.validation_share, seed)

    def new_detector(self) -> Detector:
        standardiser = Standardiser(self.shape, self.view.has_time_axis)
        classifier = self._new_classifier()
        return Detector(self.preparation, self.frontend, self.view, standardiser, classifier)

    def new_fit(self) -> Fit:
        return build(self.config["model"]["fit"], Fit)

    def _new_classifier(self) -> Classifier:
        return build(self.config["model"]["classifier"], Classifier, shape=tuple(self.shape))


def _construct(kind: Any, settings: dict[str, Any], group: str) -> Any:
    known = list(inspect.signature(kind).parameters)
    for key in settings:
        require(key in known, f"There is no {group}.{key}. There are: {', '.join(known)}.")
    return kind(**settings)
