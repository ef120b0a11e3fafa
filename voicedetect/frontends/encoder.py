"""Hidden layers of a pretrained speech encoder: the wav2vec2 family, or Whisper."""

import copy
import json
import math
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from threading import Lock
from typing import Any, Self

import torch
from torch import Tensor, nn

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.errors import require, require_between
from voicedetect.frontends.base import FrontEnd
from voicedetect.frontends.batching import covering_windows, positions, repeated_to, to_device
from voicedetect.frontends.encoder_files import locate
from voicedetect.frontends.encoder_models import load, wav2vec2_states, whisper_states

_WAV2VEC2_FAMILY = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
_WINDOW_SAMPLES = 20 * RATE  # attention is quadratic, and Whisper stops at 30 s
_FEWEST_SAMPLES = 800  # two frames
_LOADING = Lock()  # several cores may ask for a model at once


class Encoder(FrontEnd):
    """The hidden states of a pretrained speech encoder, at 50 frames a second.

    Args:
        encoder: A hub name or a folder.
        revision: The hub's commit, or a digest of the folder. A checkpoint pins the weights by it.
        layers: The transformer layers to read, from 1.
        average_layers: Whether to average them, or else stack them.
        window_s: Encode evenly spaced windows of this length, since a model's positions and edges
            reveal the length of its input. "auto" is 0.5 for Whisper, and otherwise None.
        trainable: Fine-tune the transformer layers at `learning_rate`, without dropout or
            masking. The checkpoint then holds them.

    Example:
        >>> features, frames = Encoder(layers=[3])(torch.randn(2, 16000))  # (2, 768, 49), (2,)
    """

    frame_rate = 50.0
    version = 2
    gpu_budget = 1 << 21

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
        self.encoder, self.folder, self.revision = locate(encoder, revision)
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

    def transform_batch(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        frames, blocks = torch.zeros_like(lengths), []
        for rows, ranks, states in self._encoded_blocks(waveforms, lengths):
            size = states.shape[1]
            columns = (frames[rows] + ranks * size)[:, None] + torch.arange(size)
            frames.index_add_(0, rows, torch.full_like(rows, size))
            blocks.append((rows[:, None], columns, states))
        features = waveforms.new_zeros(len(lengths), int(frames.max()), self.channels)
        for rows, columns, states in blocks:
            features[to_device(rows, states.device), to_device(columns, states.device)] = states
        return features.mT, frames

    def moments(self, waveforms: Tensor, lengths: Tensor) -> Tensor:
        if not self.is_batched or type(self).transform_batch is not Encoder.transform_batch:
            return super().moments(waveforms, lengths)  # a subclass changes the features
        # From running sums, so that the frames of several layers are never held at once.
        frames, device = torch.zeros_like(lengths), waveforms.device
        sums = waveforms.new_zeros(len(lengths), 2, self.channels, dtype=torch.float64)
        for rows, _, states in self._encoded_blocks(waveforms, lengths):
            frames.index_add_(0, rows, torch.full_like(rows, states.shape[1]))
            powers = [states.double().sum(1), states.double().square().sum(1)]
            sums = sums.index_add(0, to_device(rows, device), torch.stack(powers, 1))
        mean, square = (sums / to_device(frames, device)[:, None, None]).unbind(1)
        return torch.stack([mean, (square - mean.square()).clamp(min=1e-30).sqrt()], 1).float()

    def _encoded_blocks(
        self, waveforms: Tensor, lengths: Tensor
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Encode windows of equal length, block by block in time. Padding would change the output.

        Yields each window's recording (N,), its rank among that recording's in the block (N,),
        and its states (N, frames, C).
        """
        if self.window_s is None:
            waveforms, lengths = repeated_to(waveforms, lengths, _FEWEST_SAMPLES)
            for length in lengths.unique().tolist():
                rows = (lengths == length).nonzero()[:, 0]
                group = waveforms[to_device(rows, waveforms.device), :length]
                for part in group.tensor_split(math.ceil(length / _WINDOW_SAMPLES), dim=1):
                    yield rows, torch.zeros_like(rows), self._encode(part)
            return
        windows, counts = covering_windows(waveforms, lengths, round(self.window_s * RATE))
        rows, ranks = positions(counts)
        # The wav2vec2 family's convolutions take far more memory than Whisper's.
        most = max(1, (_WINDOW_SAMPLES if self.is_whisper else 4 * RATE) // windows.shape[1])
        for block in range(math.ceil(int(counts.max()) / most)):
            chosen = (ranks // most == block).nonzero()[:, 0]
            states = self._encode(windows[to_device(chosen, windows.device)])
            yield rows[chosen], ranks[chosen] % most, states

    def _pretrained(self, device: torch.device) -> tuple[Any, Any]:
        with _LOADING:
            return load(self.folder, self.is_whisper, max(self.layers), device)

    def _encode(self, windows: Tensor) -> Tensor:
        """Map windows (N, samples) to the chosen layers' states (N, frames, C)."""
        extractor, model = self._pretrained(torch.device("cpu") if self.tuned else windows.device)
        run = whisper_states if self.is_whisper else wav2vec2_states
        states = run(extractor, self.tuned or model, windows)
        chosen = [states[layer - 1] for layer in self.layers]
        return torch.stack(chosen).mean(0) if self.average_layers else torch.cat(chosen, 2)
