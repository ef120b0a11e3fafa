"""One route from a recording to a decision, whoever asks and however the audio arrives."""

import io
import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import DEVICE_GAP, TARGET, samples_of, write_audio

import voicedetect as vd
from voicedetect.corpora.demo import Demo
from voicedetect.errors import Code, UserError
from voicedetect.protocol.visits import decide_visits
from voicedetect.runtime.card import ModelCard
from voicedetect.storage.cache import Cache


@pytest.mark.parametrize(("feature", "model"), [("mfcc", "mlp"), ("fusion", "svm")])
def test_testing_evaluate_predict_and_extract_agree(tmp_path, monkeypatch, feature, model):
    """On two tasks, whose recordings are of under one chunk and of up to three."""
    monkeypatch.setattr("voicedetect.runtime.model.LONGEST_CHUNK_S", 0.9)
    table = Demo(task=["a", "phrase"], speakers=20).read_for(Cache(), None).table
    table = table[["path", "speaker", "label", "task"]]
    table.loc[19, "path"] = str(
        write_audio(tmp_path / "a.wav", samples_of(table["path"][19])[:9000])
    )
    table["split"] = np.where(table["speaker"] < "synthetic0016", "train", "test")
    settings = {"cache_dir": tmp_path / "cache"}
    quick = settings | ({"model.fit.max_iterations": 5} if model == "mlp" else {})
    tested = vd.cross_validate(table, feature=feature, model=model, settings=quick, out=tmp_path)
    tested = tested.predictions.sort_values("path")
    detector = vd.Detector.load(next(tmp_path.glob("*/fold0/model.ckpt")))
    rows = tested[["path", "speaker", "task"]]

    expected = pytest.approx(tested["score"].tolist(), abs=1e-5 + DEVICE_GAP)
    for cache in ("cache", "empty"):
        evaluated = vd.evaluate(detector, table, settings={"cache_dir": tmp_path / cache})
        assert evaluated.predictions.sort_values("path")["score"].tolist() == expected
    results, analyses = zip(*detector.explain(rows, check=False), strict=True)
    assert [result.score for result in results] == expected
    assert [result.prediction for result in results] == tested["prediction"].tolist()
    assert {result.model for result in results} == {"a", "phrase"}
    assert {-(-len(analysis.waveform) // 14400) for analysis in analyses} >= {1, 2}

    from_features = []
    for task, frames in zip(rows["task"], vd.extract(rows, feature=detector), strict=True):
        model, features = detector.models[task], torch.tensor(frames.to_numpy())
        examples, _ = model.network.examples(
            features[..., None], torch.ones(len(frames), dtype=int)
        )
        from_features.append(model.decide(model.network.classify(examples).numpy(force=True)).score)
    assert from_features == expected


def test_a_tied_vote_is_decided_alike_for_a_recording_and_its_visit():
    decisions = [TARGET.decide(np.array([3.0, -1.0]) * k, True, {}) for k in (1, 2)]
    assert {decision.prediction for decision in decisions} == {"pathological"}
    table = pd.DataFrame(decisions).assign(path="", speaker="a", date="", visit="", task="")
    assert decide_visits(table, TARGET, {})["prediction"].tolist() == ["pathological"]
    assert TARGET.decide(np.array([1.0, -3.0]), True, {})[:2] == (pytest.approx(0.5), "healthy")


def test_bytes_streams_and_tables_get_the_files_score(checkpoint, voices, tmp_path):
    detector, file = vd.Detector.load(checkpoint), Path(voices["path"][0])
    content, table = file.read_bytes(), pd.DataFrame({"File": [file]})
    with file.open("rb") as stream:
        sources = [file, content, bytearray(content), io.BytesIO(content), stream, table]
        results = detector.predict(sources) + detector.predict(content) + detector.predict(table)
    assert len(results) == 8
    assert len({(result.score, result.code) for result in results}) == 1
    assert results[0].code == "ok"
    assert [result.code for result in detector.predict([b"", b"RIFF" * 99])] == [
        "empty",
        "unreadable",
    ]
    with file.open() as text, pytest.raises(UserError, match="binary mode"):
        detector.predict(text)


def test_json_holds_the_rows_of_the_csv_with_a_code_for_each(run, checkpoint, voices, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, 32000)
    files = [voices["path"][0], write_audio(tmp_path / "=ä.wav", noise), tmp_path / "gone.wav"]
    rows = json.loads(run("predict", checkpoint, *files, "--json").out)
    table = pd.read_csv(io.StringIO(run("predict", checkpoint, *files).out))
    assert [list(row) for row in rows] == [list(table)] * 3
    assert [row["code"] for row in rows] == list(table["code"]) == ["ok", "not_a_voice", "missing"]
    assert [row["score"] for row in rows] == [
        pytest.approx(table["score"][0], abs=1e-6),
        None,
        None,
    ]
    assert {row["code"] for row in rows[1:]} <= set(get_args(Code))


def test_every_entry_of_a_card_is_declared(checkpoint):
    assert vd.Detector.load(checkpoint).card.keys() <= ModelCard.__annotations__.keys()


@pytest.mark.slow
def test_the_runtime_scores_with_any_back_end_and_no_torch(voices):
    script = f"""
import sys
import numpy as np
from voicedetect import Detector
from voicedetect.audio.prepare import Preparation
from voicedetect.protocol.targets.pathology import Pathology
from voicedetect.runtime.limits import Limits
from voicedetect.runtime.model import TaskModel

class Votes:
    def run(self, chunk): return np.array([1.0, 2, 3, -1])
    def votes(self, examples): return True

detector = Detector([TaskModel(Pathology(), Preparation(), Votes(), Limits.usual(8000))])
(result,) = detector.predict({voices["path"][0]!r}, check=False)
print(result.score, result.prediction, "torch" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["0.75", "pathological", "False"]
