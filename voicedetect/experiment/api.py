"""The functions that `import voicedetect` offers. The command line runs the same jobs."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.backend.detector import TorchDetector
from voicedetect.backend.devices import choose_device
from voicedetect.errors import UnusableAudio, UserError, require
from voicedetect.experiment.config import EvaluateConfig, TrainConfig, spec_of
from voicedetect.experiment.keywords import Feature, Model, Recordings, Settings, compose_keywords
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.results import terminal, wording
from voicedetect.results.summary import Summary, joined, write_summaries
from voicedetect.runtime.detector import Detector
from voicedetect.runtime.model import chunks
from voicedetect.runtime.sources import Sources, list_sources, read

if TYPE_CHECKING:
    from pytorch_lightning import Callback

    from voicedetect.experiment.job import Job

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True, repr=False)
class Results:
    """The tables of a study, as in its CSV files. Printing it shows the command line's summary.

    Attributes:
        summary: A row for the system and then for each control, for each rating in turn.
        predictions: A row for each tested recording.
        comparisons: The paired tests of the system.
        subgroups: Its results by sex, age, task, site and diagnosis.
        visits: A row for each visit, if any has several recordings.
        cautions: What to know before quoting a figure.
    """

    summary: pd.DataFrame
    predictions: pd.DataFrame
    comparisons: pd.DataFrame
    subgroups: pd.DataFrame
    visits: pd.DataFrame | None
    cautions: list[str]
    _text: str

    def __repr__(self) -> str:
        return self._text


def cross_validate(
    data: Recordings | None = None,
    *,
    feature: Feature = None,
    model: Model = None,
    experiment: str | None = None,
    settings: Settings = None,
    callbacks: Sequence["Callback"] = (),
    out: Folder = None,
    config_dir: Folder = None,
) -> Results:
    """Trains and tests one system on every fold, by speaker.

    Args:
        data: A manifest's path, a DataFrame like one, a `Reader`, or a dictionary of several
            corpora by name. Without it, the synthetic demo is used.
        feature: A front end's name, as on the command line, or a `FrontEnd` class.
        model: A classifier's name, or a `Classifier` class.
        experiment: A recipe, such as "best".
        settings: Any other keys of the command line, such as {"cohort": "matched"}.
        callbacks: Lightning's callbacks.
        out: A results folder, in which finished folds are skipped. Without it, nothing is kept.
        config_dir: A folder with YAML files of your own.

    Example:
        >>> results = cross_validate("my.csv", feature="wsn", settings={"feature.T_ms": 100})
        >>> results.summary["balanced_accuracy"]
    """
    from voicedetect.experiment.finishing import finish

    named = {"feature": feature, "model": model, "experiment": experiment, "out": out}
    with _jobs(data, "each", named, settings, callbacks, config_dir) as jobs:
        require(jobs[0].fold != "all", "fold=all tests nobody. Use `fit` for a final detector.")
        for job in jobs:
            job.run()
        names = [jobs[0].result_name(rate) for rate in jobs[0].tests]
        return _results(finish(jobs[0].out, jobs), names)


def fit(
    data: Recordings | None = None,
    *,
    feature: Feature = None,
    model: Model = None,
    experiment: str | None = None,
    settings: Settings = None,
    callbacks: Sequence["Callback"] = (),
    out: Folder = None,
    config_dir: Folder = None,
) -> TorchDetector:
    """Trains one detector on the whole cohort. It takes the arguments of `cross_validate`.

    Its card has the cross-validated figures if `cross_validate` has run with the same `out`.

    Example:
        >>> fit("my.csv", feature="mfcc", model="svm").save("model.ckpt")
    """
    from voicedetect.experiment.finishing import finish

    named = {"feature": feature, "model": model, "experiment": experiment, "out": out}
    with _jobs(data, "all", named, settings, callbacks, config_dir) as (job, *others):
        require(not others, "fit makes one detector. Remove the fold setting, or name one fold.")
        job.run()
        finish(job.out, [job])
        return Detector.load(job.folder() / "model.ckpt")


def evaluate(
    detector: TorchDetector | str | os.PathLike[str],
    data: Recordings | None = None,
    *,
    settings: Settings = None,
    out: Folder = None,
) -> Results:
    """Tests a detector on a corpus, without the speakers that it was trained on.

    Args:
        detector: A detector, or its checkpoint.
        data: As for `cross_validate`.
        settings: The keys of `voicedetect evaluate`, such as {"same_speakers": False}.
        out: A folder in which to keep the results.

    Example:
        >>> print(evaluate("model.ckpt", "other.csv"))
    """
    from voicedetect.experiment.evaluation import Evaluation

    with _keywords({"out": out}, settings) as keywords:
        config = compose_keywords("evaluate", EvaluateConfig, data, keywords)
        evaluation = Evaluation(_loaded(detector), config)
        evaluation.run(config.folder, config.folder)
        summaries = [
            s for s in write_summaries(config.folder) if evaluation.study.id in s.results.ids
        ]
        names = [s.name for s in summaries[0].results.systems if s.name.startswith(evaluation.name)]
        return _results(summaries, sorted(names, key=len))


def calibrate(
    detector: TorchDetector | str | os.PathLike[str],
    data: Recordings | None = None,
    *,
    settings: Settings = None,
) -> TorchDetector:
    """Returns a copy of a detector, adapted to the site of a few speakers.

    Args:
        detector: A detector, or its checkpoint.
        data: Five local speakers or more. For `target=pathology`, all may be healthy.
        settings: The keys of `voicedetect calibrate`, such as {"threshold.specificity": 0.9}.

    Example:
        >>> calibrate("model.ckpt", "local.csv").save("here.ckpt")
    """
    from voicedetect.experiment.calibration import calibrated

    config = compose_keywords("calibrate", EvaluateConfig, data, settings or {})
    return calibrated(_loaded(detector), config)


@torch.no_grad()
def extract(
    recordings: Sources,
    *,
    feature: Feature | TorchDetector = None,
    experiment: str | None = None,
    settings: Settings = None,
    sample_rate: int | None = None,
    config_dir: Folder = None,
) -> list[pd.DataFrame]:
    """Returns each recording's features as a detector sees them: frames by named channels.

    The index is in seconds after preparation, and `attrs["path"]` names the recording. A front end
    that gives one vector gives a row for each chunk of up to three minutes.

    Args:
        recordings: Anything that `Detector.predict` takes.
        feature: A front end's name, class or object; or a detector, whose preparation and front
            end for each recording's task are then used.
        sample_rate: Of any arrays, in Hz. The other arguments are those of `cross_validate`.

    Example:
        >>> (frames,) = extract("a.wav", feature="mfcc")
        >>> frames["c1"].mean()
    """
    frontend: Any = feature
    if not isinstance(feature, Detector):
        is_built = isinstance(feature, FrontEnd)
        named = {"feature": None if is_built else feature, "experiment": experiment}
        with _keywords(named, settings) as keywords:
            config = compose_keywords("train", TrainConfig, None, keywords, config_dir)
        preparation = config.audio.preparation(FULL_BAND_HZ)
        if is_built:
            bandwidth_hz = min(preparation.bandwidth_hz, frontend.bandwidth_hz)
            preparation = replace(preparation, bandwidth_hz=bandwidth_hz)
        else:
            spec = spec_of(config.feature, "feature")
            frontend = spec.build(FrontEnd, bandwidth_hz=preparation.bandwidth_hz)
        device = torch.device(choose_device(config.trainer["accelerator"]))
    tables = []
    for recording in list_sources(recordings):
        try:
            if isinstance(feature, Detector):
                model, waveform = feature.prepare(recording, sample_rate, check=False)
                frontend, device = model.network.frontend, model.network.device
            else:
                audio, _ = read(recording.source, sample_rate, preparation.bandwidth_hz)
                waveform = preparation(audio.samples)
        except UnusableAudio as problem:
            raise UserError(f"{recording.name}: {problem}. Mend it, or leave it out.") from problem
        tables.append(_features(frontend.to(device).eval(), torch.from_numpy(waveform).to(device)))
        tables[-1].attrs["path"] = recording.name
    return tables


def _features(frontend: FrontEnd, waveform: torch.Tensor) -> pd.DataFrame:
    parts, tables, start = chunks(waveform), [], 0.0
    for chunk, features in zip(parts, frontend.each(parts), strict=True):
        tables.append(pd.DataFrame(features.T.numpy(force=True), columns=frontend.channel_names()))
        if has_frames := frontend.output is not Output.VECTOR and frontend.frame_rate:
            seconds = start + np.arange(features.shape[1]) / frontend.frame_rate
            tables[-1].index = pd.Index(seconds, name="seconds")
        start += len(chunk) / RATE
    return pd.concat(tables, ignore_index=not has_frames)


def _loaded(detector: TorchDetector | str | os.PathLike[str]) -> TorchDetector:
    return detector if isinstance(detector, Detector) else Detector.load(detector)


@contextmanager
def _keywords(named: dict[str, Any], settings: Settings) -> Iterator[dict[str, Any]]:
    """Without an `out`, results last only as long as the call."""
    with tempfile.TemporaryDirectory() as scratch:
        given = {key: value for key, value in named.items() if value is not None}
        yield {"out": Path(scratch), **(settings or {}), **given}


@contextmanager
def _jobs(
    data: Recordings | None,
    fold: str,
    named: dict[str, Any],
    settings: Settings,
    callbacks: Sequence["Callback"],
    config_dir: Folder,
) -> Iterator[list["Job"]]:
    from voicedetect.experiment.workspace import Workspace

    with _keywords(named, {"fold": fold, **(settings or {})}) as keywords:
        given = keywords.get("trainer.callbacks")
        if isinstance(given, list | tuple) and not any(isinstance(c, dict) for c in given):
            callbacks = [*callbacks, *keywords.pop("trainer.callbacks")]
        config = compose_keywords("train", TrainConfig, data, keywords, config_dir)
        yield Workspace().jobs(config, [key.lstrip("+") for key in keywords], callbacks)


def _results(summaries: list[Summary], names: list[str]) -> Results:
    """Of these systems and the controls. The first name is that of the test on unaltered audio."""
    results, visits = summaries[0].results, summaries[0].visits
    runs = {run.name: system.name for system in results.systems for run in system.each_run}
    systems = [runs[name] for name in names]
    shown = systems + [control.name for control in results.controls]
    ranking = pd.concat(joined([s], "ranking").set_index("system").loc[shown] for s in summaries)
    comparisons, subgroups = (joined(summaries, table) for table in ("comparisons", "subgroups"))

    def tested(summary: Summary) -> pd.DataFrame:
        (run,) = (r for s in summary.results.systems for r in s.each_run if r.name == names[0])
        return run.predictions.drop(columns="row").reset_index(drop=True)

    is_compared = comparisons[["system", "against"]].isin(systems).any(axis=1)
    return Results(
        ranking.reset_index(),
        tested(summaries[0]),
        comparisons[is_compared].reset_index(drop=True),
        subgroups[subgroups["system"].isin(systems)].reset_index(drop=True),
        visits and tested(visits),
        list(dict.fromkeys(line for summary in summaries for line in wording.cautions(summary))),
        terminal.summary_text(summaries),
    )
