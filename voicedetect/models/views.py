"""How a classifier sees one recording's features, and how its answers become one decision."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from voicedetect.errors import require, require_between
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.frontends.windows import covering_windows, repeated_to


class Decision(NamedTuple):
    score: float
    pathological: bool


class View:
    accepts: ClassVar[tuple[Output, ...]]
    has_time_axis: ClassVar[bool] = False  # if so, it is an example's last axis
    votes: ClassVar[bool] = False

    def examples(self, features: Tensor, frontend: FrontEnd) -> Tensor:
        """(C, F) features to (examples, ...)."""
        raise NotImplementedError

    def times(self, count: int, frontend: FrontEnd) -> Tensor:
        """For a view that votes, the second at the middle of each example."""
        raise NotImplementedError

    def decide(self, probabilities: Tensor, threshold: float) -> Decision:
        """The share of votes, with a tie going to the mean probability; or else that mean."""
        mean = probabilities.mean()
        score = (probabilities > 0.5).to(mean.dtype).mean() if self.votes else mean
        share, tie_break = torch.stack([score, mean]).tolist()
        return Decision(share, (tie_break if share == threshold else share) > threshold)


class Frames(View):
    """Each frame alone, as (C,), followed by a vote."""

    accepts = (Output.FRAMES, Output.VECTOR)
    votes = True

    def examples(self, features: Tensor, frontend: FrontEnd) -> Tensor:
        return features.T

    def times(self, count: int, frontend: FrontEnd) -> Tensor:
        return torch.arange(count) / frontend.frame_rate

    def decide(self, probabilities: Tensor, threshold: float) -> Decision:
        if len(probabilities) == 1:  # a lone vote would throw the ranking away
            return Decision(probabilities.item(), probabilities.item() > threshold)
        return super().decide(probabilities, threshold)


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
        spread = centred.square().mean(1).sqrt()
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
