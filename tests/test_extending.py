import importlib
import io
import os
import subprocess
import sys
from pathlib import Path

import own_parts
import pandas as pd
import pytest
import torch
from helpers import DEVICE_GAP, ROOT, predictions_in, systems_in
from torch import nn

import voicedetect as vd
from voicedetect.components.code import code_digest
from voicedetect.errors import UserError
from voicedetect.frontends.base import FrontEnd
from voicedetect.models.base import Classifier

TINY = {"data.speakers": 16, "folds": 2, "trainer.max_epochs": 2}
CONFIGS = {
    "data/clinic.yaml": "name: clinic\n_target_: own_parts.Clinic\nsize: 16",
    "feature/energy.yaml": "# @package _global_\ndefaults:\n  - /model: logreg\n"
    "feature:\n  name: energy\n  _target_: own_parts.Energy",
    "model/mine.yaml": "name: mine\nview:\n  _target_: voicedetect.models.views.Pooled\n"
    "classifier:\n  _target_: own_parts.Perceptron\n  layer: 5\n"
    "fit:\n  _target_: voicedetect.training.minibatch.Minibatch",
}


@pytest.fixture
def config_dir(tmp_path):
    for name, text in CONFIGS.items():
        (tmp_path / "conf" / name).parent.mkdir(parents=True)
        (tmp_path / "conf" / name).write_text(text)
    return tmp_path / "conf"


@pytest.mark.slow
def test_a_checkpoint_imports_a_users_module_only_with_their_word(train, config_dir, tmp_path):
    own = ["data=clinic", "feature=energy", "model=mine", "trainer.max_epochs=2"]
    folder = train("--config-dir", config_dir, *own).folder
    saved, (file,) = predictions_in(folder), folder.glob("energy-mine-*/fold0/model.ckpt")
    (result,) = vd.Detector.load(file).predict(saved["path"][0])
    assert abs(result.score - saved["score"][0]) <= DEVICE_GAP

    script = "import sys; from voicedetect.cli.main import main; status = main(sys.argv[1:]); "
    script += "print('own_parts' in sys.modules, file=sys.stderr); sys.exit(status)"

    def predict(*flags, path=""):
        command = [sys.executable, "-c", script, "predict", file, saved["path"][0], *flags]
        paths = [str(ROOT / "tests"), str(path), os.environ.get("PYTHONPATH", "")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    refused = predict()
    assert (refused.returncode, refused.stderr.split()[-1]) == (2, "False")
    assert "--allow own_parts" in refused.stderr
    package = tmp_path / "site/own-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: own\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[voicedetect.parts]\nown = own_parts\n")
    for done in (predict("--allow", "own_parts"), predict(path=package.parent)):
        score = pd.read_csv(io.StringIO(done.stdout))["score"][0]
        assert score == pytest.approx(saved["score"][0], abs=1e-5)


@pytest.mark.parametrize("key", ["part", "_target_"])
def test_a_nested_part_of_a_checkpoint_is_not_imported_either(
    checkpoint, tmp_path, monkeypatch, key
):
    (tmp_path / "intruder.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    fusion = {"part": "fusion", "parts": {"a": {key: "intruder.Part"}}}
    content = torch.load(checkpoint)
    content["models"][0]["frontend"] = fusion
    torch.save(content, tmp_path / "bad.ckpt")
    with pytest.raises(UserError, match="intruder|needs a _target_"):
        vd.Detector.load(tmp_path / "bad.ckpt")


def test_a_class_is_enough_in_python(tmp_path):
    parts = {"feature": own_parts.Energy, "model": own_parts.Centroids}
    results = vd.cross_validate(own_parts.Clinic(16), **parts, settings={"folds": 2})
    assert results.summary["name"][0] == "energy + centroids"
    assert len(results.predictions) == 16


def test_editing_a_part_makes_a_new_system_and_new_features(tmp_path):
    def scores(power):
        scope = {"FrontEnd": FrontEnd, "__name__": "notebook"}
        exec(
            f"def level(w): return w.unfold(0, 400, 160).abs().pow({power}).mean(1).log()\n"
            "class Level(FrontEnd):\n"
            "    channels, frame_rate = 1, 100.0\n"
            "    def transform(self, waveforms): return [level(w)[None] for w in waveforms]",
            scope,
        )
        results = vd.cross_validate(feature=scope["Level"], settings=TINY, out=tmp_path)
        return results.predictions["score"].tolist()

    assert scores(1) != scores(4)
    assert len(systems_in(tmp_path)) == 2


@pytest.mark.parametrize("model", ["dnn", "mlp", "logreg"])
def test_a_front_end_with_parameters_is_trained_and_saved(tmp_path, model):
    settings = TINY | {"fold": 0, "cache_dir": tmp_path / "cache"}
    results = vd.cross_validate(
        feature=own_parts.Filters, model=model, settings=settings, out=tmp_path
    )
    detector = vd.Detector.load(next(tmp_path.glob("*/fold0/model.ckpt")))
    torch.manual_seed(0)
    assert (
        0
        < (detector.networks[0].frontend.bank.weight - own_parts.Filters().bank.weight).abs().max()
        < 0.05
    )
    scores = [result.score for result in detector.predict(results.predictions["path"])]
    assert scores == pytest.approx(results.predictions["score"].tolist(), abs=1e-6 + DEVICE_GAP)
    assert not list(tmp_path.glob("cache/features*/*/*"))


def test_no_fold_inherits_weights_through_a_wrapped_module():
    backbone = nn.Conv1d(1, 4, 16)
    before = backbone.weight.clone()

    class Wrapping(own_parts.Filters):
        def __init__(self):
            super().__init__()
            self.bank = backbone

    vd.cross_validate(feature=Wrapping, model="dnn", settings=TINY)
    assert torch.equal(backbone.weight, before)


LEVEL = """
import torch
import level_helper
from voicedetect.frontends.base import FrontEnd

POWER, calls = 1, 0

class Level(FrontEnd):
    channels, frame_rate = 2, 100.0

    def transform(self, waveforms):
        global calls
        calls += 1
        frames = [w.unfold(0, 400, 160).abs() for w in waveforms]
        return [torch.stack([1e6 * f.amax(1), level_helper.level(f.pow(POWER))]) for f in frames]
"""
HELPER = """
SETTINGS = {"floor": 0.001}

def level(frames):
    return frames.clamp(min=SETTINGS["floor"]).mean(1)
"""


@pytest.fixture
def level(tmp_path, monkeypatch):
    """A user's front end, whose first channel is far larger than its second."""
    (tmp_path / "level_helper.py").write_text(HELPER)
    (tmp_path / "level.py").write_text(LEVEL)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("level")
    del sys.modules["level"], sys.modules["level_helper"]


def edit(module, old, new):
    Path(module.__file__).write_text(Path(module.__file__).read_text().replace(old, new))
    importlib.reload(module)


def test_no_edit_of_a_front_end_gets_stale_features(level, tmp_path):
    def scores():
        settings = {"data.speakers": 8, "folds": 2, "fold": 0, "cache_dir": tmp_path / "cache"}
        results = vd.cross_validate(feature=level.Level, model="svm", settings=settings)
        return tuple(results.predictions["score"])

    seen = [scores(), scores()]
    level.level_helper.SETTINGS["floor"] = 0.05
    seen.append(scores())
    level.POWER = 1.001
    seen.append(scores())
    edit(level.level_helper, "mean(1)", "median(1).values")
    seen.append(scores())
    edit(level, "amax(1)", "std(1)")
    seen.append(scores())
    assert seen[0] == seen[1] and len(set(seen)) == len(list(tmp_path.glob("cache/feat*/*/"))) == 5


def test_an_edit_of_a_helper_is_noticed_by_its_source(level):
    """This is all that there is to go by for a classifier, or a front end with parameters."""
    before = code_digest(level.Level)
    assert code_digest(importlib.reload(level).Level) == before
    edit(level.level_helper, "mean(1)", "sum(1) / 400")
    assert code_digest(importlib.reload(level).Level) != before


def test_a_checkpoint_refuses_a_front_end_that_gives_other_features(level, voices, tmp_path):
    vd.fit(voices[:12], feature=level.Level, model="svm").save(file := tmp_path / "model.ckpt")
    edit(level.level_helper, "mean(1)", "sum(1) / 400")
    assert vd.Detector.load(file).predict(voices["path"][0])[0].score is not None
    edit(level.level_helper, "/ 400", "/ 4")
    with pytest.raises(UserError, match="Level no longer gives the features"):
        vd.Detector.load(file)


def test_fixed_random_weights_are_cached_by_their_values(tmp_path):
    def scores(seed, cache):
        settings = TINY | {"feature.frozen": True, "seed": seed, "cache_dir": tmp_path / cache}
        results = vd.cross_validate(feature=own_parts.Filters, model="svm", settings=settings)
        return results.predictions["score"].tolist()

    assert scores(0, "shared") != scores(1, "shared") == scores(1, "apart")


@pytest.mark.parametrize(("family", "model"), [("wav2vec2", "logreg"), ("whisper", "dnn")])
def test_an_encoder_is_fine_tuned(train, tiny_encoders, family, model):
    encoder = [f"feature.encoder={tiny_encoders / family}", "feature.layers=[1,2]"]
    tuning = ["feature.trainable=true", "feature.learning_rate=1e-3", "trainer.max_epochs=2"]
    folder = train("feature=ssl", *encoder, *tuning, f"model={model}").folder
    saved, detector = predictions_in(folder), vd.Detector.load(next(folder.glob("*/*/model.ckpt")))
    (result,) = detector.predict(saved["path"][0])
    assert result.score == pytest.approx(saved["score"][0], abs=1e-5 + DEVICE_GAP)
    settings = {"feature.encoder": tiny_encoders / family, "feature.layers": [1, 2]}
    (before,) = vd.extract(saved["path"][0], feature="ssl", settings=settings)
    (after,) = vd.extract(saved["path"][0], feature=detector)
    assert 1e-4 < (after - before).abs().mean(axis=None) < 0.5 * before.std(axis=None)


@pytest.mark.parametrize(
    "part",
    [
        own_parts.Energy,
        own_parts.Filters,
        own_parts.Perceptron,
        own_parts.Centroids,
        own_parts.Clinic,
    ],
)
def test_sound_parts_pass_the_check(part):
    assert vd.check(part) is None


class BatchLevelled(own_parts.Energy):
    def transform(self, waveforms):
        loudest = max(waveform.abs().max() for waveform in waveforms)
        return super().transform([waveform / loudest for waveform in waveforms])


class Unfloored(own_parts.Energy):
    def transform(self, waveforms):
        return [w.unfold(0, 400, 160).square().mean(1).log()[None] for w in waveforms]


class Transposed(own_parts.Energy):
    def transform(self, waveforms):
        return [features.T for features in super().transform(waveforms)]


class Unsaved(own_parts.Energy):
    def __init__(self):
        super().__init__()
        self.offset = torch.randn(1)

    def transform(self, waveforms):
        return [features + self.offset for features in super().transform(waveforms)]


class Column(own_parts.Perceptron):
    def forward(self, examples):
        return super().forward(examples)[:, None]


class Detached(own_parts.Perceptron):
    def forward(self, examples):
        return super().forward(examples.detach())


class Centred(own_parts.Perceptron):
    def forward(self, examples):
        return super().forward(examples - examples.mean(0))


class Inverted(own_parts.Centroids):
    def forward(self, examples):
        return -super().forward(examples)


class Numbered(own_parts.Clinic):
    def read(self, cache):
        corpus = super().read(cache)
        corpus.table["label"] = corpus.table.index % 2
        return corpus


@pytest.mark.parametrize(
    ("part", "fault"),
    [
        (BatchLevelled, "depend on its batch"),
        (Unfloored, "finite"),
        (Transposed, r"must give \(1, frames\)"),
        (Unsaved, "Made again"),
        (Column, "one log-odds per example"),
        (Detached, "Gradients"),
        (Centred, "depend on its batch"),
        (Inverted, "must learn"),
        (Numbered, "label must be"),
        (nn.Identity, "is no FrontEnd"),
    ],
)
def test_the_check_names_each_fault(part, fault):
    with pytest.raises(UserError, match=fault):
        vd.check(part)


def test_training_points_to_the_check():
    with pytest.raises(UserError, match=r"gives \(2, 1\), not \(2,\). `voicedetect.check`"):
        vd.cross_validate(model=Column, settings=TINY)


def test_an_argument_that_cannot_be_stored_is_named():
    class Layered(Classifier):
        def __init__(self, shape, activation=nn.ReLU()):  # noqa: B008
            super().__init__(shape)
            self.layers = nn.Sequential(activation, nn.Linear(shape[-1], 1))

        def forward(self, examples):
            return self.layers(examples).flatten(1).mean(1)

    with pytest.raises(UserError, match="takes a ReLU, which a checkpoint cannot store"):
        vd.cross_validate(model=Layered, settings=TINY)


@pytest.mark.slow
def test_the_example(tmp_path):
    command = [sys.executable, ROOT / "examples/extend.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("roughness + perceptron", "log_energy", "'ok'"))
    assert (done.stderr.count("Warning"), list(tmp_path.iterdir())) == (0, [])
