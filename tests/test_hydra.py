import json
import re

import own_parts
import pandas as pd
import pytest
import yaml
from helpers import ROOT, predictions_in, systems_in, write_manifest
from hypothesis import given
from hypothesis import strategies as st

from voicedetect.cli.overrides import for_hydra
from voicedetect.experiment import compose
from voicedetect.experiment.config import TrainConfig
from voicedetect.experiment.keywords import compose_keywords

SVM = ["feature=mfcc", "model=svm"]
WITNESS = "+hydra.callbacks.mine._target_=own_parts.HydraWitness"


@pytest.fixture
def events():
    own_parts.EVENTS.clear()
    return own_parts.EVENTS


@pytest.fixture
def shown(run):
    def shown(*arguments):
        result = run("train", "--cfg", *arguments)
        assert result.status == 0, result.err
        return list(yaml.safe_load_all(result.out))

    return shown


def test_no_private_part_of_hydra_is_used():
    sources = [*ROOT.glob("voicedetect/**/*.py"), *ROOT.glob("hydra_plugins/*.py")]
    assert not [file for file in sources if "_internal" in file.read_text(encoding="utf-8")]


def test_a_setting_applies_to_the_systems_that_have_it(train):
    result = train("-m", "feature=wsn,mfcc_delta", "model=svm", "feature.T_ms=100,250", "fold=0,1")
    names = pd.read_csv(result.folder / "summary.csv").dropna(subset="feature")["name"]
    assert set(names) == {"wsn + svm, T = 100 ms", "wsn + svm, T = 250 ms", "mfcc_delta + svm"}
    assert all(name in result.out for name in names)
    assert result.out.count("control:age") == 1
    assert not re.search(r"-[0-9a-f]{8}", result.out + result.err)


@pytest.mark.slow
def test_a_setting_need_not_belong_to_the_default_system(shown):
    configs = shown("feature=wsn,mel,mfcc", "feature.n_mels=40", "model.fit.patience=3")
    assert [config["feature"].get("n_mels") for config in configs] == [None, 40, 40]
    assert [config["model"]["fit"].get("patience") for config in configs] == [None, 3, 3]
    configs = shown("experiment=spectral_table1", "feature=mel,mfcc", "model.classifier.C=2")
    assert [config["model"]["classifier"].get("C") for config in configs] == [2, 2] + [None] * 12
    assert [bool(c["augment"]) for c in shown("augment=null,mp3")] == [False, True]
    for setting, expected in {"null": [False], "null,mp3": [False, True]}.items():
        assert [
            bool(c["augment"]) for c in shown("experiment=best", f"augment={setting}")
        ] == expected
    keywords = {"experiment": "best", "augment": None}
    assert compose_keywords("train", TrainConfig, None, keywords).augmentation is None


def test_a_setting_that_no_system_has_is_an_error(train):
    result = train("-m", "feature=mel,mfcc", "feature.T_ms=100,250", status=2)
    assert "no setting feature.T_ms" in result.err
    assert not result.folder.exists()


@pytest.mark.parametrize(
    ("system", "idle", "telling"),
    [
        (
            SVM,
            ["trainer.max_epochs=3", "seed=4", "model.classifier.C=1", "+model.classifier.degree=5"]
            + ["trainer.precision=bf16-mixed", "finetune.patience=9", "callbacks=learning_rate"],
            ["model.classifier.C=2", "augment=mp3"],
        ),
        (
            ["feature=mfcc", "model=dnn", "trainer.max_epochs=1"],
            ["trainer.accelerator=cpu", "trainer.log_every_n_steps=2", "feature.hop_ms=5.0"]
            + ["trainer.precision=32", "trainer.max_steps=-1", "callbacks=learning_rate"],
            ["trainer.max_epochs=2", "seed=1", "trainer.gradient_clip_val=1"],
        ),
        (["feature=quality", "model=mlp"], ["trainer.max_epochs=3"], ["model.fit.history=5"]),
        (["feature=quality"], ["model.view.moments=4"], ["seed=1"]),
    ],
)
def test_only_settings_that_change_a_result_name_a_system(train, system, idle, telling):
    train(*system)
    result = train(*system, *idle)
    assert ("already finished" in result.err, len(systems_in(result.folder))) == (True, 1)
    for count, change in enumerate(telling, start=2):
        assert len(systems_in(train(*system, change).folder)) == count


def test_a_sweep_over_a_setting_without_effect_is_one_system(train):
    result = train(*SVM, "trainer.max_epochs=1,2")
    assert "1 of 1 jobs" in result.err
    assert pd.read_csv(result.folder / "comparisons.csv")["against"].str.contains("control").all()


def test_interpolation(run, voices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_manifest(tmp_path / "my.csv", voices)
    settings = ["data=manifest", "data.path=my.csv", "folds=2", "model=rf", "+many=3"]
    settings += ["cache_dir=${data.path}.cache", "model.classifier.trees=${many}", "seed=${fold}"]
    result = run("train", *settings, "feature=mfcc,mel", "fold=each", "out=o/${feature.name}")
    assert (result.status, systems_in(tmp_path / "o")) == (0, ["mel", "mfcc"]), result.err
    assert (tmp_path / "my.csv.cache").is_dir()
    (record,) = (
        json.loads(file.read_text()) for file in tmp_path.glob("o/mel/*/fold1/metrics.json")
    )
    assert (record["settings"]["seed"], record["settings"]["model"]["classifier"]["trees"]) == (
        1,
        3,
    )
    assert "nothing" in run("train", "out=o/${nothing}").err


def test_hydras_own_settings(run, tmp_path, monkeypatch, events):
    monkeypatch.chdir(tmp_path)
    tiny = [*SVM, "data.speakers=16", "folds=2", WITNESS, "hydra.job.chdir=true"]
    assert run("train", *tiny, "hydra.run.dir=run", "hydra/job_logging=default").status == 0
    assert yaml.safe_load((tmp_path / "run/.hydra/config.yaml").read_text())["folds"] == 2
    assert "accuracy" in (tmp_path / "run/train.log").read_text()
    assert (tmp_path / "outputs/summary.csv").is_file()
    assert [hook for hook, _ in events] == [
        "on_run_start",
        "on_job_start",
        "on_job_end",
        "on_run_end",
    ]

    events.clear()
    assert (
        run("train", *tiny, "fold=0,1", "hydra.sweep.dir=sweep", "out=${hydra:sweep.dir}").status
        == 0
    )
    assert (tmp_path / "sweep/1/.hydra/overrides.yaml").is_file()
    assert len(predictions_in(tmp_path / "sweep")) == 16
    assert [hook for hook, _ in events].count("on_job_end") == 2
    assert events[-1][0] == "on_multirun_end"


def test_a_job_returns_a_score_from_training_speakers_alone(train, voices, tmp_path, events):
    def objective(tested, out):
        table = pd.concat([voices[:16].assign(fold=1), tested.assign(fold=0)])
        data = write_manifest(tmp_path / f"{out}.csv", table)
        result = train(*data, *SVM, "-m", "hydra/sweeper=basic", WITNESS, out=out)
        assert result.out.count("control:age") == 1
        inner = pd.read_csv(next(result.folder.glob("*/fold0/inner.csv")))
        assert set(inner["speaker"]) == set(voices["speaker"][:16])
        assert dict(events)["on_job_end"] == (inner["label"] == inner["prediction"]).mean()
        return dict(events)["on_job_end"], pd.read_csv(result.folder / "summary.csv")["auc"][0]

    swapped = voices[16:].assign(label=voices["label"][16:].to_numpy()[::-1])
    (first, tested), (second, tested_swapped) = objective(voices[16:], "a"), objective(swapped, "b")
    assert (first, tested) == (second, pytest.approx(1 - tested_swapped))
    assert tested != tested_swapped


@pytest.mark.filterwarnings("ignore")
def test_optuna(train):
    pytest.importorskip("optuna")
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweeper.n_jobs=1"]
    search += ["hydra.sweeper.direction=maximize", "model.classifier.C=tag(log,interval(0.1,10))"]
    result = train("-m", *SVM, *search, "objective=auc")
    best = yaml.safe_load((result.folder / "optimization_results.yaml").read_text())
    scores = re.findall(r"auc is (\d\.\d+)", result.err)
    assert (len(scores), best["best_value"]) == (3, pytest.approx(float(max(scores)), abs=1e-4))
    assert (len(systems_in(result.folder)), result.out.count("control:age")) == (3, 1)


@given(st.text("aä ,=()[]{}'\"\\/$:*~#", min_size=1, max_size=12))
def test_any_path_arrives_as_typed(text):
    path = f"x{text.replace('${', '$')}x"
    config = compose.compose_config("train", for_hydra([f"out={path}"]))
    assert compose.resolved(config)["out"] == path


@pytest.mark.parametrize("key", ["out", "cache_dir"])
def test_a_folder_that_is_written_to_is_never_a_sweep(shown, key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("a", "b", "a,b"):
        (tmp_path / folder).mkdir()
        assert [config[key] for config in shown(f"{key}=a,b")] == ["a,b"]


def test_paths_that_are_read_can_be_swept(shown, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("a", "b", "c,d"):
        (tmp_path / name).touch()
    for typed, paths in {"~/a,~/b": ["~/a", "~/b"], "~/c,d": ["~/c,d"]}.items():
        assert [c["data"]["path"] for c in shown("data=manifest", f"data.path={typed}")] == paths


def test_other_commands_sweep_too(run, checkpoint, tmp_path):
    result = run("evaluate", f"checkpoint={checkpoint}", "data.speakers=20,24", f"out={tmp_path}")
    assert (result.status, len(systems_in(tmp_path))) == (0, 2), result.err
    assert (
        run("inspect", "data.speakers=20", "cohort=all,matched", "folds=2").out.count(
            "Sample rates"
        )
        == 2
    )


@pytest.mark.parametrize("command", ["train", "evaluate", "inspect"])
def test_help_lists_the_settings(run, command):
    result = run(command, "--help")
    assert (result.status, "speakers_per_class" in result.out) == (0, True)


def test_help_lists_the_settings_with_the_line_ends_of_windows(run, monkeypatch):
    monkeypatch.setattr("os.linesep", "\r\n")
    assert "speakers_per_class: null" in run("train", "--help").out


def test_a_setting_of_a_group_that_is_off_is_a_plain_mistake(train):
    assert "augment.copies" in train("augment=null", "augment.copies=1", status=2).err
