"""A corpus as a finished detector meets it: its own tasks, and speakers that it has not heard."""

from dataclasses import dataclass, replace

import pandas as pd

from voicedetect.corpora.base import Corpus
from voicedetect.corpora.screening import check_bandwidth
from voicedetect.detector import Detector
from voicedetect.errors import UnusableAudio, require
from voicedetect.experiment import request
from voicedetect.experiment.corpus import load_corpus
from voicedetect.parts import Spec, describe
from voicedetect.protocol.overlap import find_overlap
from voicedetect.protocol.study import without
from voicedetect.protocol.targets.base import Target


@dataclass(frozen=True)
class Unheard:
    corpus: Corpus
    target: Target
    speakers_left_out: int
    checked: str  # how they were recognised


def read_unheard(detector: Detector, data: request.Data, config: request.Config) -> Unheard:
    same_speakers = config["same_speakers"]
    require(isinstance(same_speakers, bool | None), "same_speakers must be true or false.")
    target = _with_column(detector.target, config)
    corpus = _of_known_tasks(load_corpus(data, target), detector)
    check_bandwidth(table := corpus.table, detector.preparation.bandwidth_hz)
    trained = detector.training_audio, detector.training_speakers
    overlap = find_overlap(*trained, table, corpus.identity, same_speakers)
    reasons = overlap.known.map({True: "of a training speaker", False: ""})
    for heard in zip(detector.calibration_audio, detector.calibration_speakers, strict=True):
        known = find_overlap(*heard, table, corpus.identity, same_speakers, False).known
        reasons = reasons.mask(known, "of a speaker that it was calibrated on")
    require(
        (reasons == "").any(),
        "The detector was trained or calibrated on every speaker here, so nobody is left. "
        "Use other speakers. `voicedetect predict` scores anyone, without metrics.",
    )
    left_out = int(table.loc[reasons != "", "speaker"].nunique())
    return Unheard(without(corpus, reasons), target, left_out, overlap.checked)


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
