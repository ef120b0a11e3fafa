"""Encoders behind a firewall. The hub is a server of ours, which refuses everything."""

import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import torch
from helpers import noise

from voicedetect.frontends.encoder import Encoder
from voicedetect.frontends.encoder_files import PINNED, locate

LOCATE = """
import sys
from voicedetect.errors import UserError
from voicedetect.frontends.encoder_files import locate
for name in sys.argv[1:]:
    try:
        print(locate(name, None)[2])
    except UserError as error:
        print(error)
"""


class Firewall(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_error(403)

    do_HEAD = do_GET


@pytest.mark.slow
def test_cached_encoders_need_no_hub_and_ours_stay_at_their_revision(tiny_encoders, tmp_path):
    ours, theirs, later = "openai/whisper-small", "lab/encoder", "f" * 40
    for name, revisions in {ours: [PINNED[ours], later], theirs: [later]}.items():
        folder = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        for revision in revisions:
            shutil.copytree(tiny_encoders / "whisper", folder / "snapshots" / revision)
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(later)
    with ThreadingHTTPServer(("127.0.0.1", 0), Firewall) as server:
        server.asked = []
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        environment |= {"HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        environment["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        command = [sys.executable, "-c", LOCATE, ours, theirs, "lab/absent"]
        printed = subprocess.check_output(command, env=environment, text=True, timeout=120)
        server.shutdown()
    *revisions, problem = printed.splitlines()
    assert revisions == [PINNED[ours], later]
    assert "lab/absent is not a folder and could not be fetched" in problem
    assert {path for path in server.asked if "/models/" in path} == {"/api/models/lab/absent"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that stands for a model on the hub. Downloads copy from it to `fetched`."""
    client = pytest.importorskip("huggingface_hub")
    published, fetched = tmp_path / "published", tmp_path / "fetched"

    def snapshot_download(name, revision, allow_patterns, local_files_only=False):
        if local_files_only:
            raise FileNotFoundError(name)
        fetched.mkdir(exist_ok=True)
        names = [file.name for file in published.iterdir()]
        for name in client.utils.filter_repo_objects(names, allow_patterns=allow_patterns):
            shutil.copy(published / name, fetched)
        return str(fetched)

    monkeypatch.setattr(client, "snapshot_download", snapshot_download)
    monkeypatch.setattr(client, "model_info", lambda *_, **__: None)
    return published


def test_an_encoder_whose_processor_transformers_5_saved_is_used(hub, tiny_encoders):
    import transformers

    shutil.copytree(tiny_encoders / "wav2vec2", hub)
    (hub / "preprocessor_config.json").unlink()
    (hub / "vocab.json").write_text('{"<pad>": 0, "<unk>": 1, "|": 2}')
    tokenizer = transformers.Wav2Vec2CTCTokenizer(hub / "vocab.json")
    extractor = transformers.Wav2Vec2FeatureExtractor()
    transformers.Wav2Vec2Processor(extractor, tokenizer).save_pretrained(hub)
    assert not (hub / "preprocessor_config.json").exists()
    ours, local = (
        Encoder(name, layers=[2])(noise(8000)[None])[0]
        for name in ("lab/saved-by-5", str(tiny_encoders / "wav2vec2"))
    )
    assert torch.equal(ours, local)


@pytest.mark.parametrize("weights", [["model.safetensors"], ["model-00001-of-00001.safetensors"]])
def test_no_second_copy_of_the_weights_is_fetched(hub, weights):
    hub.mkdir()
    spare = ["model.fp32-00001-of-00002.safetensors", "pytorch_model.bin"]
    for name in ["config.json", "preprocessor_config.json", *weights, *spare]:
        (hub / name).touch()
    folder = locate(f"lab/{weights[0]}", None)[1]
    assert [file.name for file in folder.iterdir() if file.suffix != ".json"] == weights
