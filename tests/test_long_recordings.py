import numpy as np
import pytest
import soxr
import torch
from helpers import noise, samples_of, write_audio

import voicedetect as vd
from voicedetect.audio import prepare
from voicedetect.frontends.scattering import Scattering


@pytest.mark.parametrize("length", [1, 3999, 4001, 30_011])
def test_filters_give_in_blocks_what_they_would_at_once(length, monkeypatch):
    monkeypatch.setattr(prepare, "_BLOCK", 1000)
    samples = noise(length).numpy()
    passed = soxr.resample(soxr.resample(samples, 16000, 8000), 8000, 16000)[:length]
    slow = soxr.resample(np.pad(samples, 4000, "reflect"), 16000, 150, "LQ")
    cut = samples - soxr.resample(slow, 150, 16000, "LQ")[4000 : 4000 + length]
    assert np.array_equal(prepare.low_pass(samples, 4000)[: len(passed)], passed)
    assert np.array_equal(prepare.low_cut(samples, 60), cut)
    assert np.array_equal(samples, noise(length).numpy())


@pytest.mark.parametrize(("feature", "model"), [("mfcc", "cnn2d"), ("fusion", "stack")])
def test_training_and_predict_hear_a_long_recording_in_the_same_chunks(
    voices, tmp_path, monkeypatch, feature, model
):
    monkeypatch.setattr("voicedetect.runtime.model.LONGEST_CHUNK_S", 0.5)
    settings = {"cache_dir": tmp_path, "trainer.max_epochs": 1, "reference_ranges": False}
    detector = vd.fit(voices[:16], feature=feature, model=model, settings=settings)
    explained = list(detector.explain(voices["path"][16:], check=False))
    for _, analysis in explained:
        assert len(analysis.outputs) == -(-len(analysis.waveform) // 8000) > 1
    scores = [result.score for result, _ in explained]
    for _ in ("cold", "warm"):
        tested = vd.evaluate(detector, voices[16:], settings={"cache_dir": tmp_path}).predictions
        assert tested["score"].tolist() == pytest.approx(scores, abs=1e-5)


def test_a_file_that_memory_cannot_hold_stops_no_other(checkpoint, voices, tmp_path, monkeypatch):
    transform, short = Scattering.transform, voices["path"][0]

    def greedy(self, waveforms):
        if len(waveforms[0]) > 5 * 16000:
            torch.empty(2**60, dtype=torch.uint8)
        return transform(self, waveforms)

    monkeypatch.setattr(Scattering, "transform", greedy)
    detector = vd.Detector.load(checkpoint)
    long = write_audio(tmp_path / "long.wav", np.tile(samples_of(short), 10))
    failed, scored = detector.predict([long, short], check=False)
    assert failed.code == "out_of_memory" and scored.score is not None
    monkeypatch.setattr(Scattering, "transform", lambda *_: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError):  # a bug is no fault of the file
        detector.predict(short, check=False)


def test_calling_a_detector_cuts_chunks_as_predict_does(checkpoint, voices, monkeypatch):
    monkeypatch.setattr("voicedetect.runtime.model.LONGEST_CHUNK_S", 0.5)
    detector = vd.Detector.load(checkpoint)
    analyses = [analysis for _, analysis in detector.explain(voices["path"][:2].to_numpy())]
    outputs = detector([torch.from_numpy(analysis.waveform) for analysis in analyses])
    for called, analysis in zip(outputs, analyses, strict=True):
        np.testing.assert_allclose(called.detach(), analysis.outputs, atol=1e-3)
