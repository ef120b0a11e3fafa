import atexit
import gc
import logging
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from voicedetect.cli.main import main
from voicedetect.corpora.demo import Demo
from voicedetect.storage.cache import Cache

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

TINY = ["data.speakers=16", "folds=2"]


def pytest_configure(config):
    """Each worker gets one thread, or they would wait for each other's."""
    if config.getoption("numprocesses", None) and "PYTEST_XDIST_WORKER" not in os.environ:
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker("slow")


def pytest_collection_finish():
    """Composing a config makes many objects, and each collection would visit all of torch's."""
    gc.freeze()
    atexit.register(gc.unfreeze)  # or Triton would report the frozen objects as leaked
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Tests leave the user's cache alone, and W&B cannot go online."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "voicedetect.storage.cache.user_cache_path", lambda name: home / "cache" / name
        )
        for name in ("XDG_CACHE_HOME", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR"):
            patch.setenv(name, str(home / "cache"))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder with svd/, voiced/, hupa/, svd-downloads/ and cohorts/."""
    folder = os.environ.get("VOICEDETECT_TEST_DATA")
    if not folder:
        pytest.skip("VOICEDETECT_TEST_DATA is not set")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def voices(private_folders):
    """The table of 24 synthetic speakers. The tiny corpus is its first 16."""
    return Demo(speakers=24).read(Cache()).table


@pytest.fixture(autouse=True)
def no_stale_log_stream():
    """A command logs to the standard error of its own test."""
    yield
    logging.getLogger().handlers.clear()


@pytest.fixture
def run(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def train(run, tmp_path):
    """Trains on a tiny demo corpus, unless the arguments name other data."""

    def train(*arguments, out="out", status=0):
        own_data = any(str(argument).startswith("data=") for argument in arguments)
        result = run("train", *TINY[own_data:], f"out={tmp_path / out}", *arguments)
        assert result.status == status, result.err
        result.folder = tmp_path / out
        return result

    return train


@pytest.fixture(scope="session")
def trained(private_folders, tmp_path_factory):
    """A results folder with both folds of both headline systems."""
    out = tmp_path_factory.mktemp("trained")
    sweep = ["feature=wsn,mfcc_delta", "fold=0,1", "trainer.max_epochs=2"]
    assert main(["train", "-m", *TINY, *sweep, f"out={out}"]) == 0
    return out


@pytest.fixture(scope="session")
def checkpoint(trained):
    return next(trained.glob("wsn-mlp-*/fold0/model.ckpt"))


@pytest.fixture(scope="session")
def tiny_encoders(tmp_path_factory):
    """Folders with small random models of each supported family."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("encoders")
    size = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    size |= {"intermediate_size": 32, "conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2}
    stable = {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}
    whisper = {"d_model": 16, "encoder_layers": 3, "decoder_layers": 1}
    whisper |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    whisper |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    configs = {
        "wav2vec2": transformers.Wav2Vec2Config(**size),
        "hubert": transformers.HubertConfig(**size, **stable),
        "wavlm": transformers.WavLMConfig(**size),
        "whisper": transformers.WhisperConfig(**whisper),
    }
    for name, config in configs.items():
        transformers.set_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder / name)
        kind = "Whisper" if name == "whisper" else "Wav2Vec2"
        getattr(transformers, f"{kind}FeatureExtractor")().save_pretrained(folder / name)
    return folder
