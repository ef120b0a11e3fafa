"""The corpus and the protocol that the settings name."""

import logging
from dataclasses import fields
from typing import Any

from voicedetect.analysis import wording
from voicedetect.cache import Cache
from voicedetect.components import build
from voicedetect.corpora import screening
from voicedetect.corpora.base import Corpus, Reader
from voicedetect.errors import require, some_of
from voicedetect.protocol.study import Protocol
from voicedetect.training.sample import Sample

log = logging.getLogger(__name__)


def survey_corpus(config: dict[str, Any]) -> Corpus:
    cache = Cache(config["cache_dir"])
    return screening.survey(build(config["data"], Reader).read(cache), cache)


def load_corpus(config: dict[str, Any]) -> Corpus:
    require(isinstance(config["skip_unusable"], bool), "skip_unusable must be true or false.")
    surveyed = survey_corpus(config)
    corpus = screening.usable(surveyed, config["skip_unusable"])
    if lines := screening.problem_lines(surveyed.table):
        log.info("\n".join(["Left out as unusable:", *lines]))
    if clipped := screening.clipped_paths(corpus.table):
        log.info("%d clipped recording(s) are kept: %s.", len(clipped), some_of(clipped, 3))
    return corpus


def protocol_of(config: dict[str, Any]) -> Protocol:
    return Protocol(**{f.name: config[f.name] for f in fields(Protocol) if f.name in config})


def announce(sample: Sample) -> None:
    account = sample.account()
    lines = [wording.describe_study(account), *wording.describe_left_out(account["left_out"])]
    log.info("\n".join(lines + [wording.SYNTHETIC] * account["synthetic"]))
