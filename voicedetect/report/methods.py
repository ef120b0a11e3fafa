"""A methods paragraph, built from the settings that the results recorded."""

from typing import Any

from voicedetect.parts.stored import without_local_paths
from voicedetect.results import wording
from voicedetect.results.folder import CONTROL_PREFIX
from voicedetect.results.intervals import RESAMPLES
from voicedetect.results.summary import Summary

_CORPORA = {
    "svd": "the Saarbrücken Voice Database (Pützer and Barry)",
    "voiced": "VOICED (Cesari et al.)",
    "hupa": "the HUPA database (Universidad Politécnica de Madrid)",
    "demo": "a synthetic corpus",
    "manifest": "a manifest of recordings",
}
_COHORTS = {
    "balanced": "equal numbers of speakers in both classes, at their earliest visit",
    "balanced_sex": "equal numbers of speakers in both classes within each sex",
    "matched": "speakers matched between the classes on sex and five-year age band",
    "all": "every usable recording",
    "as given": "the rows as given",
}


def methods_paragraph(summary: Summary) -> str:
    study, records = summary.study, [system.record for system in summary.results.systems]
    task = f" (task: {study['task']})" if study["task"] else ""
    controls = [c.name.removeprefix(CONTROL_PREFIX) for c in summary.results.controls]
    versions = sorted({record["environment"]["versions"]["voicedetect"] for record in records})
    sentences = [
        f"From {_CORPORA.get(study['corpus'], study['corpus'])}{task} we took "
        f"{_COHORTS[study['cohort']]}: {wording.count_speakers(study)} with "
        f"{sum(study['recordings'].values())} recordings.",
        *wording.describe_left_out(study["left_out"]),
        f"The split was: {study['scheme']}.",
        *dict.fromkeys(
            _evaluated(record["evaluation"]) for record in records if "evaluation" in record
        ),
        *dict.fromkeys(_prepared(record["settings"]["audio"]) for record in records),
        "Everything fitted, standardisation and early stopping included, saw training speakers "
        f"only. {summary.target.classes[-1].capitalize()} is the positive class. Metrics are per "
        f"recording and {'pooled' if study.get('pooled') else 'averaged'} over folds, with 95% "
        f"intervals from a Bayesian bootstrap of the speakers within each class ({RESAMPLES} "
        "draws, with half an imagined speaker per class at either extreme). Balanced accuracies "
        "were compared by McNemar's test summed by speaker, with Holm's correction.",
        f"As controls, {', '.join(controls)} were each used alone, in a logistic regression or, "
        "where clearly better on training speakers, a small decision tree." * bool(controls),
        f"The software was voicedetect {' and '.join(versions)}.",
    ]
    return " ".join(filter(None, sentences))


def describe_system(record: dict[str, Any]) -> str:
    settings = without_local_paths(record["settings"])
    model, rate = settings["model"], record["mp3_kbps"]
    in_epochs = {"epochs", "finetune"} & set(record.get("fit", {}))
    parts = [
        f"Front end: {_component(settings['feature'])}",
        f"View: {_component(model['view'])}",
        f"Classifier: {_component(model['classifier'])}",
        f"Fit: {_component(model['fit'])}",
        f"Fine-tuning: {_component(settings['finetune'])}" if settings["finetune"] else "",
        f"Trainer: {_values(settings['trainer'])}" if in_epochs and settings["trainer"] else "",
        f"Audio: {_values(settings['audio'])}",
        f"Augmentation: {_values(settings['augment'])}" if settings["augment"] else "",
        f"Tested on MP3 at {rate} kb/s" if rate else "",
        f"Seed {settings['seed']}" if settings["seed"] is not None else "",
        f"Run on {record['environment']['device']}.",
    ]
    return ". ".join(filter(None, parts))


def _prepared(audio: dict[str, Any]) -> str:
    steps = [
        "mixed to mono",
        "resampled to 16 kHz",
        *["trimmed of silence at both ends"] * audio["trim"],
        *["cut at long pauses"] * (audio["trim"] and audio.get("find_voice", False)),
        *[f"high-passed at {audio.get('low_cut_hz')} Hz"] * bool(audio.get("low_cut_hz")),
        *["normalised in level"] * audio["normalize"],
    ]
    return f"Audio was {', '.join(steps)} and used up to {audio['bandwidth_hz']} Hz."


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
