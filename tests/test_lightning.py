import json

import numpy as np
import own_parts
import pandas as pd
import pytest
import torch
from helpers import jobs_of, noise, only_model, predictions_in, write_audio, write_manifest
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import (
    EarlyStopping,
    GradientAccumulationScheduler,
    StochasticWeightAveraging,
)

import voicedetect as vd
from voicedetect.experiment.compose import shipped
from voicedetect.protocol.folds import split_fold
from voicedetect.storage.cache import Cache
from voicedetect.training.datamodule import VoiceDataModule
from voicedetect.training.features import Extractor
from voicedetect.training.module import DetectorModule

DNN = ["feature=mfcc", "model=dnn", "trainer.max_epochs=2"]
WITNESS = "{_target_:own_parts.Witness,word:listed}"


@pytest.fixture
def events():
    own_parts.EVENTS.clear()
    return own_parts.EVENTS


@pytest.fixture(scope="module")
def learnable(tmp_path_factory):
    """The patients' noise is brighter."""
    folder, rows = tmp_path_factory.mktemp("learnable"), []
    for number in range(32):
        samples, ill = noise(6000, number), number % 2
        shaped = samples[1:] + (-0.9 if ill else 0.9) * samples[:-1]
        path = write_audio(folder / f"{number}.wav", shaped)
        rows.append({"path": path, "speaker": number, "label": "p" if ill else "h"})
    return write_manifest(folder / "my.csv", pd.DataFrame(rows))


@pytest.mark.parametrize("model", shipped("model"))
def test_every_classifier_learns_a_learnable_set(train, learnable, model):
    small = ["model.view.length_ms=25", "model.view.hop_ms=100", "model.classifier.kernels=[4,4,4]"]
    settings = ["feature=waveform", *small] if model == "cnnnet" else ["feature=mel"]
    if "batch_size" in shipped("model")[model]["fit"]:
        settings += ["model.fit.batch_size=4", "trainer.max_epochs=8"]
    settings += ["model.view.seconds=0.3"] * (model == "cnn2d")
    table = predictions_in(train(*learnable, *settings, f"model={model}").folder)
    assert (table["label"] == table["prediction"]).mean() > 0.9


def test_waveforms_reach_the_loop_until_the_cache_has_their_features(train, tmp_path, events):
    settings = [f"trainer.callbacks=[{WITNESS}]", f"cache_dir={tmp_path / 'cache'}"]
    for out, heard in (("cold", 8), ("warm", 0)):
        events.clear()
        folder = train("feature=mfcc", "model=svm", *settings, out=out).folder
        accuracy = json.loads(next(folder.glob("*/*/metrics.json")).read_text())["accuracy"]
        assert events == [("listed", "train", heard, 8), ("listed", "test", accuracy, 0)]


def test_augmented_copies_are_made_in_the_loop(train, events):
    train(*DNN, "augment=mp3", "+callbacks.mine._target_=own_parts.Witness")
    assert [event[2:] for event in events if event[1] == "train"][-1] == (6, 12)


def test_callback_objects_start_each_fold_afresh(tmp_path):
    stopping = EarlyStopping("train_loss", min_delta=10, patience=2)
    settings = {"data.speakers": 16, "folds": 2}
    vd.cross_validate(
        feature="mfcc", model="dnn", settings=settings, callbacks=[stopping], out=tmp_path
    )
    assert [len(pd.read_csv(file)) for file in tmp_path.glob("*/*/training.csv")] == [3, 3]


def test_callback_objects_with_other_settings_are_other_systems(tmp_path):
    settings = {"data.speakers": 16, "folds": 2, "trainer.max_epochs": 2, "model.fit.batch_size": 2}

    def scores(callback):
        system = {"feature": "mfcc", "model": "dnn", "settings": settings, "out": tmp_path}
        return vd.cross_validate(**system, callbacks=callback).predictions["score"].tolist()

    assert scores(GradientAccumulationScheduler({0: 1})) != scores(
        GradientAccumulationScheduler({0: 3})
    )


def test_averaged_weights_are_the_ones_kept():
    class Averaging(StochasticWeightAveraging):
        def on_train_end(self, trainer, module):
            super().on_train_end(trainer, module)
            ended_with.append(next(module.network.classifier.parameters()).cpu().clone())

    ended_with, settings = [], {"data.speakers": 16, "folds": 2, "trainer.max_epochs": 6}
    system = {"feature": "mfcc", "model": "dnn", "settings": settings}
    callbacks = [Averaging(0.01, swa_epoch_start=2)]
    vd.cross_validate(**system, callbacks=callbacks)
    assert torch.equal(
        next(vd.fit(**system, callbacks=callbacks).networks[0].classifier.parameters()),
        ended_with[-1],
    )


def test_a_fast_dev_run(train):
    assert (
        len(predictions_in(train(*DNN, "model=dnn,mlp", "trainer.fast_dev_run=true").folder)) == 16
    )


def test_lightnings_own_callbacks_and_loggers_work(train, tmp_path):
    stock = "_target_:pytorch_lightning"
    saving = f"+callbacks.save={{{stock}.callbacks.ModelCheckpoint,dirpath:'{tmp_path}/kept'}}"
    stopping = f"+callbacks.stop={{{stock}.callbacks.EarlyStopping,monitor:validation_auc}}"
    (tmp_path / "conf/logger").mkdir(parents=True)
    logger = f"_target_: pytorch_lightning.loggers.CSVLogger\nsave_dir: {tmp_path}/logs"
    (tmp_path / "conf/logger/csv.yaml").write_text(logger)
    settings = ["-cd", tmp_path / "conf", "logger=csv", "callbacks=learning_rate", saving, stopping]
    folder = train(*DNN, "model=dnn,mlp", *settings).folder
    assert "lr-Adam" in pd.read_csv(next(folder.glob("*dnn*/*/training.csv")))
    assert list(tmp_path.glob("kept/*.ckpt"))
    assert "test/auc" in pd.read_csv(next(tmp_path.glob("logs/*/version_0/metrics.csv")))


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        ("{_target_:torch.nn.ReLU}", "no pytorch_lightning.Callback"),
        ("{_target_:nowhere.Mine}", "nowhere"),
        ("{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val}", "validation_loss"),
    ],
)
def test_a_wrong_callback_gets_a_message(train, callback, message):
    assert message in train(*DNN, f"trainer.callbacks=[{callback}]", status=2).err


@pytest.mark.filterwarnings("ignore")
def test_the_module_works_under_a_plain_trainer(checkpoint):
    detector, saved = (
        vd.Detector.load(checkpoint),
        pd.read_csv(checkpoint.with_name("predictions.csv")),
    )
    record = json.loads(checkpoint.with_name("metrics.json").read_text())
    split = split_fold(jobs_of("data.speakers=16", "folds=2")[0].system.study.table, 0, 0.3, 0)
    extractor = Extractor(only_model(detector), Cache(), "cpu", None)
    module, data = DetectorModule().attach(extractor), VoiceDataModule(split, extractor)
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)

    (logged,) = trainer.test(module, data, verbose=False)
    assert len(logged) == 8
    assert logged == pytest.approx({key: record[key.removeprefix("test/")] or 0 for key in logged})
    assert trainer.validate(module, data, verbose=False)[0]["validation_accuracy"] == 1
    (decisions,) = trainer.predict(module, data)
    assert sorted(d.score for d in decisions) == pytest.approx(sorted(saved["score"]))
    (waveform,) = extractor.waveforms(data.test_dataloader().dataset.recordings.clips[:1])
    outputs, _ = module(waveform[None])
    assert (outputs > 0).float().mean().item() == pytest.approx(saved["score"][0])


@pytest.mark.parametrize(
    "system",
    [
        "mfcc mlp",
        "mel dnn",
        "mfcc_delta lstm",
        "mfcc cnn1d",
        "spectrogram cnn2d",
        "waveform cnnnet",
    ],
)
def test_gradients_reach_the_waveform(system):
    feature, model = system.split()
    job, *_ = jobs_of("data.speakers=16", f"feature={feature}", f"model={model}")
    network = job.system.new_model().network
    waveforms = noise(6000)[None].requires_grad_()
    (gradient,) = torch.autograd.grad(network.eval()(waveforms)[0].sum(), waveforms)
    assert 0 < gradient.abs().max() < np.inf
