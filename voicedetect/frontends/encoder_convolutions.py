"""The convolutions with which the wav2vec2 family begins, in less time and memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

_PIECE_FRAMES = 150  # 3 s, whose first layer takes 20 MB


class Convolutions(nn.Module):
    """Stands in for a model's `feature_extractor`, and works through the audio piece by piece."""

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
        step, pieces = max(1, _PIECE_FRAMES // len(waveforms)) * self.hop, []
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
