"""Pretrained encoders, cut off after the last layer that is read, and run for their layers."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu
from torch.nn.utils import parametrize

from voicedetect.audio import RATE
from voicedetect.errors import UserError, import_extra, require, some_of
from voicedetect.frontends.batching import to_device

_UNUSED = ("decoder.", "masked_spec_embed")
_PIECE_FRAMES = 150  # 3 s, whose first convolution takes 20 MB


def wav2vec2_states(extractor: Any, model: Any, waveforms: Tensor) -> list[Tensor]:
    """Map unpadded waveforms (B, T) to each layer's output (B, frames, width)."""
    if extractor.do_normalize:
        centred = waveforms - waveforms.mean(1, keepdim=True)
        waveforms = centred / (centred.square().mean(1, keepdim=True) + 1e-7).sqrt()
    return list(model(waveforms, output_hidden_states=True).hidden_states[1:])


def whisper_states(extractor: Any, encoder: Any, waveforms: Tensor) -> list[Tensor]:
    """Do the same with Whisper's log-mel spectrogram and encoder, without its padding to 30 s."""
    window = torch.hann_window(extractor.n_fft, device=waveforms.device)
    filters = to_device(torch.from_numpy(extractor.mel_filters).float(), waveforms.device)
    stft = waveforms.stft(extractor.n_fft, extractor.hop_length, window=window, return_complex=True)
    log_mel = (filters.T @ stft[..., :-1].abs().square().contiguous()).clamp(min=1e-10).log10()
    inputs = (log_mel.maximum(log_mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
    hidden = gelu(encoder.conv2(gelu(encoder.conv1(inputs)))).mT
    hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
    states = []
    for layer in encoder.layers:
        output = layer(hidden, None)
        hidden = output[0] if isinstance(output, tuple) else output
        states.append(hidden)
    return states


@lru_cache(maxsize=4)
def load(folder: Path, is_whisper: bool, depth: int, device: torch.device) -> tuple[Any, Any]:
    """Load the feature extractor, for its settings, and the model's first `depth` layers."""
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
            model, found = transformers.AutoModel.from_pretrained(
                folder,
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
                **size,
            )
        extractor = transformers.AutoFeatureExtractor.from_pretrained(
            folder, trust_remote_code=False
        )
    except OSError as error:
        raise UserError(f"Cannot load the encoder in {folder}: {error}") from error
    require(extractor.sampling_rate == RATE, f"The encoder in {folder} is not for 16 kHz audio.")
    # transformers leaves what it does not find at random values.
    missing = sorted(key for key in found["missing_keys"] if not key.startswith(_UNUSED))
    require(not missing, f"The encoder in {folder} lacks weights: {some_of(missing)}.")
    model = model.encoder if is_whisper else _for_hidden_states(model)
    for module in list(model.modules()):
        if parametrize.is_parametrized(module, "weight"):
            parametrize.remove_parametrizations(module, "weight")  # else worked out at each call
        # All are copied, or the weights' file would stay in memory too. A product with few rows
        # is quicker with its matrix transposed.
        for weight in module.parameters(recurse=False):
            is_matrix = isinstance(module, nn.Linear) and weight.ndim == 2
            weight.data = weight.data.t().contiguous().t() if is_matrix else weight.data.clone()
    return extractor, model.eval().requires_grad_(False).to(device)


def _for_hidden_states(model: Any) -> Any:
    if getattr(model.config, "do_stable_layer_norm", False):
        model.encoder.layer_norm = nn.Identity()  # it follows the model's last layer, not ours
    model.feature_extractor = Convolutions(model.feature_extractor.conv_layers)
    return model


class Convolutions(nn.Module):
    """Replaces wav2vec2's `feature_extractor`, and saves memory by working piece by piece."""

    def __init__(self, layers: Any) -> None:
        super().__init__()
        self.conv_layers, self.span, self.hop = layers, 1, 1  # of a frame, in samples
        for layer in layers:
            self.span += (layer.conv.kernel_size[0] - 1) * self.hop
            self.hop *= layer.conv.stride[0]
            layer.conv = StridedConvolution(layer.conv)

    def forward(self, waveforms: Tensor) -> Tensor:
        """(B, samples) to (B, channels, frames)."""
        first, *others = self.conv_layers
        if isinstance(getattr(first, "layer_norm", None), nn.GroupNorm):
            first = _with_norm_folded_in(first, waveforms)
        step, pieces = _PIECE_FRAMES * self.hop, []
        for start in range(0, waveforms.shape[1] - self.span + 1, step):
            hidden = waveforms[:, None, start : start + step - self.hop + self.span]
            for layer in (first, *others):
                hidden = layer(hidden)
            pieces.append(hidden.mT)
        return torch.cat(pieces, dim=1).mT


def _with_norm_folded_in(layer: Any, waveforms: Tensor) -> Callable[[Tensor], Tensor]:
    """The layer, for any piece of these waveforms.

    It normalises each channel over all time. That mean and variance follow from those of the few
    samples under its kernel, so its output is never needed whole.
    """
    norm, kernels, stride = layer.layer_norm, layer.conv.weight[:, 0].double(), layer.conv.stride
    windows = waveforms.double().unfold(1, len(kernels), stride)
    mean = windows.mean(1, keepdim=True)
    centred = windows - mean
    variance = (centred.mT @ centred / windows.shape[1] @ kernels * kernels).sum(1, keepdim=True)
    scaled = kernels * norm.weight * (variance + norm.eps).rsqrt()
    weight, bias = scaled.float(), (norm.bias - mean @ scaled).float()

    def apply(piece: Tensor) -> Tensor:
        rows = piece[:, 0].unfold(1, len(kernels), stride)
        return layer.activation(torch.baddbmm(bias, rows, weight)).mT

    return apply


class StridedConvolution(nn.Module):
    """A Conv1d without padding, as matrix products on signals that lie in memory frame by frame.

    Each run of `stride` taps reads rows that do not overlap, so nothing is copied.
    """

    def __init__(self, convolution: nn.Conv1d) -> None:
        super().__init__()
        self.stride, self.bias = convolution.stride[0], convolution.bias
        self.weight = nn.Parameter(convolution.weight.permute(2, 1, 0).contiguous(), False)

    def forward(self, signals: Tensor) -> Tensor:
        """(B, channels, length), as for a Conv1d."""
        taps, channels, _ = self.weight.shape
        windows = signals.mT.contiguous().unfold(1, taps, self.stride).mT
        run = taps if channels == 1 else self.stride
        (rows, weight), *others = (
            (windows[:, :, at : at + run].flatten(2), self.weight[at : at + run].flatten(0, 1))
            for at in range(0, taps, run)
        )
        outputs = torch.bmm(rows, weight.expand(len(rows), -1, -1))
        for rows, weight in others:
            outputs.baddbmm_(rows, weight.expand(len(rows), -1, -1))
        return (outputs if self.bias is None else outputs + self.bias).mT
