"""A finished detector on a corpus, without the speakers that it was trained on."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch

from voicedetect.corpora.base import Corpus, Reader
from voicedetect.corpora.screening import check_bandwidth
from voicedetect.detector import Detector
from voicedetect.errors import UnusableAudio, require
from voicedetect.experiment import request
from voicedetect.experiment.corpus import announce, load_corpus
from voicedetect.experiment.fitting import Runner, environment
from voicedetect.parts import Spec, describe
from voicedetect.protocol.cohorts import select_cohort
from voicedetect.protocol.overlap import find_overlap
from voicedetect.protocol.study import Study, without
from voicedetect.protocol.targets.base import Target
from voicedetect.results import files as results
from voicedetect.results.controls import cross_validated_controls
from voicedetect.results.summary import require_room_for_summaries
from voicedetect.results.tested import tested_tables
from voicedetect.training.feature_cache import ExampleMemory
from voicedetect.training.trainer import Setup


@dataclass(frozen=True)
class Evaluation:
    detector: Detector
    study: Study
    data: request.Data
    setup: Setup
    mp3_rates: tuple[int, ...]
    speakers_left_out: int
    checked: str
    config: request.Config  # only to be stored

    @classmethod
    def plan(cls, detector: Detector, config: request.Config, reader: Reader | None = None) -> Self:
        data, same_speakers = request.read_data(config, reader), config["same_speakers"]
        require(isinstance(same_speakers, bool | None), "same_speakers must be true or false.")
        rates, setup = request.read_mp3_rates(config), Setup(request.section(config, "trainer"))
        target, protocol = _with_column(detector.target, config), data.protocol
        corpus = _of_known_tasks(load_corpus(data, target), detector)
        check_bandwidth(table := corpus.table, detector.preparation.bandwidth_hz)
        overlap = find_overlap(
            detector.training_audio,
            detector.training_speakers,
            table,
            corpus.identity,
            same_speakers,
        )
        require(
            not overlap.known.all(),
            "The detector was trained on every speaker here, so nobody is left to test on. "
            "Use other speakers, or `voicedetect predict` for scores without metrics.",
        )
        unseen, left_out = select_cohort(
            table[~overlap.known],
            target,
            protocol.cohort,
            protocol.split_seed,
            protocol.speakers_per_class,
        )
        left_out += Counter({"of a training speaker": int(overlap.known.sum())})
        scheme = "all tested once, by a detector trained elsewhere"
        study = Study(corpus, target, unseen.assign(fold=0), protocol.cohort, scheme, left_out)
        announce(study)
        known = int(table.loc[overlap.known, "speaker"].nunique())
        return cls(detector, study, data, setup, rates, known, overlap.checked, config)

    @property
    def name(self) -> str:
        card = self.detector.card
        return f"{card['system']}-fold{card['fold']}-on-{self.study.id[:8]}"

    def run(self, out: Path, folder: Path) -> None:
        """`folder` is `out` itself, or in it."""
        places = {
            rate: folder / f"mp3_{rate}" if rate else folder for rate in [None, *self.mp3_rates]
        }
        descriptions = {rate: self._description(rate) for rate in places}
        require_room_for_summaries(out)
        for rate, place in places.items():
            results.require_room(place, descriptions[rate])
        table, target, device = self.study.table, self.study.target, self.detector.device
        controls = cross_validated_controls(table, target, self.data.protocol.split_seed)
        runner = Runner(lambda: self.setup, self.data.cache, ExampleMemory())
        for rate, place in places.items():
            predictions = runner.test(self.detector, table, self.setup, rate)
            joining = self.detector.joining if self.study.has_visits else None
            tables, metrics = tested_tables(predictions, controls, target, joining)
            config = {**self.config, "mp3_kbps": rate}
            results.write_result(place, descriptions[rate] | metrics, config, tables)
        self.data.cache.prune()
        self.detector.to(device)  # Lightning leaves it on the CPU

    def _description(self, mp3_kbps: int | None) -> dict[str, Any]:
        card = self.detector.card
        return {
            **{key: card[key] for key in ("feature", "model", "settings")},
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
                "training_speakers_left_out": self.speakers_left_out,
                "checked": self.checked,
            },
            "environment": environment(torch.device(self.setup.device_type)),
        }


def _with_column(target: Target, config: request.Config) -> Target:
    if (column := request.section(config, "target")["column"]) is None:
        return target
    require(target.column, "This detector's target is the label. Use data.columns.label instead.")
    return Spec.from_plain(describe(target).plain() | {"column": column}).build(Target)


def _of_known_tasks(corpus: Corpus, detector: Detector) -> Corpus:
    """Each row under the detector's own name for its task."""
    table, tasks, reasons = corpus.table, [], []
    beside = set(table["task"])
    for named, facts in zip(table["task"], table["facts"], strict=True):
        try:
            tasks.append(detector.task_for(named, beside, facts))
            reasons.append("")
        except UnusableAudio as problem:
            tasks.append("")
            reasons.append(str(problem))
    renamed = replace(corpus, table=table.assign(task=tasks))
    return without(renamed, pd.Series(reasons, table.index))
