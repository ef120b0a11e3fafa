"""Pretrained encoders, cut off after the last layer that is read, and run for their layers."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu
from torch.nn.utils import parametrize

from voicedetect.errors import UserError, require, some_of
from voicedetect.parts.extras import import_extra

_UNUSED = ("decoder.", "masked_spec_embed")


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


class ChannelNorm(nn.Module):
    """A GroupNorm with a group per channel, which leaves its input's layout as it is."""

    def __init__(self, norm: nn.GroupNorm) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = norm.weight, norm.bias, norm.eps

    def forward(self, signals: Tensor) -> Tensor:
        centred = signals.mT - signals.mT.mean(1, keepdim=True)
        scale = self.weight * (centred.square().mean(1, keepdim=True) + self.eps).rsqrt()
        return torch.addcmul(self.bias, centred, scale).mT


def wav2vec2_states(model: Any, inputs: Tensor) -> list[Tensor]:
    return list(model(inputs, output_hidden_states=True).hidden_states[1:])


def whisper_states(encoder: Any, inputs: Tensor) -> list[Tensor]:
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
def load(folder: Path, is_whisper: bool, depth: int, device: torch.device) -> tuple[Any, Any]:
    """Its feature extractor, and the model."""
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
    # transformers leaves what it does not find at random values.
    missing = sorted(key for key in found["missing_keys"] if not key.startswith(_UNUSED))
    require(not missing, f"The encoder in {folder} lacks weights: {some_of(missing)}.")
    model = model.encoder if is_whisper else _for_hidden_states(model)
    for module in list(model.modules()):
        if parametrize.is_parametrized(module, "weight"):
            parametrize.remove_parametrizations(module, "weight")  # else worked out at each call
        elif isinstance(module, nn.Linear):  # a product with few rows is quicker this way round
            module.weight = nn.Parameter(module.weight.T.contiguous().T)
    return extractor, model.eval().requires_grad_(False).to(device)


def _for_hidden_states(model: Any) -> Any:
    if getattr(model.config, "do_stable_layer_norm", False):
        model.encoder.layer_norm = nn.Identity()  # it follows the model's last layer, not ours
    for layer in model.feature_extractor.conv_layers:
        layer.conv = StridedConvolution(layer.conv)
        if isinstance(getattr(layer, "layer_norm", None), nn.GroupNorm):
            layer.layer_norm = ChannelNorm(layer.layer_norm)
    return model
