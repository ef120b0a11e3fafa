import json

import pandas as pd
import pytest
import torch
from helpers import noise, predictions_in

from voicedetect import Detector, Scattering
from voicedetect.frontends.encoder import Encoder
from voicedetect.frontends.quality import VoiceQuality
from voicedetect.frontends.spectral import MFCC

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("frontend", [Scattering(), MFCC(deltas=True), VoiceQuality()])
def test_features_match_the_cpu_even_under_mixed_precision(frontend):
    waveforms = [noise(length, length) for length in (9000, 20_000, 20_100, 300_000)]
    expected = frontend.cpu().each(waveforms)
    with torch.autocast("cuda"):
        features = frontend.cuda().each([waveform.cuda() for waveform in waveforms])
    assert all(item.is_cuda and item.dtype == torch.float32 for item in features)
    torch.testing.assert_close([item.cpu() for item in features], expected, atol=1e-2, rtol=0)


@pytest.mark.parametrize("family", ["wav2vec2", "wavlm", "whisper"])
def test_an_encoder_matches_the_cpu_more_closely_than_tf32_would(tiny_encoders, family):
    encoder, waveform = Encoder(str(tiny_encoders / family), layers=[1, 2]), noise(30_000)
    (expected,), (features,) = encoder.each([waveform]), encoder.each([waveform.cuda()])
    assert features.is_cuda
    assert (features.cpu() - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize(
    "system",
    [
        ["feature=wsn"],
        ["feature=mfcc", "trainer.precision=16-mixed"],
        ["feature=waveform"],
        ["feature=mel", "model=rf"],
        ["feature=fusion", "model=stack"],
    ],
)
def test_a_detector_trained_on_the_gpu_scores_alike_on_the_cpu(train, system):
    folder = train(*system, "trainer.max_epochs=2").folder
    (fold,) = folder.glob("*/fold0")
    assert "CPU" not in json.loads((fold / "metrics.json").read_text())["environment"]["device"]
    saved = predictions_in(folder)
    scores = [result.score for result in Detector.load(fold / "model.ckpt").predict(saved["path"])]
    assert scores == pytest.approx(list(saved["score"]), abs=0.06)  # one frame's vote


def test_lbfgs_starts_as_on_the_cpu(train):
    folders = [train(f"trainer.accelerator={name}", out=name).folder for name in ("cuda", "cpu")]
    losses = [pd.read_csv(next(f.glob("*/*/training.csv")))["train_loss"][:4] for f in folders]
    assert list(losses[0]) == pytest.approx(list(losses[1]), rel=1e-2)


@pytest.mark.parametrize("frontend", [Scattering(), Scattering(50), MFCC(), VoiceQuality()])
def test_features_do_not_depend_on_the_batch(frontend):
    waveforms = [noise(20_000 + 40 * seed, seed).cuda() for seed in range(400)]
    together = frontend.cuda().each(waveforms)
    for count in (1, 3, 40):
        alone = frontend.each(waveforms[:count])
        torch.testing.assert_close(alone, together[:count], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("system", ["wsn mlp", "mfcc cnn2d", "mfcc lstm", "waveform cnnnet"])
def test_a_deterministic_trainer_repeats_itself(train, tmp_path, system):
    feature, model = system.split()
    settings = [f"feature={feature}", f"model={model}", "trainer.max_epochs=2"]
    first, second = (
        train(*settings, "trainer.deterministic=true", f"cache_dir={tmp_path / cache}", out=out)
        for out, cache in (("first", "one"), ("second", "another"))
    )
    losses = [pd.read_csv(next(run.folder.glob("*/*/training.csv"))) for run in (first, second)]
    assert losses[0]["train_loss"].equals(losses[1]["train_loss"])
    assert predictions_in(first.folder)["score"].equals(predictions_in(second.folder)["score"])


@pytest.mark.parametrize("frontend", [Scattering(), MFCC(deltas=True), VoiceQuality()])
def test_a_front_end_never_waits_for_the_gpu(frontend):
    waveforms = [noise(length).cuda() for length in (9000, 20_000)]
    frontend.cuda().each(waveforms)  # builds its filters
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert len(frontend.each(waveforms)) == 2
    finally:
        torch.cuda.set_sync_debug_mode("default")
