"""The networks that are trained in minibatches."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from voicedetect.errors import require, require_between, require_count
from voicedetect.models.base import Classifier


class LinearHead(Classifier):
    """Stands in for a classifier that has no gradient, while a front end is fine-tuned."""

    def __init__(self, shape: Sequence[int], outputs: int = 1) -> None:
        super().__init__(shape)
        self.layer = nn.Linear(math.prod(shape), outputs)

    def forward(self, examples: Tensor) -> Tensor:
        return self.layer(examples.flatten(1)).squeeze(1)


class DNN(Classifier):
    """Javanmardi et al.: three dense layers."""

    def __init__(
        self, shape: Sequence[int], hidden: Sequence[int] = (128, 64), outputs: int = 1
    ) -> None:
        super().__init__(shape)
        self.layers = _dense(math.prod(shape), hidden, outputs)

    def forward(self, examples: Tensor) -> Tensor:
        return self.layers(examples)


class LSTM(Classifier):
    """Javanmardi et al.: an LSTM whose whole output sequence feeds two dense layers."""

    def __init__(
        self, shape: Sequence[int], units: int = 64, hidden: Sequence[int] = (32,), outputs: int = 1
    ) -> None:
        super().__init__(shape)
        require_count("model.classifier.units", units)
        steps, channels = shape
        self.recurrent = nn.LSTM(channels, units, batch_first=True)
        self.head = _dense(steps * units, hidden, outputs)

    def forward(self, examples: Tensor) -> Tensor:
        return self.head(self.recurrent(examples)[0])


class CNN1D(Classifier):
    """Javanmardi et al.: two convolutions along the pooled vector, then two dense layers."""

    def __init__(
        self,
        shape: Sequence[int],
        filters: Sequence[int] = (8, 16),
        hidden: Sequence[int] = (32,),
        outputs: int = 1,
    ) -> None:
        super().__init__(shape)
        _check_sizes(filters=filters)
        self.layers = nn.Sequential()
        for before, after in pairwise([1, *filters]):
            convolution = nn.Conv1d(before, after, 3, padding=1, bias=False)
            self.layers.extend([convolution, nn.BatchNorm1d(after), nn.ReLU(inplace=True)])
        self.layers.append(_dense(filters[-1] * math.prod(shape), hidden, outputs))

    def forward(self, examples: Tensor) -> Tensor:
        return self.layers(examples.flatten(1)[:, None])


class CNN2D(Classifier):
    """Javanmardi et al.: two convolutions with batch norm and pooling, then three dense layers."""

    def __init__(
        self,
        shape: Sequence[int],
        filters: Sequence[int] = (16, 32),
        pool: Sequence[int] = (1, 8),
        hidden: Sequence[int] = (64, 32),
        dropout: float = 0.25,
        outputs: int = 1,
    ) -> None:
        super().__init__(shape)
        _check_sizes(filters=filters, pool=pool)
        require(len(pool) == 2, "model.classifier.pool must be [rows,frames].")
        self.convolutions = nn.Sequential()
        for before, after in pairwise([1, *filters]):
            convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
            self.convolutions.extend([convolution, *_normalise_and_pool(after, (pool[0], pool[1]))])
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        pooled = math.prod(
            math.ceil(n / p ** len(filters)) for n, p in zip(shape, pool, strict=True)
        )
        self.head = _dense(filters[-1] * pooled, hidden, outputs, dropout)

    def forward(self, examples: Tensor) -> Tensor:
        return self.head(self.convolutions(_image(examples)).permute(0, 2, 3, 1))


class CNNnet(Classifier):
    """Reddy et al.'s baseline: three convolutions on raw samples, then an MLP."""

    def __init__(
        self,
        shape: Sequence[int],
        filters: Sequence[int] = (16, 32, 64),
        kernels: Sequence[int] = (64, 32, 16),
        hidden: Sequence[int] = (256,),
        dropout: float = 0.25,
        outputs: int = 1,
    ) -> None:
        super().__init__(shape)
        _check_sizes(filters=filters, kernels=kernels)
        require(len(filters) == len(kernels), "CNNnet needs as many kernels as filters.")
        # Images one row high, since only 2-D layers have the fast channels-last kernels.
        self.convolutions = nn.Sequential()
        length = shape[-1]
        for (before, after), kernel in zip(pairwise([1, *filters]), kernels, strict=True):
            convolution = nn.Conv2d(before, after, (1, kernel), bias=False)
            self.convolutions.extend([convolution, *_normalise_and_pool(after, (1, 2))])
            length = math.ceil((length - kernel + 1) / 2)
            require(length > 0, "The segments are too short for CNNnet's kernels.")
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.head = _dense(filters[-1] * length, hidden, outputs, dropout)

    def forward(self, examples: Tensor) -> Tensor:
        return self.head(self.convolutions(_image(examples)).permute(0, 2, 3, 1))


def _image(examples: Tensor) -> Tensor:
    """(B, H, W) to one-channel images whose strides say channels-last."""
    return examples.contiguous()[..., None].permute(0, 3, 1, 2)


def _normalise_and_pool(channels: int, pool: tuple[int, int]) -> list[nn.Module]:
    # Pooling before the ReLU gives the same result on fewer values.
    return [nn.BatchNorm2d(channels), nn.MaxPool2d(pool, ceil_mode=True), nn.ReLU(inplace=True)]


def _dense(inputs: int, hidden: Sequence[int], outputs: int, dropout: float = 0.0) -> nn.Sequential:
    """ReLU layers with dropout after the first, then the outputs."""
    _check_sizes(hidden=hidden)
    require_between("model.classifier.dropout", dropout, 0, 0.99)
    layers = nn.Sequential(nn.Flatten())
    for depth, (before, after) in enumerate(pairwise([inputs, *hidden])):
        layers.extend([nn.Linear(before, after), nn.ReLU(inplace=True)])
        if depth == 0 and dropout:
            layers.append(nn.Dropout(dropout))
    return layers.extend([nn.Linear(hidden[-1], outputs), *[nn.Flatten(0)] * (outputs == 1)])


def _check_sizes(**lists: Sequence[int]) -> None:
    for name, sizes in lists.items():
        key = f"model.classifier.{name}"
        require(isinstance(sizes, list | tuple) and sizes, f"{key} must be a list.")
        for size in sizes:
            require_count(f"Each of {key}", size)
