"""Adapts a detector to another site, from a few of its recordings. Its weights stay as they are."""

import copy
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from voicedetect.backend.detector import TorchDetector
from voicedetect.errors import in_words, require
from voicedetect.experiment.config import EvaluateConfig, section
from voicedetect.experiment.evaluation import read_unseen
from voicedetect.experiment.fitting import Fitter
from voicedetect.protocol.overlap import audio_digests, speaker_digests
from voicedetect.protocol.study import counts, without
from voicedetect.protocol.targets.base import FEWEST_TO_CALIBRATE, OperatingPoint
from voicedetect.protocol.visits import adapt_task_fusion, visit_numbers
from voicedetect.runtime.card import without_figures
from voicedetect.runtime.limits import Limits
from voicedetect.training.trainer import Setup


def calibrated(original: TorchDetector, config: EvaluateConfig) -> TorchDetector:
    """A copy of the detector, with its rules and limits adapted to the speakers of `config`.

    The speakers of any earlier calibration count too, so two steps give the result of one.
    """
    corpus, detector = read_unseen(original, config).corpus, copy.deepcopy(original)
    corpus = without(corpus, _beyond_calibration(corpus.table, detector))
    target, models, earlier = detector.target, detector.models, _earlier_calibration(detector)
    before = [pd.DataFrame(earlier["scores"])] if earlier["scores"] else []
    sizes = _speakers_in_every_task(pd.concat([*before, corpus.table]), detector)
    asked = config.threshold.aim() or _earlier_aim(detector)
    aim = target.calibration_aim(asked, sizes)
    is_few = target.groups(corpus.table["label"]).map(sizes) < FEWEST_TO_CALIBRATE
    reason = f"of a class with under {FEWEST_TO_CALIBRATE} speakers"
    corpus = without(corpus, is_few.map({True: reason, False: ""}))

    for model in models.values():
        model.rule = {}
    fitter = Fitter(lambda: Setup(section(config.trainer, "trainer")), config.cache)
    scored, step = fitter.score(detector, corpus.table), len(detector.seen_audio)
    # By number, as equal IDs in two tables were declared to be different people.
    speakers = [f"{step} {number}" for number in pd.factorize(scored["speaker"])[0]]
    anonymous = scored.assign(path="", speaker=speakers, date="", visit=visit_numbers(scored) + 1)
    scores = list(target.score_columns)
    columns = ["path", "speaker", "task", "date", "visit", *target.label_columns, *scores]
    everyone, answered = pd.concat([*before, anonymous[columns]], ignore_index=True), []
    for task, rows in everyone.groupby("task"):
        require(
            rows[scores].nunique().max() > 1,
            "The detector gives everyone here the same score, so no rule can be set. See its card.",
        )
        rule = models[task].rule = target.adapt_rule(rows, earlier["rules"][task], aim)
        answered.append(rows.assign(**target.answers(rows[scores].to_numpy(), rule))[columns])
    for task, rows in scored.groupby("task"):
        count, bandwidth_hz = rows["speaker"].nunique(), detector.preparation.bandwidth_hz
        local = Limits.around(rows["stats"].tolist(), count, bandwidth_hz)
        models[task].limits = models[task].limits.widened(local)
    fusion = earlier["task_fusion"]
    detector.task_fusion = adapt_task_fusion(pd.concat(answered), target, fusion, aim)

    detector.seen_audio.append(audio := audio_digests(scored, corpus.identity))
    evidence = earlier | {"scores": everyone.to_dict("list")}
    detector.seen_speakers.append(speaker_digests(scored, audio["salt"]) | evidence)
    done: Any = {
        "corpus": corpus.name,
        **counts(everyone, target),
        "left_out": dict(corpus.left_out),
    }
    done |= {"aim": aim, "aim_was_set": bool(asked)}
    done["rules"] = {task or "any": model.rule for task, model in models.items()}
    done["limits"] = {task or "any": asdict(model.limits) for task, model in models.items()}
    card = detector.card = without_figures(detector.card)
    card["system"] = (
        f"{card['system'].partition('-calibrated')[0]}-calibrated-{detector.digest()[:8]}"
    )
    card["calibrations"] = [*card.get("calibrations", []), done]
    config.cache.prune()
    return detector.to(original.networks[0].device).eval()


def _earlier_calibration(detector: TorchDetector) -> dict[str, Any]:
    """The `scores` of all local speakers so far, and the `rules` and `task_fusion` before any."""
    if "calibrations" not in detector.card:
        rules = {task: model.rule for task, model in detector.models.items()}
        return {"scores": {}, "rules": rules, "task_fusion": detector.task_fusion}
    private = detector.seen_speakers[-1] or {}
    require(
        "scores" in private,
        "This detector has been calibrated before, and another calibration would forget those "
        "speakers, as their scores are not in a .private.json beside it. Put that file there, or "
        "calibrate the original detector on all the local speakers together.",
    )
    return {key: private[key] for key in ("scores", "rules", "task_fusion")}


def _earlier_aim(detector: TorchDetector) -> OperatingPoint:
    """The one that the user set in training or in a calibration."""
    if calibrations := detector.card.get("calibrations"):
        return calibrations[-1]["aim"] if calibrations[-1].get("aim_was_set") else {}
    return detector.card.get("operating_point", {}).get("aim", {})


def _beyond_calibration(table: pd.DataFrame, detector: TorchDetector) -> pd.Series:
    """Another site's room may be accepted, but not another sound or task."""
    reasons = []
    for task, stats in zip(table["task"], table["stats"], strict=True):
        limits = detector.models[task].limits
        least = replace(Limits(0, kbps=0, plateau=1), voice=limits.voice, task=limits.task)
        reasons.append(in_words(refusal.code) if (refusal := least.refusal(stats, 0)) else "")
    return pd.Series(reasons, table.index)


def _speakers_in_every_task(table: pd.DataFrame, detector: TorchDetector) -> dict[str, int]:
    classes, tasks = detector.target.classes, list(detector.models)
    sizes = table.groupby(["task", detector.target.groups(table["label"])])["speaker"].nunique()
    return sizes.unstack(fill_value=0).reindex(tasks, columns=classes, fill_value=0).min().to_dict()
