"""Hidden layers of a pretrained speech encoder: the wav2vec2 family, or Whisper."""

import copy
import hashlib
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.errors import UserError, require, require_between
from voicedetect.frontends.base import FrontEnd
from voicedetect.frontends.windows import covering_windows
from voicedetect.parts.extras import import_extra

_WAV2VEC2_FAMILY = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
_WINDOW_SAMPLES = 20 * RATE  # attention is quadratic, and Whisper stops at 30 s


class Encoder(FrontEnd):
    """The outputs of transformer `layers` (from 1), averaged or stacked, at 50 frames a second.

    `encoder` is a hub name or a folder. `revision` becomes the hub's commit, or a digest of the
    folder's weights, which is how a checkpoint pins weights that it does not hold.
    A `trainable` encoder fine-tunes its transformer layers at `learning_rate`, without dropout
    or masking, and its checkpoint holds them.

    A model's positions and edges give away the length of what it hears. With `window_s`, it hears
    only windows of that length, spaced evenly to cover the recording. By default Whisper's,
    whose positions tell the length almost exactly, are half a second.
    """

    frame_rate = 50.0

    def __init__(
        self,
        encoder: str = "facebook/wav2vec2-base-960h",
        revision: str | None = None,
        layers: Sequence[int] = (1, 2, 3, 4, 5, 6),
        average_layers: bool = True,
        window_s: float | str | None = "auto",
        bandwidth_hz: int = FULL_BAND_HZ,
        trainable: bool = False,
        learning_rate: float | None = 1e-5,
    ) -> None:
        super().__init__(bandwidth_hz)
        local = Path(encoder).expanduser()
        self.encoder = str(local.resolve()) if local.is_dir() else encoder
        self.folder, self.revision = (
            _pin_folder(local, revision) if local.is_dir() else _fetch(encoder, revision)
        )
        config = json.loads((self.folder / "config.json").read_bytes())
        self.is_whisper = config.get("model_type") == "whisper"
        require(
            self.is_whisper or config.get("model_type") in _WAV2VEC2_FAMILY,
            f"{encoder} is a {config.get('model_type')} model. Supported encoders: whisper, "
            f"{', '.join(_WAV2VEC2_FAMILY)}.",
        )
        depth = config["encoder_layers" if self.is_whisper else "num_hidden_layers"]
        require(
            isinstance(layers, Sequence)
            and layers
            and set(layers) <= set(range(1, depth + 1))
            and len(set(layers)) == len(layers),
            f"feature.layers must be a list of distinct layers from 1 to {depth}, not {layers}.",
        )
        self.layers, self.average_layers = list(layers), average_layers
        if window_s == "auto":
            window_s = 0.5 if self.is_whisper else None
        if window_s is not None:
            require_between("feature.window_s", window_s, 0.1, _WINDOW_SAMPLES / RATE)
        self.window_s = None if window_s is None else float(window_s)
        self.width = config["d_model" if self.is_whisper else "hidden_size"]
        self.channels = sum(self.blocks())
        require(isinstance(trainable, bool), "feature.trainable must be true or false.")
        self.tuned: nn.Module | None = None
        if trainable:
            require_between("feature.learning_rate", learning_rate, 1e-9, 1)
            self.learning_rate = learning_rate
            tuned = self.tuned = copy.deepcopy(self._pretrained(torch.device("cpu"))[1])
            (tuned if self.is_whisper else tuned.encoder).layers.requires_grad_(True)

    def settled_arguments(self) -> dict[str, Any]:
        pinned = {"encoder": self.encoder, "revision": self.revision, "window_s": self.window_s}
        return {**pinned, "learning_rate": self.learning_rate}

    def library_version(self) -> str:
        return version("transformers")

    def train(self, mode: bool = True) -> Self:
        # In training mode, the model would drop the very layers that we read.
        return super().train(False)

    def channel_names(self) -> list[str]:
        layers = ["layers"] if self.average_layers else [f"layer{n}" for n in self.layers]
        return [f"{layer}_unit{unit}" for layer in layers for unit in range(self.width)]

    def channel_groups(self) -> list[str]:
        return ["patterns of a pretrained encoder"] * self.channels

    def blocks(self) -> list[int]:
        return [self.width] * (1 if self.average_layers else len(self.layers))

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        return [torch.cat(list(self._stretches(waveform)), dim=1) for waveform in waveforms]

    def moments(self, waveforms: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """From running sums, as an hour of several layers would take gigabytes."""
        results = []
        for waveform in waveforms:
            count, sums = 0, waveform.new_zeros(2, self.channels, dtype=torch.float64)
            for frames in map(Tensor.double, self._stretches(waveform)):
                count += frames.shape[1]
                sums += torch.stack([frames.sum(1), frames.square().sum(1)])
            mean, square = sums / count
            results.append((mean.float(), (square - mean.square()).clamp(min=1e-30).sqrt().float()))
        return results

    def _stretches(self, waveform: Tensor) -> Iterator[Tensor]:
        # Never padded: wav2vec2's group norm would see it.
        if self.window_s is None:
            parts = waveform.tensor_split(math.ceil(len(waveform) / _WINDOW_SAMPLES))
            batches = [part[None] for part in parts]
        else:
            windows = covering_windows(waveform, round(self.window_s * RATE))
            batches = list(windows.split(_WINDOW_SAMPLES // windows.shape[1]))
        return map(self._encode, batches)

    def _pretrained(self, device: torch.device) -> tuple[Any, Any]:
        return _load(self.folder, self.is_whisper, max(self.layers), device)

    def _encode(self, windows: Tensor) -> Tensor:
        """(windows, samples) to (channels, the frames of one window after another)."""
        extractor, model = self._pretrained(torch.device("cpu") if self.tuned else windows.device)
        model = self.tuned or model
        inputs = extractor(
            list(windows.numpy(force=True)),
            sampling_rate=RATE,
            padding="longest",
            return_tensors="pt",
        )[extractor.model_input_names[0]].to(windows.device)
        states = (_whisper_states if self.is_whisper else _wav2vec2_states)(model, inputs)
        chosen = torch.stack([states[layer - 1].flatten(0, 1).T for layer in self.layers])
        return chosen.mean(0) if self.average_layers else chosen.flatten(0, 1)


def _wav2vec2_states(model: Any, inputs: Tensor) -> list[Tensor]:
    # Hooks, because `hidden_states` would put a final norm on the last layer that we kept.
    states = []

    def keep(_module: Any, _inputs: Any, output: Any) -> None:
        states.append(output[0] if isinstance(output, tuple) else output)

    hooks = [layer.register_forward_hook(keep) for layer in model.encoder.layers]
    try:
        model(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return states


def _whisper_states(encoder: Any, inputs: Tensor) -> list[Tensor]:
    """Whisper's own forward pass, without its padding to 30 s."""
    hidden = gelu(encoder.conv2(gelu(encoder.conv1(inputs)))).mT
    hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
    states = []
    for layer in encoder.layers:
        output = layer(hidden, None)
        hidden = output[0] if isinstance(output, tuple) else output
        states.append(hidden)
    return states


@lru_cache(maxsize=4)
def _load(folder: Path, is_whisper: bool, depth: int, device: torch.device) -> tuple[Any, Any]:
    transformers = import_extra("transformers", "ssl")
    transformers.logging.set_verbosity_error()  # it would list the layers that we leave out
    transformers.logging.disable_progress_bar()
    size = (
        {"encoder_layers": depth, "decoder_layers": 0}
        if is_whisper
        else {"num_hidden_layers": depth}
    )
    try:
        # Building a model draws random numbers, which must not depend on what is cached.
        with torch.random.fork_rng(devices=[]):
            model = transformers.AutoModel.from_pretrained(
                folder, dtype=torch.float32, trust_remote_code=False, **size
            )
        extractor = transformers.AutoFeatureExtractor.from_pretrained(
            folder, trust_remote_code=False
        )
    except OSError as error:
        raise UserError(f"Cannot load the encoder in {folder}: {error}") from error
    return extractor, (model.encoder if is_whisper else model).eval().requires_grad_(False).to(
        device
    )


@lru_cache
def _fetch(name: str, revision: str | None) -> tuple[Path, str]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", str(int(not sys.stderr.isatty())))
    hub = import_extra("huggingface_hub", "ssl")
    try:
        for weights in ("model*.safetensors", "pytorch_model*.bin"):
            patterns = ["*config.json", "*.index.json", weights]
            folder = Path(hub.snapshot_download(name, revision=revision, allow_patterns=patterns))
            if any(folder.glob(weights)):
                return folder, folder.name
    except Exception as error:  # the hub's errors share no base class
        raise UserError(
            f"The encoder {name} is not a folder and could not be fetched from the model hub "
            f"({type(error).__name__}). Check the name and the connection, or name a folder."
        ) from error
    raise UserError(f"The encoder {name} has no PyTorch weights.")


def _pin_folder(folder: Path, revision: str | None) -> tuple[Path, str]:
    weights = sorted([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])
    require(
        weights and (folder / "config.json").is_file(),
        f"{folder} holds no encoder: it needs config.json and the weights.",
    )
    digest = hashlib.sha256()
    for file in [*sorted(folder.glob("*config.json")), *weights]:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    found = digest.hexdigest()[:40]
    require(revision in (None, found), f"The encoder in {folder} is not revision {revision}.")
    return folder.resolve(), found
