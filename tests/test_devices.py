"""Device mix-ups, found without a GPU. Meta tensors hold no values, so the host cannot read one."""

import pytest
import torch
from helpers import jobs_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from voicedetect.storage.cache import Cache
from voicedetect.training.extractor import Extractor
from voicedetect.training.lbfgs import FullBatch
from voicedetect.training.trainer import Setup
from voicedetect.training.whole_set import WholeSet


class OneDevice(TorchDispatchMode):
    """Meta's own kernels let a matrix product with a CPU tensor pass."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, operation
        return operation(*args, **(kwargs or {}))


def system_of(*settings):
    return jobs_of("data.speakers=16", *settings)[0].system


@pytest.mark.parametrize(
    "settings",
    [
        "wsn mlp",
        "spectrogram cnn2d",
        "mel dnn",
        "mfcc_delta lstm",
        "waveform cnnnet",
        "fusion cnn1d",
    ],
)
def test_a_detector_works_on_its_device_alone(settings):
    feature, model = settings.split()
    detector = system_of(f"feature={feature}", f"model={model}").new_detector().to("meta")
    with OneDevice():
        assert detector([torch.empty(9000, device="meta")])[0].is_meta


def test_a_tensor_left_behind_is_noticed():
    frontend = system_of("feature=mfcc").new_detector().frontend
    dct = frontend.dct
    frontend.to("meta").dct = dct
    with OneDevice(), pytest.raises(AssertionError, match="mm"):
        frontend.each([torch.empty(9000, device="meta")])


def test_lbfgs_sums_its_chunks_on_the_device():
    detector = system_of("feature=wsn").new_detector()
    fit = FullBatch().attach(Extractor(detector, Cache(), "meta", None)).to("meta")
    fit.trainer = Setup({"accelerator": "cpu"}).trainer([])
    data = WholeSet(torch.empty(50, 299, device="meta"), torch.empty(50, device="meta"), None)
    with OneDevice():
        assert fit.loss_and_gradient(data, rows=16).is_meta
    assert all(parameter.grad.is_meta for parameter in fit.parameters())
