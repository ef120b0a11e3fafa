"""Views turn a batch of features into a classifier's examples, one or many per recording."""

from typing import ClassVar

import torch
from torch import Tensor

from voicedetect.components import Component
from voicedetect.errors import require, require_between
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.frontends.batching import (
    covering_windows,
    masked,
    masked_mean,
    positions,
    repeated_to,
    to_device,
)


class View(Component):
    """The base class of views. A subclass sets `accepts` and implements `forward`."""

    accepts: ClassVar[tuple[Output, ...]]
    has_time_axis: ClassVar[bool] = False  # if so, it is an example's last axis
    votes: ClassVar[bool] = False

    def __init__(self) -> None:
        pass

    def forward(
        self, features: Tensor, frames: Tensor, frontend: FrontEnd
    ) -> tuple[Tensor, Tensor]:
        """Turn features (B, C, F), of which `frames` (B,) are not padding, into examples.

        Returns the examples (N, ...), contiguous and in the order of the recordings, and the
        count (B,) of each recording's, on the device of `frames`.
        """
        raise NotImplementedError

    def times(self, count: int, frontend: FrontEnd) -> Tensor:
        """For a view that votes, give the second at the middle of each example."""
        raise NotImplementedError

    def votes_among(self, count: int) -> bool:
        """Say whether that many examples decide by a vote, rather than by their mean."""
        return self.votes

    def shape(self, frontend: FrontEnd) -> tuple[int, ...]:
        """Give the shape of one example."""
        examples, _ = self.forward(
            torch.zeros(1, frontend.channels, 1), torch.tensor([1]), frontend
        )
        return tuple(examples.shape[1:])


class Frames(View):
    """Make each frame an example (C,). The frames then vote.

    Example:
        >>> examples, counts = Frames().forward(*mfcc(waveforms), mfcc)  # (all frames, 13), (B,)
    """

    accepts = (Output.FRAMES, Output.VECTOR)
    votes = True

    def forward(
        self, features: Tensor, frames: Tensor, frontend: FrontEnd
    ) -> tuple[Tensor, Tensor]:
        rows, columns = (to_device(index, features.device) for index in positions(frames))
        return features.mT[rows, columns].contiguous(), frames

    def times(self, count: int, frontend: FrontEnd) -> Tensor:
        return torch.arange(count) / frontend.frame_rate

    def votes_among(self, count: int) -> bool:
        return count > 1  # a single vote would lose the ranking


class Pooled(View):
    """Summarise each recording over time, as one example (moments, C). A vector stays (1, C).

    Args:
        moments: How many to keep of the mean, SD, skewness and excess kurtosis.

    Example:
        >>> examples, counts = Pooled(2).forward(*mfcc(waveforms), mfcc)  # (B, 2, 13), (B,)
    """

    accepts = (Output.FRAMES, Output.VECTOR)

    def __init__(self, moments: int = 4) -> None:
        require(moments in (1, 2, 3, 4), "model.view.moments must be 1, 2, 3 or 4.")
        self.moments = moments

    def forward(
        self, features: Tensor, frames: Tensor, frontend: FrontEnd
    ) -> tuple[Tensor, Tensor]:
        if frontend.output is Output.VECTOR:
            return features.mT.contiguous(), torch.ones_like(frames)
        mean = masked_mean(features, frames)
        centred = masked(features - mean, frames)
        # The clamp keeps the gradient finite.
        spread = masked_mean(centred.square(), frames).clamp(min=1e-30).sqrt()
        moments = [mean, spread]
        if self.moments > 2:
            varies = spread > 1e-6 * (1 + mean.abs())
            z = centred / spread.clamp(min=1e-12)
            squares = z.square()
            moments.append(masked_mean(squares * z, frames) * varies)
            moments.append((masked_mean(squares.square(), frames) - 3) * varies)
        return torch.cat(moments[: self.moments], 2).mT.contiguous(), torch.ones_like(frames)


class Image(View):
    """Cover each recording with evenly spaced windows, each an example (C, frames in `seconds`).

    Args:
        seconds: A window's length. A shorter recording is repeated, as zero padding would
            reveal its length.

    Example:
        >>> examples, counts = Image(3).forward(*mfcc(waveforms), mfcc)  # (N, 13, 600), (B,)
    """

    accepts = (Output.FRAMES,)
    has_time_axis = True

    def __init__(self, seconds: float = 3.0) -> None:
        require_between("model.view.seconds", seconds, 0.1, 60)
        self.seconds = seconds

    def forward(
        self, features: Tensor, frames: Tensor, frontend: FrontEnd
    ) -> tuple[Tensor, Tensor]:
        return covering_windows(features, frames, max(1, round(self.seconds * frontend.frame_rate)))


class Segments(View):
    """Cut raw samples into overlapping segments, each an example (1, samples). They then vote.

    Args:
        length_ms: A segment's length. A shorter recording is repeated.
        hop_ms: The time from the start of one segment to the next.

    Example:
        >>> examples, counts = Segments().forward(*raw(waveforms), raw)  # (N, 1, 4000), (B,)
    """

    accepts = (Output.SAMPLES,)
    has_time_axis = True
    votes = True

    def __init__(self, length_ms: float = 250, hop_ms: float = 50) -> None:
        require_between("model.view.length_ms", length_ms, 20, 10_000)
        require_between("model.view.hop_ms", hop_ms, 1, 10_000)
        self.length_ms, self.hop_ms = length_ms, hop_ms

    def forward(
        self, features: Tensor, frames: Tensor, frontend: FrontEnd
    ) -> tuple[Tensor, Tensor]:
        length, hop = (
            round(ms * frontend.frame_rate / 1000) for ms in (self.length_ms, self.hop_ms)
        )
        features, frames = repeated_to(features, frames, length)
        counts = (frames - length) // hop + 1
        rows, steps = (to_device(index, features.device) for index in positions(counts))
        return features.unfold(2, length, hop).transpose(1, 2)[rows, steps].contiguous(), counts

    def times(self, count: int, frontend: FrontEnd) -> Tensor:
        return (torch.arange(count) * self.hop_ms + self.length_ms / 2) / 1000
