"""Reads and screens the corpus that the settings name."""

import logging
from dataclasses import replace

from voicedetect.corpora import screening
from voicedetect.corpora.base import Corpus
from voicedetect.corpora.headers import ignored_note
from voicedetect.errors import some_of
from voicedetect.experiment.config import Config
from voicedetect.protocol.study import Study, labelled, with_every_label
from voicedetect.protocol.targets.base import Target
from voicedetect.results import terminal, wording

log = logging.getLogger(__name__)


def survey_corpus(config: Config, target: Target) -> Corpus:
    """Reads the corpus with the target's labels, and measures every recording."""
    each = [labelled(config.reader.read_for(config.cache, t.column), t) for t in target.singles]
    ignored = [name for name in each[0].ignored if all(name in other.ignored for other in each)]
    corpus = replace(with_every_label(each, target), notes=each[0].notes + ignored_note(ignored))
    return screening.survey(corpus, config.cache)


def load_corpus(config: Config, target: Target, quiet: bool = False) -> Corpus:
    """Reads and screens the config's corpus, and logs what it left out unless `quiet`."""
    surveyed = survey_corpus(config, target)
    remarks = screening.remarks(surveyed)
    more = [f"{len(remarks) - 3} more have remarks, which `inspect` shows."] * (len(remarks) > 3)
    for line in [] if quiet else [*surveyed.notes, *remarks[:3], *more]:
        log.info(line)
    corpus = screening.usable(surveyed, config.skip_unusable)
    if not quiet and (lines := screening.problem_lines(surveyed.table)):
        log.info("\n".join(["Left out as unusable:", *lines]))
    if not quiet and (clipped := screening.clipped_paths(corpus.table)):
        log.info("%d clipped recording(s) are kept: %s.", len(clipped), some_of(clipped, 3))
    return corpus


def announce(study: Study) -> None:
    """Logs the study's speakers, recordings and folds."""
    account = study.account()
    lines = [wording.describe_study(account), *wording.describe_left_out(account["left_out"])]
    lines += wording.describe_raters(account)
    log.info(terminal.wrapped(*lines, wording.SYNTHETIC if account["synthetic"] else ""))
