"""The functions that `import voicedetect` offers. The command line runs the same jobs."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from voicedetect.audio.prepare import check_usable
from voicedetect.corpora.listing import Listed
from voicedetect.corpora.manifest import Manifest
from voicedetect.detector import Detector, sources
from voicedetect.detector.devices import choose_device
from voicedetect.errors import UnusableAudio, UserError, require
from voicedetect.experiment import request
from voicedetect.experiment.keywords import Feature, Model, Recordings, Settings, compose_keywords
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.results import wording
from voicedetect.results.summary import Summary, joined, write_summaries

if TYPE_CHECKING:
    from pytorch_lightning import Callback

    from voicedetect.experiment.job import Job

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True, repr=False)
class Results:
    """The tables of the CSV files. `summary` has the system first, then its controls."""

    summary: pd.DataFrame
    predictions: pd.DataFrame
    comparisons: pd.DataFrame
    subgroups: pd.DataFrame
    visits: pd.DataFrame | None  # where a visit has several recordings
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

    `data` is a manifest's path, a DataFrame like one, or a `Reader`. `settings` has the command
    line's keys. With `out`, results are kept there and finished folds are skipped.
    """
    from voicedetect.experiment.finishing import finish

    named = {"feature": feature, "model": model, "experiment": experiment, "out": out}
    with _jobs(data, {"fold": "each"}, named, settings, callbacks, config_dir) as jobs:
        require(jobs[0].fold != "all", "fold=all tests nobody. Use `fit` for a final detector.")
        for job in jobs:
            job.run()
        (summary,) = finish(jobs[0].out, jobs)
        return _results(summary, [jobs[0].result_name(rate) for rate in jobs[0].tests])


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
) -> Detector:
    """One detector on the whole cohort. Takes what `cross_validate` takes.

    Its card has the cross-validated figures if `cross_validate` has run with the same `out`.
    """
    from voicedetect.experiment.finishing import finish

    named = {"feature": feature, "model": model, "experiment": experiment, "out": out}
    with _jobs(data, {"fold": "all"}, named, settings, callbacks, config_dir) as jobs:
        require(
            len(jobs) == 1, "fit makes one detector. Remove the fold setting, or name one fold."
        )
        jobs[0].run()
        finish(jobs[0].out, jobs)
        return Detector.load(jobs[0].folder() / "model.ckpt")


def evaluate(
    detector: Detector | str | os.PathLike[str],
    data: Recordings | None = None,
    *,
    settings: Settings = None,
    out: Folder = None,
) -> Results:
    """Tests a detector or checkpoint on a corpus, without the speakers that it was trained on."""
    from voicedetect.experiment.evaluation import Evaluation

    with _keywords({}, {"out": out}, settings) as keywords:
        config, reader = compose_keywords("evaluate", data, keywords)
        loaded = detector if isinstance(detector, Detector) else Detector.load(detector)
        evaluation, folder = Evaluation.plan(loaded, config, reader), request.read_out(config)
        evaluation.run(folder, folder)
        (summary,) = (s for s in write_summaries(folder) if evaluation.study.id in s.results.ids)
        names = [s.name for s in summary.results.systems if s.name.startswith(evaluation.name)]
        return _results(summary, sorted(names, key=len))


def calibrate(
    detector: Detector | str | os.PathLike[str],
    data: Recordings | None = None,
    *,
    settings: Settings = None,
) -> Detector:
    """A copy of the detector, adapted to the site of these few speakers, who may all be healthy."""
    from voicedetect.experiment.calibration import calibrated

    config, reader = compose_keywords("calibrate", data, settings or {})
    loaded = detector if isinstance(detector, Detector) else Detector.load(detector)
    return calibrated(loaded, config, reader)


@torch.no_grad()
def extract(
    recordings: sources.Source | Iterable[sources.Source] | pd.DataFrame,
    *,
    feature: Feature | Detector = None,
    experiment: str | None = None,
    settings: Settings = None,
    sample_rate: int | None = None,
    config_dir: Folder = None,
) -> list[pd.DataFrame]:
    """For each recording, its features as a detector sees them: frames by named channels.

    `recordings` are files, folders, arrays at `sample_rate`, a manifest, or a DataFrame like one.
    The index is in seconds after preparation, and `attrs["path"]` names the recording. With a
    detector as `feature`, its own preparation and front end are used.
    """
    is_built = isinstance(feature, FrontEnd | Detector)
    named = {"feature": None if is_built else feature, "experiment": experiment}
    with _keywords({}, named, settings) as keywords:
        config, _ = compose_keywords("train", None, keywords, config_dir)
    preparation, device = (
        request.read_preparation(config),
        choose_device(config["trainer"]["accelerator"]),
    )
    frontend: Any = feature
    if isinstance(feature, Detector):
        frontend, preparation, device = feature.frontend, feature.preparation, str(feature.device)
    elif isinstance(feature, FrontEnd):
        preparation = replace(
            preparation, bandwidth_hz=min(preparation.bandwidth_hz, feature.bandwidth_hz)
        )
    else:
        spec = request.read_spec(config, "feature")
        frontend = spec.build(FrontEnd, bandwidth_hz=preparation.bandwidth_hz)
    frontend.to(device).eval()
    if isinstance(recordings, pd.DataFrame):
        recordings = _listed(recordings)
    tables = []
    for name, source, *_ in sources.named(recordings):
        try:
            samples = sources.read(source, sample_rate, preparation.bandwidth_hz).samples
            check_usable(samples)
        except UnusableAudio as problem:
            raise UserError(f"{name}: {problem}. Mend it, or leave it out.") from problem
        (features,) = frontend.each([torch.from_numpy(preparation(samples)).to(device)])
        table = pd.DataFrame(features.T.numpy(force=True), columns=frontend.channel_names())
        if frontend.output is not Output.VECTOR and frontend.frame_rate:
            table.index = pd.Index(np.arange(len(table)) / frontend.frame_rate, name="seconds")
        table.attrs["path"] = name
        tables.append(table)
    return tables


def _listed(table: pd.DataFrame) -> list[Listed]:
    """The recordings of a DataFrame, which is read as a manifest in the working directory."""
    table = table.reset_index() if any(table.index.names) else table
    rows, _ = Manifest("The DataFrame").listing(io.BytesIO(table.to_csv(index=False).encode()))
    return [Listed(row["path"], Path(row["path"])) for row in rows]


@contextmanager
def _keywords(
    defaults: dict[str, Any], named: dict[str, Any], settings: Settings
) -> Iterator[dict[str, Any]]:
    """Without an `out`, results last only as long as the call."""
    with tempfile.TemporaryDirectory() as scratch:
        given = {key: value for key, value in named.items() if value is not None}
        yield {"out": Path(scratch), **defaults, **(settings or {}), **given}


@contextmanager
def _jobs(
    data: Recordings | None,
    defaults: dict[str, Any],
    named: dict[str, Any],
    settings: Settings,
    callbacks: Sequence["Callback"],
    config_dir: Folder,
) -> Iterator[list["Job"]]:
    from voicedetect.experiment.workspace import Workspace

    with _keywords(defaults, named, settings) as keywords:
        given = keywords.get("trainer.callbacks")
        if isinstance(given, list | tuple) and not any(isinstance(c, dict) for c in given):
            callbacks = [*callbacks, *keywords.pop("trainer.callbacks")]
        config, reader = compose_keywords("train", data, keywords, config_dir)
        yield Workspace().jobs(config, [key.lstrip("+") for key in keywords], reader, callbacks)


def _results(summary: Summary, names: list[str]) -> Results:
    """Of these systems and the controls. The first name is that of the test on unaltered audio."""
    runs = {run.name: system.name for system in summary.results.systems for run in system.each_run}
    systems = [runs[name] for name in names]
    shown = systems + [control.name for control in summary.results.controls]
    ranking, comparisons, subgroups = (
        joined([summary], table) for table in ("ranking", "comparisons", "subgroups")
    )

    def tested(own: Summary) -> pd.DataFrame:
        (run,) = (r for s in own.results.systems for r in s.each_run if r.name == names[0])
        return run.predictions.drop(columns="row").reset_index(drop=True)

    is_compared = comparisons[["system", "against"]].isin(systems).any(axis=1)
    return Results(
        ranking.set_index("system").loc[shown].reset_index(),
        tested(summary),
        comparisons[is_compared].reset_index(drop=True),
        subgroups[subgroups["system"].isin(systems)].reset_index(drop=True),
        summary.visits and tested(summary.visits),
        wording.cautions(summary),
        wording.summary_text(summary),
    )
