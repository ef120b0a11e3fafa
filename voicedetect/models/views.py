"""How a classifier sees one recording's features, as one example or many."""

from typing import ClassVar

import torch
from torch import Tensor

from voicedetect.errors import require, require_between
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.frontends.windows import covering_windows, repeated_to
from voicedetect.parts import Part


class View(Part):
    accepts: ClassVar[tuple[Output, ...]]
    has_time_axis: ClassVar[bool] = False  # if so, it is an example's last axis
    votes: ClassVar[bool] = False

    def __init__(self) -> None:
        pass

    def examples(self, features: Tensor, frontend: FrontEnd) -> Tensor:
        """(C, F) features to (examples, ...)."""
        raise NotImplementedError

    def times(self, count: int, frontend: FrontEnd) -> Tensor:
        """For a view that votes, the second at the middle of each example."""
        raise NotImplementedError

    def votes_among(self, count: int) -> bool:
        """Whether that many examples decide by a vote, rather than by their mean."""
        return self.votes

    def shape(self, frontend: FrontEnd) -> tuple[int, ...]:
        """Of one example."""
        return tuple(self.examples(torch.zeros(frontend.channels, 1), frontend).shape[1:])


class Frames(View):
    """Each frame alone, as (C,), followed by a vote."""

    accepts = (Output.FRAMES, Output.VECTOR)
    votes = True

    def examples(self, features: Tensor, frontend: FrontEnd) -> Tensor:
        return features.T

    def times(self, count: int, frontend: FrontEnd) -> Tensor:
        return torch.arange(count) / frontend.frame_rate

    def votes_among(self, count: int) -> bool:
        return count > 1  # a lone vote would throw the ranking away


class Pooled(View):
    """The 1-D form, (moments, C): mean, SD, skewness, excess kurtosis. A vector stays (1, C)."""

    accepts = (Output.FRAMES, Output.VECTOR)

    def __init__(self, moments: int = 4) -> None:
        require(moments in (1, 2, 3, 4), "model.view.moments must be 1, 2, 3 or 4.")
        self.moments = moments

    def examples(self, features: Tensor, frontend: FrontEnd) -> Tensor:
        if frontend.output is Output.VECTOR:
            return features.T[None]
        mean = features.mean(1)
        centred = features - mean[:, None]
        spread = centred.square().mean(1).clamp(min=1e-30).sqrt()  # with a finite gradient
        if self.moments <= 2:
            return torch.stack([mean, spread])[None, : self.moments]
        varies = spread > 1e-6 * (1 + mean.abs())
        z = centred / spread.clamp(min=1e-12)[:, None]
        squares = z.square()
        skewness, kurtosis = (squares * z).mean(1), squares.square().mean(1) - 3
        return torch.stack([mean, spread, skewness * varies, kurtosis * varies])[
            None, : self.moments
        ]


class Image(View):
    """The 2-D form, (C, frames in `seconds`).

    A shorter recording is repeated, as zero padding would show its length. A longer one gives
    as many evenly spaced windows as it takes to cover it.
    """

    accepts = (Output.FRAMES,)
    has_time_axis = True

    def __init__(self, seconds: float = 3.0) -> None:
        require_between("model.view.seconds", seconds, 0.1, 60)
        self.seconds = seconds

    def examples(self, features: Tensor, frontend: FrontEnd) -> Tensor:
        return covering_windows(features, max(1, round(self.seconds * frontend.frame_rate)))


class Segments(View):
    """Overlapping stretches of raw samples, as (1, samples), followed by a vote."""

    accepts = (Output.SAMPLES,)
    has_time_axis = True
    votes = True

    def __init__(self, length_ms: float = 250, hop_ms: float = 50) -> None:
        require_between("model.view.length_ms", length_ms, 20, 10_000)
        require_between("model.view.hop_ms", hop_ms, 1, 10_000)
        self.length_ms, self.hop_ms = length_ms, hop_ms

    def examples(self, features: Tensor, frontend: FrontEnd) -> Tensor:
        length, hop = (
            round(ms * frontend.frame_rate / 1000) for ms in (self.length_ms, self.hop_ms)
        )
        return repeated_to(features, length).unfold(1, length, hop).transpose(0, 1)

    def times(self, count: int, frontend: FrontEnd) -> Tensor:
        return (torch.arange(count) * self.hop_ms + self.length_ms / 2) / 1000
