import numpy as np
import pytest
import torch
from helpers import noise, samples_of
from hypothesis import given
from hypothesis import strategies as st
from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

from voicedetect import Scattering
from voicedetect.frontends import scattering as module

EDGE = 4  # frames


def stock(ours, waveform):
    kymatio = ScatteringTorch1D(J=ours.bank.J, shape=len(waveform), Q=ours.Q, T=ours.bank.T)
    return (kymatio(waveform)[1:, ::4].abs() + ours.eps).log()


def assert_matches_kymatio(ours, waveform):
    features, expected = ours(waveform[None])[0][0], stock(ours, waveform)
    assert features.shape == expected.shape
    assert (features - expected)[:, EDGE:-EDGE].abs().max() < 1e-3


@pytest.mark.parametrize(("T_ms", "T", "paths"), [(50, 98, 175), (250, 488, 299), (350, 683, 373)])
def test_scale_is_in_matlabs_sense(T_ms, T, paths):
    scattering = Scattering(T_ms)
    assert (scattering.bank.T, scattering.channels) == (T, paths)


@pytest.mark.parametrize(
    ("settings", "length"),
    [
        ({"T_ms": 50}, 9001),
        ({}, 20_333),
        ({"T_ms": 350}, 32_768),
        ({"Q": (12, 2)}, 16_000),
        ({"Q": (1, 1)}, 16_000),
    ],
)
def test_matches_kymatio_at_any_length(settings, length):
    assert_matches_kymatio(Scattering(**settings), noise(length))


def test_matches_kymatio_on_real_recordings(shared):
    for file in sorted((shared / "svd").glob("*/sentences/*.flac"))[::160]:
        assert_matches_kymatio(Scattering(), torch.from_numpy(samples_of(file)))


def test_rows_are_named_as_kymatio_names_them():
    meta = ScatteringTorch1D(J=9, shape=8192, Q=(8, 1), T=488).meta()
    expected = [
        tuple(xi[:order] * 16000) for xi, order in zip(meta["xi"], meta["order"], strict=True)
    ]
    for ours, theirs in zip(Scattering().path_hz, expected[1:], strict=True):
        assert ours == pytest.approx(theirs)


def test_bandwidth_drops_the_paths_above_it():
    wide, narrow, waveform = Scattering(), Scattering(bandwidth_hz=2000), noise(12_000)[None]
    kept = [row for row, path in enumerate(wide.path_hz) if path[0] <= 2000]
    torch.testing.assert_close(narrow(waveform)[0], wide(waveform)[0][:, kept], atol=1e-4, rtol=0)


def test_blocks_give_the_frames_of_one_piece(monkeypatch):
    waveform = noise(300_000)[None] * torch.linspace(0.1, 1, 300_000)
    in_blocks = Scattering()(waveform)[0]
    monkeypatch.setattr(module, "_BLOCK_SAMPLES", 1 << 20)
    difference = (in_blocks - Scattering()(waveform)[0])[..., EDGE:-EDGE].abs().max()
    assert 0 < difference < 1e-3


@given(st.integers(1, 5000))
def test_any_short_input_gives_finite_frames(length):
    features, frames = SHARED(noise(length)[None])
    assert frames.item() == features.shape[2] >= 1
    assert features.isfinite().all()


def test_stays_in_float32_under_mixed_precision():
    waveform = noise(8000)[None]
    with torch.autocast("cpu", torch.bfloat16):
        mixed = SHARED(waveform)[0]
    assert torch.equal(mixed, SHARED(waveform)[0])


SHARED = Scattering()


@pytest.mark.parametrize("settings", [{}, {"T_ms": 100, "bandwidth_hz": 3000}])
def test_the_kymatio_backend_is_kymatio_and_agrees_with_the_fast_one(settings):
    waveform, fast = noise(20_333).requires_grad_(), Scattering(**settings)
    features = Scattering(**settings, backend="kymatio")(waveform[None])[0][0]
    wide = Scattering(fast.T_ms)
    rows = [row for row, path in enumerate(wide.path_hz) if path[0] <= fast.bandwidth_hz]
    assert torch.equal(features, stock(wide, waveform)[rows])
    assert (features - fast(waveform.detach()[None])[0][0])[:, EDGE:-EDGE].abs().max() < 1e-3
    assert torch.autograd.grad(features.sum(), waveform)[0].abs().max() > 0


def test_not_even_the_last_bit_depends_on_the_batch():
    """L-BFGS would amplify it, and a fold's result would depend on which job filled the cache."""
    waveforms = [noise(length, length) for length in (5000, 5100, 30_000, 30_100, 30_200, 41_000)]
    for together, waveform in zip(SHARED.each(waveforms), waveforms, strict=True):
        assert torch.equal(together, SHARED.each([waveform])[0])


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(-99, 99)), min_size=1, max_size=4))
def test_both_ways_to_mirror_are_numpys(rows):
    """The gathering one is for GPUs."""
    waveforms = {length: noise(length, length) for length, _ in rows}
    expected = [np.pad(waveforms[n], 200, "reflect")[200 + start :][:100] for n, start in rows]
    arguments = [waveforms[n] for n, _ in rows], [start for _, start in rows], 100
    for way in (module._mirrored, module._gathered):
        np.testing.assert_array_equal(way(*arguments), expected)
