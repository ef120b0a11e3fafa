"""A methods paragraph, built from the settings that the results recorded."""

from typing import Any

from voicedetect.components.settings import flatten, without_local_paths
from voicedetect.results import wording
from voicedetect.results.folder import CONTROL_PREFIX, SystemResult
from voicedetect.results.intervals import RESAMPLES
from voicedetect.results.summary import Summary

_CORPORA = {
    "svd": "the Saarbrücken Voice Database (Pützer and Barry)",
    "voiced": "VOICED (Cesari et al.)",
    "hupa": "the HUPA database (Universidad Politécnica de Madrid)",
    "pvqd": "the Perceptual Voice Qualities Database (Walden)",
    "several": "several corpora",
    "demo": "a synthetic corpus",
    "manifest": "a manifest of recordings",
}
_COHORTS = {
    "balanced": "equal numbers of speakers in each class",
    "balanced_sex": "equal numbers of speakers in each class within each sex",
    "matched": "speakers matched between the classes on sex and five-year age band",
    "all": "every usable recording",
    "as given": "the rows as given",
}


def methods_paragraph(summary: Summary) -> str:
    """Writes a study's methods, as a paragraph for a paper."""
    study, records = summary.study, [system.record for system in summary.results.systems]
    task = f" (task: {study['task']})" if study["task"] else ""
    controls = [c.name.removeprefix(CONTROL_PREFIX) for c in summary.results.controls]
    versions = sorted({record["environment"]["versions"]["voicedetect"] for record in records})
    target, words, is_pooled = summary.target, summary.target.wording, study.get("pooled")
    has_later_visits = any("earliest visit" in reason for reason in study["left_out"])
    visit = ", each at their earliest visit" if has_later_visits else ""
    sentences = [
        f"From {_CORPORA.get(study['corpus'], study['corpus'])}{task} we took "
        f"{_COHORTS[study['cohort']]}{visit}: {wording.count_speakers(study)} with "
        f"{sum(study['recordings'].values())} recordings.",
        f"The target was {study['column']}." if study.get("column") else "",
        *wording.describe_raters(study),
        *wording.describe_left_out(study["left_out"]),
        f"The split was: {study['scheme']}.",
        *dict.fromkeys(
            _evaluated(record["evaluation"]) for record in records if "evaluation" in record
        ),
        *dict.fromkeys(_prepared(record["settings"]["audio"]) for record in records),
        "Everything fitted or chosen, standardisation and early stopping included, saw training "
        "speakers only.",
        words.methods,
        f"Metrics are per recording{', and also per visit,' if summary.visits else ''} and "
        f"{'pooled' if is_pooled else 'averaged'} over folds, with 95% intervals from a Bayesian "
        f"bootstrap of {words.resampled} ({RESAMPLES} draws, with a pseudo-count of 0.5 at either "
        "extreme).",
    ]
    if target.adjusted_metrics and not summary.unadjusted:
        sentences.append(
            "Adjusted figures used overlap weights, from a logistic regression of the class on "
            f"{'site, ' if is_pooled else ''}sex and a five-knot spline of age."
        )
    sentences.append(
        f"Systems were compared on {target.metric(target.headline).spoken} by {words.paired_test}, "
        "with Holm's correction."
    )
    if controls:
        sentences.append(
            f"As controls, {', '.join(controls)} were each used alone, in {words.control_model} "
            "or, where clearly better on training speakers, a small decision tree."
        )
    sentences.append(f"The software was voicedetect {' and '.join(versions)}.")
    return " ".join(filter(None, sentences))


def describe_system(system: SystemResult) -> str:
    """Lists the settings of one system."""
    record = system.record
    chosen = "; ".join(_values(choice) for choice in record["tuned_by_fold"])
    settings = without_local_paths(record["settings"])
    model, rate = settings["model"], record["mp3_kbps"]
    in_epochs = any(key.endswith("epochs") for key in flatten(record.get("fit", {})))
    parts = [
        f"Front end: {_component(settings['feature'])}",
        f"View: {_component(model['view'])}",
        f"Classifier: {_component(model['classifier'])}",
        f"Fit: {_component(model['fit'])}",
        f"Fine-tuning: {_component(settings['finetune'])}" if settings["finetune"] else "",
        f"Trainer: {_values(settings['trainer'])}" if in_epochs and settings["trainer"] else "",
        f"Audio: {_values(settings['audio'])}",
        f"Augmentation: {_values(settings['augment'])}" if settings["augment"] else "",
        f"Tuned among training speakers over {_values(settings['tune'])}; the folds chose {chosen}"
        if chosen
        else "",
        f"Threshold set among training speakers for {_values(aim)}"
        if (aim := settings.get("threshold"))
        else "",
        f"The mean of {len(system.runs)} runs with other seeds" if system.runs else "",
        "Training speakers were weighted for age and sex" if "weighting" in settings else "",
        f"Tested on MP3 at {rate} kb/s" if rate else "",
        f"Seed {settings['seed']}" if settings["seed"] is not None else "",
        f"Run on {record['environment']['device']}.",
    ]
    return ". ".join(filter(None, parts))


def _prepared(audio: dict[str, Any]) -> str:
    steps = [
        "mixed to mono",
        "resampled to 16 kHz",
        "trimmed of silence at both ends" if audio["trim"] else "",
        "cut at long pauses" if audio["trim"] and audio.get("find_voice") else "",
        f"high-passed at {audio['low_cut_hz']} Hz" if audio.get("low_cut_hz") else "",
        "normalised in level" if audio["normalize"] else "",
    ]
    done = ", ".join(filter(None, steps))
    return f"Audio was {done} and used up to {audio['bandwidth_hz']} Hz."


def _evaluated(evaluation: dict[str, Any]) -> str:
    return (
        f"The detector was trained on {evaluation['trained_on']['corpus']}; "
        f"{evaluation['training_speakers_left_out']} of its training speakers were left out here, "
        f"recognised {evaluation['checked']}. The controls were cross-validated within this corpus."
    )


def _component(spec: dict[str, Any]) -> str:
    kind, values = spec["part"].rpartition(".")[2], _values(spec)
    return f"{kind} ({values})" if values else kind


def _values(spec: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if not isinstance(value, dict):
            return str(value)
        return _component(value) if "part" in value else f"{{{_values(value)}}}"

    shown = {k: v for k, v in spec.items() if k not in ("part", "name") and v is not None}
    return ", ".join(f"{key} {text(value)}" for key, value in shown.items())
