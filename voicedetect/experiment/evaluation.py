"""A finished detector on a corpus, without the speakers that it was trained on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from voicedetect.corpora.base import Reader
from voicedetect.detector import Detector
from voicedetect.experiment import request
from voicedetect.experiment.corpus import announce
from voicedetect.experiment.fitting import Runner, environment
from voicedetect.experiment.unheard import read_unheard
from voicedetect.protocol.cohorts import select_cohort
from voicedetect.protocol.study import Study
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
        data, rates = request.read_data(config, reader), request.read_mp3_rates(config)
        setup, protocol = Setup(request.section(config, "trainer")), data.protocol
        unheard = read_unheard(detector, data, config)
        corpus, target = unheard.corpus, unheard.target
        table, left_out = select_cohort(
            corpus.table, target, protocol.cohort, protocol.split_seed, protocol.speakers_per_class
        )
        scheme = "all tested once, by a detector trained elsewhere"
        study = Study(corpus, target, table.assign(fold=0), protocol.cohort, scheme, left_out)
        announce(study)
        known, checked = unheard.speakers_left_out, unheard.checked
        return cls(detector, study, data, setup, rates, known, checked, config)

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
                "calibrated": bool(self.detector.calibration_audio),
                "training_speakers_left_out": self.speakers_left_out,
                "checked": self.checked,
            },
            "environment": environment(torch.device(self.setup.device_type)),
        }
