"""A finished detector on a corpus, without the speakers that it was trained on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from voicedetect.backend.detector import TorchDetector
from voicedetect.components import Spec, describe
from voicedetect.corpora.base import Corpus
from voicedetect.corpora.screening import check_bandwidth
from voicedetect.errors import UnusableAudio, require
from voicedetect.experiment.config import EvaluateConfig, section, target_spec
from voicedetect.experiment.corpus import announce, load_corpus
from voicedetect.experiment.fitting import Fitter, environment
from voicedetect.protocol.overlap import find_overlap
from voicedetect.protocol.study import Study, select_cohort, without
from voicedetect.protocol.targets.base import Target
from voicedetect.results import files as results
from voicedetect.results.controls import cross_validated_controls
from voicedetect.results.summary import require_room_for_summaries
from voicedetect.training.trainer import Setup


@dataclass(frozen=True)
class Unseen:
    """A corpus in a detector's own tasks, without the speakers that it has been fitted to."""

    corpus: Corpus
    speakers_left_out: int
    checked: str  # how they were recognised


def read_unseen(detector: TorchDetector, config: EvaluateConfig) -> Unseen:
    """Reads the corpus of `config` for a finished detector."""
    corpus = _in_known_tasks(_with_labels(detector.target, config), detector)
    check_bandwidth(table := corpus.table, detector.preparation.bandwidth_hz)
    trained, *calibrated = (
        find_overlap(*digests, table, corpus.identity, config.same_speakers, not at)
        for at, digests in enumerate(zip(detector.seen_audio, detector.seen_speakers, strict=True))
    )
    reasons = trained.known.map({True: "of a training speaker", False: ""})
    for overlap in calibrated:
        reasons = reasons.mask(overlap.known, "of a speaker that it was calibrated on")
    require(
        (reasons == "").any(),
        "The detector was trained or calibrated on every speaker here, so nobody is left. "
        "Use other speakers. `voicedetect predict` scores anyone, without metrics.",
    )
    left_out = int(table.loc[reasons != "", "speaker"].nunique())
    return Unseen(without(corpus, reasons), left_out, trained.checked)


def _with_labels(target: Target, config: EvaluateConfig) -> Corpus:
    """The labels may be in columns of other names than in training."""
    if (column := section(config.target, "target").get("column")) is None:
        return load_corpus(config, target)
    require(target.column, "This detector's target is the label. Use data.columns.label instead.")
    count = len(target.singles)
    message = f"target.column must name {count} column(s), in the detector's order."
    require(count == (len(column) if isinstance(column, list) else 1), message)
    local = target_spec(Spec.from_dict(describe(target).to_dict() | {"column": column})).build(
        Target
    )
    corpus = load_corpus(config, local)
    names = dict(zip(local.label_columns, target.label_columns, strict=True))
    return replace(corpus, table=corpus.table.rename(columns=names))


def _in_known_tasks(corpus: Corpus, detector: TorchDetector) -> Corpus:
    """Each row under the detector's own name for its task."""
    table, tasks, reasons = corpus.table, [], []
    named = set(table["task"])
    for task, stats in zip(table["task"], table["stats"], strict=True):
        try:
            tasks.append(detector.model_for(task, named, stats).task)
            reasons.append("")
        except UnusableAudio as problem:
            tasks.append("")
            reasons.append(str(problem))
    return without(replace(corpus, table=table.assign(task=tasks)), pd.Series(reasons, table.index))


class Evaluation:
    """Reads and checks the corpus when it is made. `run` then tests the detector on it."""

    def __init__(self, detector: TorchDetector, config: EvaluateConfig) -> None:
        self.detector, self.config, self.rates = detector, config, [None, *config.mp3_rates]
        self.setup, protocol = Setup(section(config.trainer, "trainer")), config.protocol
        self.unseen = read_unseen(detector, config)
        corpus, target = self.unseen.corpus, detector.target
        table, left_out = select_cohort(
            corpus.table, target, protocol.cohort, protocol.split_seed, protocol.speakers_per_class
        )
        scheme = "all tested once, by a detector trained elsewhere"
        self.study = Study(corpus, target, table.assign(fold=0), protocol.cohort, scheme, left_out)
        self.name = f"{detector.card['system']}-fold{detector.card['fold']}-on-{self.study.id[:8]}"
        announce(self.study)

    def run(self, out: Path, folder: Path) -> None:
        """Writes the results into `folder`, which is `out` itself or in it."""
        places = {rate: folder / f"mp3_{rate}" if rate else folder for rate in self.rates}
        descriptions = {rate: self._description(rate) for rate in places}
        require_room_for_summaries(out)
        for rate, place in places.items():
            results.require_room(place, descriptions[rate])
        detector, table, config = self.detector, self.study.table, self.config
        controls = cross_validated_controls(table, detector.target, config.split_seed)
        fitter, device = Fitter(lambda: self.setup, config.cache), detector.networks[0].device
        for rate, place in places.items():
            predictions = fitter.test(detector, table, self.setup, rate)
            fusion = detector.task_fusion if self.study.has_visits else None
            tables, metrics = results.tested_tables(predictions, controls, detector.target, fusion)
            given = config.given | {"mp3_kbps": rate}
            results.write_result(place, descriptions[rate] | metrics, given, tables)
        config.cache.prune()
        detector.to(device)  # Lightning leaves it on the CPU

    def _description(self, mp3_kbps: int | None) -> dict[str, Any]:
        card = self.detector.card
        return {
            "feature": card["feature"],
            "model": card["model"],
            "settings": card["settings"],
            "system": f"{self.name}-mp3_{mp3_kbps}" if mp3_kbps else self.name,
            "detector": self.detector.digest(),
            "chosen": card.get("chosen", []),
            "fold": 0,
            "mp3_kbps": mp3_kbps,
            "study": self.study.account(),
            "protocol": {},
            "evaluation": {
                "trained_on": card["study"],
                "fold": card["fold"],
                "calibrated": "calibrations" in card,
                "training_speakers_left_out": self.unseen.speakers_left_out,
                "checked": self.unseen.checked,
            },
            "environment": environment(torch.device(self.setup.device_type)),
        }
