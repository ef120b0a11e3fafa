"""Hidden layers of a pretrained speech encoder: the wav2vec2 family, or Whisper."""

import copy
import json
import math
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from typing import Any, Self

import torch
from torch import Tensor, nn

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.errors import require, require_between
from voicedetect.frontends.base import FrontEnd
from voicedetect.frontends.encoder_files import locate
from voicedetect.frontends.encoder_models import load, wav2vec2_states, whisper_states
from voicedetect.frontends.kernels import Result, across_cores
from voicedetect.frontends.transfers import on_host, sent
from voicedetect.frontends.windows import covering_windows, repeated_to

_WAV2VEC2_FAMILY = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
_WINDOW_SAMPLES = 20 * RATE  # attention is quadratic, and Whisper stops at 30 s
_FEWEST_SAMPLES = 800  # two frames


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

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        return self._for_each(lambda stretches: torch.cat(list(stretches), dim=1), waveforms)

    def moments(self, waveforms: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        return self._for_each(self._moments, waveforms)

    def _for_each(
        self, reduce: Callable[[Iterator[Tensor]], Result], waveforms: list[Tensor]
    ) -> list[Result]:
        device = waveforms[0].device

        def work(waveform: Tensor) -> Result:
            return reduce(self._encode(windows, device) for windows in self._batches(waveform))

        waveforms = on_host(waveforms)  # where the model's own feature extractor works
        if self.tuned:  # other threads would not know whether gradients are wanted
            return list(map(work, waveforms))
        self._pretrained(device)  # once, and in this thread
        return across_cores(work, waveforms, device)

    def _moments(self, stretches: Iterator[Tensor]) -> tuple[Tensor, Tensor]:
        """From running sums, as an hour of several layers would take gigabytes."""
        count, sums = 0, torch.zeros((), dtype=torch.float64)
        for frames in map(Tensor.double, stretches):
            count += frames.shape[1]
            sums = sums + torch.stack([frames.sum(1), frames.square().sum(1)])
        mean, square = sums / count
        return mean.float(), (square - mean.square()).clamp(min=1e-30).sqrt().float()

    def _batches(self, waveform: Tensor) -> Sequence[Tensor]:
        # Never padded: wav2vec2's group norm would see it.
        if self.window_s is None:
            waveform = repeated_to(waveform, _FEWEST_SAMPLES)
            parts = waveform.tensor_split(math.ceil(len(waveform) / _WINDOW_SAMPLES))
            return [part[None] for part in parts]
        windows = covering_windows(waveform, round(self.window_s * RATE))
        return windows.split(_WINDOW_SAMPLES // windows.shape[1])

    def _pretrained(self, device: torch.device) -> tuple[Any, Any]:
        return load(self.folder, self.is_whisper, max(self.layers), device)

    def _encode(self, windows: Tensor, device: torch.device) -> Tensor:
        """(windows, samples) to (channels, the frames of one window after another)."""
        extractor, model = self._pretrained(torch.device("cpu") if self.tuned else device)
        model = self.tuned or model
        inputs = extractor(
            list(windows.numpy(force=True)),
            sampling_rate=RATE,
            padding="longest",
            return_tensors="pt",
        )[extractor.model_input_names[0]]
        states = (whisper_states if self.is_whisper else wav2vec2_states)(
            model, sent(inputs, device)
        )
        chosen = torch.stack([states[layer - 1].flatten(0, 1).T for layer in self.layers])
        return chosen.mean(0) if self.average_layers else chosen.flatten(0, 1)
