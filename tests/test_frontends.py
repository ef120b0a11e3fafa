import shutil
import sys
from pathlib import Path

import librosa
import numpy as np
import pytest
import torch
import yaml
from helpers import noise, samples_of
from torch.nn.utils.rnn import pad_sequence
from torch.utils._python_dispatch import TorchDispatchMode

import voicedetect
from voicedetect.components import Spec, describe
from voicedetect.corpora.demo import Voice, speak
from voicedetect.errors import UserError
from voicedetect.frontends import spectral
from voicedetect.frontends.base import FrontEnd
from voicedetect.frontends.batching import in_batches, padded, unpadded
from voicedetect.frontends.encoder import Encoder
from voicedetect.frontends.fusion import Fusion
from voicedetect.frontends.quality import VoiceQuality
from voicedetect.frontends.smile import OpenSmile
from voicedetect.models.views import Frames, Image, Pooled, Segments

STFT = {"n_fft": 1024, "hop_length": 80, "win_length": 400, "window": "hamming"}
SHIPPED = {
    path.stem: path for path in sorted(Path(__file__).parents[1].glob("conf/feature/*.yaml"))
}


def frontend_named(name, request):
    spec = yaml.safe_load(SHIPPED[name].read_text().replace("_target_", "part"))["feature"]
    del spec["name"]
    if "encoder" in spec:
        spec |= {
            "encoder": str(request.getfixturevalue("tiny_encoders") / "wav2vec2"),
            "layers": [2],
        }
    if "feature_set" in spec:
        pytest.importorskip("opensmile")
    if name in ("clinical", "cpps"):
        pytest.importorskip("parselmouth")
    return Spec.from_dict(spec).build(FrontEnd)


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
def test_spectral_features_match_librosa(name, voices, request):
    samples = np.resize(samples_of(voices["path"][1]), 11 * 16000)  # more than one block
    features = frontend_named(name, request)(torch.from_numpy(samples)[None])[0][0]
    # In dB. Single bins near the floor carry float32's rounding.
    tolerance = 0.2 if name == "spectrogram" else 0.01
    np.testing.assert_allclose(features, with_librosa(name, samples), atol=tolerance)


@pytest.mark.parametrize("name", SHIPPED)
def test_features_depend_on_neither_batch_nor_padding(name, voices, request):
    frontend = frontend_named(name, request)
    waveforms = [torch.from_numpy(samples_of(path)) for path in voices["path"][:3]]
    waveforms += [waveforms[0].flip(0) / 100, waveforms[1][:4000]]
    batch = pad_sequence(waveforms, batch_first=True, padding_value=torch.nan)
    features, frames = frontend(batch, torch.tensor([len(waveform) for waveform in waveforms]))
    assert features.shape[:2] == (5, frontend.channels)
    rebuilt = describe(frontend).build(FrontEnd)
    for row, together in enumerate(frontend.each(waveforms)):
        (alone,) = rebuilt.each([waveforms[row]])
        assert torch.equal(together, alone)
        torch.testing.assert_close(features[row, :, : frames[row]], alone, atol=1e-3, rtol=0)
        assert not features[row, :, frames[row] :].any()


class Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += 1
        return function(*args, **(kwargs or {}))


def assert_operations_do_not_grow(work, lengths):
    counts = []
    for copies in (1, 1, 4):  # the first call may load a model
        batch = padded([noise(length) for length in lengths * copies])
        with Operations() as operations:
            work(*batch)
        counts.append(operations.count)
    assert 0 < counts[2] <= counts[1]


@pytest.mark.parametrize(
    "name", ["spectrogram", "mel", "mfcc", "mfcc_delta", "quality", "waveform"]
)
def test_operations_do_not_grow_with_the_batch(name, request):
    assert_operations_do_not_grow(frontend_named(name, request), [5000, 9000])


def fused(*frontends):
    return Fusion({str(number): describe(f).to_dict() for number, f in enumerate(frontends)})


def test_a_fusions_operations_do_not_grow_with_the_batch():
    assert_operations_do_not_grow(fused(spectral.MFCC(deltas=True), VoiceQuality()), [5000, 9000])


@pytest.mark.parametrize("window_s", [None, 0.5])
@pytest.mark.parametrize("family", ["wav2vec2", "wavlm", "whisper"])
def test_an_encoders_operations_do_not_grow_with_the_batch(family, window_s, tiny_encoders):
    encoder = Encoder(str(tiny_encoders / family), layers=[1], window_s=window_s)
    for frontend in (encoder, fused(encoder)):
        assert_operations_do_not_grow(frontend, [20_000, 20_000])


@pytest.mark.parametrize("view", [Frames(), Pooled(), Image(), Segments()])
def test_a_views_operations_do_not_grow_with_the_batch(view):
    mfcc = spectral.MFCC()
    assert_operations_do_not_grow(lambda *batch: view.forward(*mfcc(*batch), mfcc), [900, 90_000])


@pytest.mark.parametrize("window_s", [None, 0.5])
@pytest.mark.parametrize("family", ["wav2vec2", "whisper"])
def test_an_encoder_takes_short_and_long_recordings_together(family, window_s, tiny_encoders):
    encoder = Encoder(str(tiny_encoders / family), layers=[1], window_s=window_s)
    waveforms = [noise(length, length) for length in (500, 340_000, 9000, 9000)]
    alone = encoder.each(waveforms)
    torch.testing.assert_close(unpadded(*encoder(*padded(waveforms))), alone, atol=1e-4, rtol=0)
    moments = torch.stack([torch.cat([f.mean(1), f.std(1, correction=0)]) for f in alone])
    vectors, _ = fused(encoder)(*padded(waveforms))
    torch.testing.assert_close(vectors[..., 0], moments, atol=1e-4, rtol=0)


class Doubled(spectral.MFCC):
    def transform(self, waveforms):
        return [2 * features for features in super().transform(waveforms)]


def test_every_call_goes_through_an_overridden_transform():
    waveforms = [noise(5000), noise(9000)]
    for ours, theirs in [(spectral.MFCC(), Doubled()), (fused(spectral.MFCC()), fused(Doubled()))]:
        expected = [2 * features for features in ours.each(waveforms)]
        torch.testing.assert_close(theirs.each(waveforms), expected)
        torch.testing.assert_close(unpadded(*theirs(*padded(waveforms))), expected)


def test_gradients_reach_the_samples_but_not_the_padding():
    mfcc, waveforms = spectral.MFCC(deltas=True), noise(8000).repeat(2, 1).requires_grad_()
    examples, _ = Pooled().forward(*mfcc(waveforms, torch.tensor([8000, 5000])), mfcc)
    (gradient,) = torch.autograd.grad(examples.sum(), waveforms)
    assert gradient.isfinite().all() and gradient[1, :5000].any() and not gradient[1, 5000:].any()
    assert all(features.requires_grad for features in mfcc.each(list(waveforms)))


def test_batches_keep_to_their_budget_and_results_to_their_order():
    items, shapes = [torch.ones(2, length) for length in (3, 50, 4, 10, 9)], []

    def work(batch, lengths):
        shapes.append(tuple(batch.shape))
        return batch.sum((1, 2)).tolist()

    assert in_batches(work, items, budget=40) == [6, 100, 8, 20, 18]
    assert shapes == [(1, 2, 50), (2, 2, 10), (2, 2, 4)]


@pytest.mark.parametrize("lengths", [[100], [0, 100], [100, 101]])
def test_lengths_must_fit_the_batch(lengths):
    with pytest.raises(ValueError, match="2 numbers from 1 to 100"):
        spectral.MFCC()(torch.zeros(2, 100), torch.tensor(lengths))


@pytest.mark.parametrize("name", SHIPPED)
def test_every_front_end_keeps_its_contract_and_names_its_channels(name, request):
    frontend = frontend_named(name, request)
    voicedetect.check(frontend)
    assert frontend.channel_names() != FrontEnd.channel_names(frontend)


def test_a_name_belongs_to_its_channel(voices, request):
    waveform = torch.from_numpy(samples_of(voices["path"][0]))[None]
    fusion, mfcc = frontend_named("fusion", request), frontend_named("mfcc_delta", request)
    vector, frames = (
        dict(zip(f.channel_names(), f(waveform)[0][0], strict=True)) for f in (fusion, mfcc)
    )
    assert vector["mfcc_delta_c3_sd"].item() == pytest.approx(
        frames["delta_c3"].std(correction=0).item()
    )
    assert vector["mfcc_c0_mean"].item() == pytest.approx(frames["c0"].mean().item())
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
def test_encoder_layers_are_transformers_hidden_states(family, tiny_encoders):
    from transformers import AutoFeatureExtractor, AutoModel

    folder = tiny_encoders / family
    # Whisper's own forward pass takes only as many frames as it has positions.
    shorter = {"max_source_positions": 200, "ignore_mismatched_sizes": True}
    model = AutoModel.from_pretrained(folder, **(shorter if family == "whisper" else {})).eval()
    if family == "whisper":
        positions = AutoModel.from_pretrained(folder).encoder.embed_positions.weight[:200]
        model = model.encoder
        model.embed_positions.weight.data = positions.data
    waveform = noise(64_000) * torch.linspace(0.1, 1, 64_000)  # more than one block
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
        pairs = encoder.moments(*padded([short, long]))
        return (pairs[0][0] - pairs[1][0]).abs().max()

    assert change_with_length("auto") < 1e-5 < 0.01 < change_with_length(None)


def test_an_encoder_with_other_weights_is_refused(tiny_encoders):
    pinned = describe(Encoder(str(tiny_encoders / "wav2vec2"), layers=[1])).to_dict()
    with pytest.raises(UserError, match="is not revision"):
        Spec.from_dict({**pinned, "encoder": str(tiny_encoders / "wavlm")}).build(FrontEnd)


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
