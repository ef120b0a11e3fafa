"""Adapts a detector to another site, from a few of its recordings. Its weights stay as they are."""

import copy
from dataclasses import replace
from typing import Any

import pandas as pd

from voicedetect.corpora.base import Reader
from voicedetect.detector import Detector
from voicedetect.detector.checks import Limits
from voicedetect.detector.migrations import without_figures
from voicedetect.errors import require
from voicedetect.experiment import request
from voicedetect.experiment.fitting import Runner
from voicedetect.experiment.unheard import read_unheard
from voicedetect.protocol.overlap import audio_digests, speaker_digests
from voicedetect.protocol.study import counts, without
from voicedetect.protocol.targets.base import Aim, Target
from voicedetect.protocol.visits import adapt_joining, visit_numbers
from voicedetect.training.feature_cache import ExampleMemory
from voicedetect.training.trainer import Setup

FEWEST_SPEAKERS = 5
ONE_CLASS_AIM = 0.8  # near the best balanced accuracy, for AUCs from 0.8 to 0.9


def calibrated(
    original: Detector, config: request.Config, reader: Reader | None = None
) -> Detector:
    """A copy of the detector, with its rules and limits adapted to the speakers of `config`.

    The speakers of any earlier calibration count too, so two steps give the result of one.
    """
    data, setup = request.read_data(config, reader), Setup(request.section(config, "trainer"))
    unheard, detector = read_unheard(original, data, config), copy.deepcopy(original)
    corpus = without(unheard.corpus, _beyond_calibration(unheard.corpus.table, detector))
    target, earlier = detector.target, _earlier_calibration(detector)
    columns = ["path", "speaker", "label", "task", "date", "visit", *target.score_columns]
    before = [pd.DataFrame(earlier["scores"])] if earlier["scores"] else []
    classes = _classes_in_every_task(pd.concat([*before, corpus.table]), detector)
    is_few = ~target.groups(corpus.table["label"]).isin(classes)
    reason = f"of a class with under {FEWEST_SPEAKERS} speakers"
    corpus = without(corpus, is_few.map({True: reason, False: ""}))
    table, (asked, aim) = corpus.table, _aim(config, detector, classes)

    for model in detector.by_task().values():
        model.rule = {}
    scored = Runner(lambda: setup, data.cache, ExampleMemory()).score(detector, table, setup)
    # By number, as equal IDs in two tables were declared to be different people.
    step = len(detector.calibration_audio)
    speakers = [f"{step} {number}" for number in pd.factorize(scored["speaker"])[0]]
    anonymous = scored.assign(path="", speaker=speakers, date="", visit=visit_numbers(scored) + 1)
    everyone, answered = pd.concat([*before, anonymous[columns]], ignore_index=True), []
    for task, model in detector.by_task().items():
        own, new = (rows[rows["task"] == task] for rows in (everyone, scored))
        require(
            own[list(target.score_columns)].nunique().max() > 1,
            "The detector gives everyone here the same score, so no rule can be set. See its card.",
        )
        model.rule = target.adapt_rule(own, earlier["rules"][task], aim)
        answers = target.answers(own[list(target.score_columns)].to_numpy(), model.rule)
        answered.append(own.assign(**answers)[columns])
        if len(new):
            count, bandwidth_hz = new["speaker"].nunique(), model.preparation.bandwidth_hz
            local = Limits.around(new["facts"].tolist(), count, bandwidth_hz)
            model.limits = model.limits.widened(local)
    detector.joining = adapt_joining(pd.concat(answered), target, earlier["joining"], aim)

    audio = audio_digests(table, corpus.identity)
    detector.calibration_audio.append(audio)
    evidence = earlier | {"scores": everyone.to_dict("list")}
    detector.calibration_speakers.append(speaker_digests(table, audio["salt"]) | evidence)
    done = {"corpus": corpus.name, **counts(everyone, target), "left_out": dict(corpus.left_out)}
    detector.card = _card(detector, done | {"aim": aim, "aim_was_set": asked})
    data.cache.prune()
    return detector.to(original.device).eval()


def _earlier_calibration(detector: Detector) -> dict[str, Any]:
    """The `scores` of all local speakers so far, and the `rules` and `joining` before any."""
    if not detector.calibration_speakers:
        rules = {task: model.rule for task, model in detector.by_task().items()}
        return {"scores": {}, "rules": rules, "joining": detector.joining}
    private = detector.calibration_speakers[-1] or {}
    require(
        "scores" in private,
        "This detector has been calibrated before, and another calibration would forget those "
        "speakers, as their scores are not in a .private.json beside it. Put that file there, or "
        "calibrate the original detector on all the local speakers together.",
    )
    return {key: private[key] for key in ("scores", "rules", "joining")}


def _beyond_calibration(table: pd.DataFrame, detector: Detector) -> pd.Series:
    """Another site's room may be accepted, but not another sound or task."""
    reasons = []
    for task, facts in zip(table["task"], table["facts"], strict=True):
        limits = detector.by_task()[task].limits
        least = replace(Limits(0, kbps=0, plateau=1), voice=limits.voice, task=limits.task)
        reasons.append((least.objection(facts, 0) or "").partition(" (")[0])
    return pd.Series(reasons, table.index)


def _classes_in_every_task(table: pd.DataFrame, detector: Detector) -> list[str]:
    target, tasks = detector.target, list(detector.by_task())
    sizes = table.groupby(["task", target.groups(table["label"])])["speaker"].nunique()
    fewest = (
        sizes.unstack(fill_value=0).reindex(index=tasks, columns=target.classes, fill_value=0).min()
    )
    classes = list(fewest.index[fewest >= FEWEST_SPEAKERS])
    which = "a class" if target.positive else "each class" if target.output_shape else "their own"
    require(
        classes and (target.positive or len(classes) == len(target.classes)),
        f"Calibration needs at least {FEWEST_SPEAKERS} local speakers"
        + f" of {which}" * (not target.numeric)
        + f", with each of the tasks {', '.join(tasks)}" * (len(tasks) > 1)
        + f". There are {', '.join(f'{count} {name}' for name, count in fewest.items())}.",
    )
    return classes


def _aim(config: request.Config, detector: Detector, classes: list[str]) -> tuple[bool, Aim]:
    """Whether the user has set the aim, now or earlier; and it, or the usual for these classes."""
    target: Target = detector.target
    card, last = detector.card, detector.card.get("calibrations", [{}])[-1]
    own = last["aim"] if last.get("aim_was_set") else card.get("operating_point", {}).get("aim", {})
    aim = request.read_aim(config) or own
    require(target.positive or not aim, "A threshold is for target=pathology. Remove it.")
    possible = [rate for rate, label in target.recalls.items() if label in classes]
    for rate in aim:
        require(
            rate in possible,
            f"A {rate} of {aim[rate]:g} can only be set on {target.recalls[rate]} speakers. Add "
            f"{FEWEST_SPEAKERS} or more, or set threshold.{''.join(possible)} instead.",
        )
    usual = {possible[0]: ONE_CLASS_AIM} if target.positive and len(possible) == 1 else {}
    return bool(aim), aim or usual


def _card(detector: Detector, done: dict[str, Any]) -> dict[str, Any]:
    models = detector.by_task()
    done |= {
        "rules": {task or "any": model.rule for task, model in models.items()},
        "limits": {task or "any": model.limits.plain() for task, model in models.items()},
    }
    card = without_figures(detector.card)
    system = f"{card['system'].partition('-calibrated')[0]}-calibrated-{detector.digest()[:8]}"
    return card | {"system": system, "calibrations": [*card.get("calibrations", []), done]}
