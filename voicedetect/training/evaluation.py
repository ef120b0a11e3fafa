"""A finished detector on a corpus, without the speakers that it was trained on."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voicedetect.analysis.controls import cross_validated_controls
from voicedetect.analysis.metrics import fold_metrics
from voicedetect.analysis.results import write_result
from voicedetect.cache import Cache
from voicedetect.corpora.base import Corpus
from voicedetect.corpora.screening import check_bandwidth
from voicedetect.detector import Detector
from voicedetect.errors import require
from voicedetect.protocol.cohorts import select_cohort
from voicedetect.protocol.overlap import find_overlap
from voicedetect.protocol.study import Protocol, Study
from voicedetect.training.extraction import Extractor
from voicedetect.training.sample import Sample
from voicedetect.training.scoring import environment, score_table


@dataclass(frozen=True)
class Evaluation:
    detector: Detector
    sample: Sample
    speakers_left_out: int
    checked: str

    @classmethod
    def plan(
        cls, detector: Detector, corpus: Corpus, protocol: Protocol, same_speakers: bool | None
    ) -> "Evaluation":
        require(isinstance(same_speakers, bool | None), "same_speakers must be true or false.")
        table = corpus.table
        check_bandwidth(table, detector.preparation.bandwidth_hz)
        overlap = find_overlap(detector.training_digests, table, corpus.identity, same_speakers)
        require(
            not overlap.known.all(),
            "The detector was trained on every speaker here, so nobody is left to test on. "
            "Use other speakers, or `voicedetect predict` for scores without metrics.",
        )
        unseen, left_out = select_cohort(
            table[~overlap.known], protocol.cohort, protocol.split_seed, protocol.speakers_per_class
        )
        left_out += Counter({"of a training speaker": int(overlap.known.sum())})
        scheme = "all tested once, by a detector trained elsewhere"
        study = Study(unseen.assign(fold=0), protocol.cohort, scheme, left_out)
        known = int(table.loc[overlap.known, "speaker"].nunique())
        return cls(detector, Sample(corpus, study), known, overlap.checked)

    @property
    def name(self) -> str:
        card = self.detector.card
        return f"{card['system']}-fold{card['fold']}-on-{self.sample.study.id[:8]}"

    def run(self, folder: Path, config: dict[str, Any], mp3_kbps: int | None) -> dict[str, Any]:
        detector, table, card = self.detector, self.sample.study.table, self.detector.card
        cache = Cache(config["cache_dir"])
        extractor = Extractor(detector.frontend, detector.preparation, cache, detector.device)
        predictions = score_table(detector, extractor, table, mp3_kbps)
        controls = cross_validated_controls(table, config["split_seed"])
        record = {
            **{key: card[key] for key in ("feature", "model", "settings")},
            "system": f"{self.name}-mp3_{mp3_kbps}" if mp3_kbps else self.name,
            "fold": 0,
            "mp3_kbps": mp3_kbps,
            "study": self.sample.account(),
            "evaluation": {
                "trained_on": card["study"],
                "training_speakers_left_out": self.speakers_left_out,
                "checked": self.checked,
            },
            "environment": environment(detector.device),
            **fold_metrics(predictions, controls),
        }
        write_result(folder, record, {**config, "mp3_kbps": mp3_kbps}, predictions, controls)
        return record
