import shutil
import sys

import librosa
import numpy as np
import pytest
import torch
from helpers import noise, samples_of
from torch.nn.utils.rnn import pad_sequence

from voicedetect import check
from voicedetect.corpora.synthesiser import Voice, speak
from voicedetect.errors import UserError
from voicedetect.experiment.configs import shipped
from voicedetect.experiment.request import read_spec
from voicedetect.frontends import spectral
from voicedetect.frontends.base import FrontEnd
from voicedetect.frontends.encoder import Encoder
from voicedetect.frontends.quality import VoiceQuality
from voicedetect.frontends.smile import OpenSmile
from voicedetect.parts import Spec, describe

STFT = {"n_fft": 1024, "hop_length": 80, "win_length": 400, "window": "hamming"}


def frontend_named(name, request):
    spec = shipped("feature")[name]["feature"]
    if "encoder" in spec:
        spec |= {
            "encoder": str(request.getfixturevalue("tiny_encoders") / "wav2vec2"),
            "layers": [2],
        }
    if "feature_set" in spec:
        pytest.importorskip("opensmile")
    if name in ("clinical", "cpps"):
        pytest.importorskip("parselmouth")
    return read_spec({"feature": spec}, "feature").build(FrontEnd)


def with_librosa(name, samples):
    magnitude = np.abs(librosa.stft(samples, **STFT))
    if name != "spectrogram":
        magnitude = librosa.feature.melspectrogram(S=magnitude, sr=16000, n_mels=80)
    features = librosa.amplitude_to_db(magnitude, top_db=None)
    if name.startswith("mfcc"):
        features = librosa.feature.mfcc(S=features, n_mfcc=13)
    if name == "mfcc_delta":
        deltas = [librosa.feature.delta(features, order=order) for order in (1, 2)]
        features = np.vstack([features, *deltas])
    return features


@pytest.mark.parametrize("name", ["spectrogram", "mel", "mfcc", "mfcc_delta"])
def test_spectral_features_match_librosa(name, voices, request, monkeypatch):
    monkeypatch.setattr(spectral, "_BLOCK_FRAMES", 100)
    samples = samples_of(voices["path"][1])
    features = frontend_named(name, request)(torch.from_numpy(samples)[None])[0][0]
    # In dB. Single bins near the floor carry float32's rounding.
    tolerance = 0.2 if name == "spectrogram" else 0.01
    np.testing.assert_allclose(features, with_librosa(name, samples), atol=tolerance)


@pytest.mark.parametrize("name", shipped("feature"))
def test_features_depend_on_neither_batch_nor_padding(name, voices, request):
    frontend = frontend_named(name, request)
    waveforms = [torch.from_numpy(samples_of(path)) for path in voices["path"][:3]]
    waveforms += [waveforms[0].flip(0) / 100, waveforms[1][:4000]]
    batch = pad_sequence(waveforms, batch_first=True, padding_value=0.7)
    features, frames = frontend(batch, torch.tensor([len(waveform) for waveform in waveforms]))
    assert features.shape[:2] == (5, frontend.channels)
    rebuilt = describe(frontend).build(FrontEnd)
    for row, waveform in enumerate(waveforms):
        alone = rebuilt(waveform[None])[0][0]
        torch.testing.assert_close(features[row, :, : frames[row]], alone, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", shipped("feature"))
def test_every_front_end_keeps_its_contract_and_names_its_channels(name, request):
    frontend = frontend_named(name, request)
    check(frontend)
    assert frontend.channel_names() != FrontEnd.channel_names(frontend)


def test_a_name_stands_over_its_own_channel(voices, request):
    waveform = torch.from_numpy(samples_of(voices["path"][0]))[None]
    fusion, mfcc = frontend_named("fusion", request), frontend_named("mfcc_delta", request)
    fused, frames = (
        dict(zip(f.channel_names(), f(waveform)[0][0], strict=True)) for f in (fusion, mfcc)
    )
    assert fused["mfcc_delta_c3_sd"].item() == pytest.approx(
        frames["delta_c3"].std(correction=0).item()
    )
    assert fused["mfcc_c0_mean"].item() == pytest.approx(frames["c0"].mean().item())
    tone = torch.sin(2 * torch.pi * 1000 * torch.arange(16000) / 16000)[None]
    for kind, loudest in (
        ("spectrogram", "1000_hz"),
        ("mel", "mel26_1000_hz"),
        ("wsn", "s1_1035.5_hz"),
    ):
        frontend = frontend_named(kind, request)
        assert frontend.channel_names()[frontend(tone)[0][0].mean(1).argmax()] == loudest


@pytest.mark.parametrize("kind", [spectral.Spectrogram, spectral.Mel])
def test_bandwidth_drops_the_rows_above_it(kind):
    narrow, waveform = kind(bandwidth_hz=4000), noise(4000)[None]
    assert 3700 < max(narrow.row_hz()) <= 4000
    torch.testing.assert_close(narrow(waveform)[0], kind()(waveform)[0][:, : narrow.channels])


@pytest.mark.parametrize(("feature_set", "count"), [("eGeMAPSv02", 88), ("IS10", 1582)])
def test_opensmile_features_are_the_packages(feature_set, count, voices):
    opensmile = pytest.importorskip("opensmile")
    paths = voices["path"][:3]
    ours = OpenSmile(feature_set).each([torch.from_numpy(samples_of(path)) for path in paths])
    theirs = opensmile.Smile(opensmile.FeatureSet[feature_set]).process_files(list(paths))
    assert theirs.shape == (3, count)
    np.testing.assert_array_equal(torch.cat(ours, 1).T, theirs)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "opensmile", None)
    with pytest.raises(UserError, match="--extra opensmile"):
        OpenSmile()


@pytest.mark.parametrize("family", ["wav2vec2", "hubert", "wavlm", "whisper"])
def test_encoder_layers_are_transformers_hidden_states(family, tiny_encoders, monkeypatch):
    from transformers import AutoFeatureExtractor, AutoModel

    monkeypatch.setattr("voicedetect.frontends.encoder_convolutions._PIECE_FRAMES", 16)
    folder = tiny_encoders / family
    # Whisper's own forward pass takes only as many frames as it has positions.
    shorter = {"max_source_positions": 50, "ignore_mismatched_sizes": True}
    model = AutoModel.from_pretrained(folder, **(shorter if family == "whisper" else {})).eval()
    if family == "whisper":
        positions = AutoModel.from_pretrained(folder).encoder.embed_positions.weight[:50]
        model = model.encoder
        model.embed_positions.weight.data = positions.data
    waveform = noise(16000) * torch.linspace(0.1, 1, 16000)
    extractor = AutoFeatureExtractor.from_pretrained(folder)
    inputs = extractor(
        waveform.numpy(), sampling_rate=16000, padding="longest", return_tensors="pt"
    )
    states = model(inputs[extractor.model_input_names[0]], output_hidden_states=True).hidden_states
    ours = Encoder(str(folder), layers=[1, 2], average_layers=False, window_s=None)(waveform[None])[
        0
    ]
    torch.testing.assert_close(ours, torch.cat(states[1:3], dim=2).mT, atol=1e-5, rtol=1e-4)


def test_fixed_windows_hide_the_length_from_whisper(tiny_encoders):
    def change_with_length(window_s):
        encoder = Encoder(str(tiny_encoders / "whisper"), layers=[1, 2], window_s=window_s)
        short, long = noise(8000).tile(2), noise(8000).tile(50)
        pairs, frames = encoder.moments([short, long]), encoder.transform([long])[0]
        torch.testing.assert_close(pairs[1], (frames.mean(1), frames.std(1, correction=0)))
        return (pairs[0][0] - pairs[1][0]).abs().max()

    assert change_with_length("auto") < 1e-5 < 0.01 < change_with_length(None)


def test_an_encoder_with_other_weights_is_refused(tiny_encoders):
    pinned = describe(Encoder(str(tiny_encoders / "wav2vec2"), layers=[1])).plain()
    with pytest.raises(UserError, match="is not revision"):
        Spec.from_plain({**pinned, "encoder": str(tiny_encoders / "wavlm")}).build(FrontEnd)


def test_voice_quality_finds_the_pitch_and_falls_with_breath_noise():
    def means(breath_db):
        voice = Voice(150, 1, 0.6, jitter=0.001, shimmer=0.01, breath_db=breath_db)
        random = np.random.default_rng(0)
        waveform = torch.tensor(speak(voice, "a", 1.0, random))
        values = VoiceQuality()(waveform[None])[0].flatten().tolist()
        return dict(zip(VoiceQuality().channel_names(), values, strict=True))

    clear, breathy = means(-40), means(0)
    assert 2 ** (clear["pitch_semitones_p50"] / 12) == pytest.approx(150, rel=0.03)
    assert breathy["cepstral_peak_db_p50"] < clear["cepstral_peak_db_p50"] - 2
    assert breathy["periodicity_p50"] < clear["periodicity_p50"] - 1


@pytest.mark.parametrize("family", ["wav2vec2", "whisper"])
def test_an_encoder_that_lacks_a_layer_is_not_run_at_random(tiny_encoders, tmp_path, family):
    from safetensors.torch import load_file, save_file

    folder = shutil.copytree(tiny_encoders / family, tmp_path / family)
    weights = load_file(tiny_encoders / family / "model.safetensors")
    kept = {name: value for name, value in weights.items() if "encoder.layers.2." not in name}
    save_file(kept, folder / "model.safetensors")
    assert Encoder(str(folder), layers=[2]).each([noise(8000)])[0].isfinite().all()
    with pytest.raises(UserError, match="lacks weights: encoder.layers.2"):
        Encoder(str(folder), layers=[3]).each([noise(8000)])
