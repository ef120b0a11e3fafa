"""What can be tested of GPUs without one. Meta tensors hold no values for the host to read."""

from contextlib import ExitStack
from itertools import count

import pytest
import torch
from helpers import jobs_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from voicedetect.backend.devices import choose_device, usable_gpus
from voicedetect.cli.gpu_slots import gpu_for, jobs_at_once
from voicedetect.errors import UserError
from voicedetect.frontends.waveform import Waveform
from voicedetect.models.svm import SVM
from voicedetect.storage.cache import Cache
from voicedetect.training.features import Extractor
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
    network = system_of(f"feature={feature}", f"model={model}").new_model().network.to("meta")
    with OneDevice():
        assert network(torch.empty(2, 9000, device="meta"), torch.tensor([9000, 7000]))[0].is_meta


def test_a_tensor_left_behind_is_noticed():
    frontend = system_of("feature=mfcc").new_model().network.frontend
    dct = frontend.dct
    frontend.to("meta").dct = dct
    with OneDevice(), pytest.raises(AssertionError, match="mm"):
        frontend.each([torch.empty(9000, device="meta")])


def test_lbfgs_sums_its_chunks_on_the_device():
    model = system_of("feature=wsn").new_model()
    fit = FullBatch().attach(Extractor(model, Cache(), "meta", None)).to("meta")
    fit.trainer = Setup({"accelerator": "cpu"}).trainer([])
    data = WholeSet(torch.empty(50, 299, device="meta"), torch.empty(50, device="meta"), None)
    with OneDevice():
        assert fit.loss_and_gradient(data, rows=16).is_meta
    assert all(parameter.grad.is_meta for parameter in fit.parameters())


def test_front_ends_run_without_tf32_and_leave_the_setting_as_it_was():
    kernels, seen, frontend = (
        [torch.backends.cudnn.conv, torch.backends.cuda.matmul],
        [],
        Waveform(),
    )
    frontend.transform = lambda _: seen.extend(own.fp32_precision for own in kernels)
    torch.set_float32_matmul_precision("high")
    try:
        frontend.each([torch.zeros(100)])
        seen += [own.fp32_precision for own in kernels]
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == ["ieee", "ieee", "tf32", "tf32"]


def pretend_gpus(monkeypatch, capabilities, built=("sm_75", "sm_80", "sm_86", "sm_90a")):
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: len(capabilities),
        "get_device_capability": capabilities.__getitem__,
        "get_device_name": lambda gpu: f"GPU {capabilities[gpu]}",
        "get_arch_list": lambda: list(built),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)


def test_a_gpu_without_kernels_is_passed_over_or_refused(monkeypatch, caplog):
    pretend_gpus(monkeypatch, gpus := [(7, 0), (7, 5), (8, 9), (9, 0), (12, 0)])
    assert (usable_gpus(), choose_device("auto")) == ([1, 2, 3], "cpu")
    assert "no kernels for the GPU (7, 0)" in caplog.text
    with pytest.raises(UserError, match="no kernels"):
        choose_device("cuda")
    pretend_gpus(monkeypatch, gpus[::-1], built=["sm_80", "compute_90"])
    assert (usable_gpus(), choose_device("auto")) == ([0, 1, 2], "cuda")


def test_a_node_runs_two_jobs_on_each_gpu_that_works(monkeypatch, tmp_path):
    monkeypatch.setattr("voicedetect.cli.gpu_slots.cpu_count", lambda: 64)
    pretend_gpus(monkeypatch, [(9, 0), (6, 1), (9, 0)])
    assert (jobs_at_once("auto"), jobs_at_once("cpu")) == (4, 64)
    with ExitStack() as running:
        gpus = [running.enter_context(gpu_for("auto", tmp_path, {"n_jobs": 4})) for _ in range(4)]
    assert gpus == [0, 2, 0, 2]


def test_a_fold_that_runs_out_of_memory_fails_alone_and_is_resumed(train, monkeypatch):
    fit, calls = SVM.fit, count()

    def greedy_once(self, data):
        if not next(calls):
            torch.empty(2**60, dtype=torch.uint8)
        return fit(self, data)

    monkeypatch.setattr(SVM, "fit", greedy_once)
    result = train("feature=mfcc", "model=svm", "fold=each", status=2)
    assert "1 of 2 jobs failed" in result.err and "not enough memory" in result.err
    assert [fold.name for fold in result.folder.glob("*/fold?")] == ["fold1"]
    assert "already finished" in train("feature=mfcc", "model=svm", "fold=each").err
