"""Pretrained encoders, cut off after the last layer that is read, and run for their layers."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu
from torch.nn.utils import parametrize

from voicedetect.errors import UserError, require, some_of
from voicedetect.frontends.encoder_convolutions import Convolutions
from voicedetect.parts.extras import import_extra

_UNUSED = ("decoder.", "masked_spec_embed")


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
        # All are copied, or the weights' file would stay in memory too. A product with few rows
        # is quicker with its matrix transposed.
        for own in module.parameters(recurse=False):
            is_matrix = isinstance(module, nn.Linear) and own.ndim == 2
            own.data = own.data.t().contiguous().t() if is_matrix else own.data.clone()
    return extractor, model.eval().requires_grad_(False).to(device)


def _for_hidden_states(model: Any) -> Any:
    if getattr(model.config, "do_stable_layer_norm", False):
        model.encoder.layer_norm = nn.Identity()  # it follows the model's last layer, not ours
    model.feature_extractor = Convolutions(model.feature_extractor.conv_layers)
    return model
