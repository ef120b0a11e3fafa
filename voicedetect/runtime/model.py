"""One task's model: the steps from decoded samples to a decision."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from voicedetect.audio import RATE
from voicedetect.audio.prepare import Preparation
from voicedetect.audio.stats import SignalStats
from voicedetect.errors import Refusal
from voicedetect.protocol.targets.base import Decision, Rule, Target
from voicedetect.runtime.limits import Limits

LONGEST_CHUNK_S = 180


class Backend(Protocol):
    """What the runtime needs of a network. `voicedetect.backend.network.Network` is one."""

    def run(self, chunk: np.ndarray) -> np.ndarray:
        """Turns prepared samples into outputs, with a row for each frame, segment or window."""

    def votes(self, examples: int) -> bool:
        """Whether that many rows of outputs decide by a majority vote, and not by their mean."""


def chunks(waveform: Any) -> list[Any]:
    """Cuts an array or tensor into equal chunks, so that no front end's memory grows with it."""
    count = math.ceil(len(waveform) / (LONGEST_CHUNK_S * RATE))
    size, longer = divmod(len(waveform), count)
    edges = [at * size + min(at, longer) for at in range(count + 1)]
    return [waveform[start:stop] for start, stop in pairwise(edges)]


@dataclass
class TaskModel:
    """All that scores the recordings of one speech task. A `Detector` has one for each task."""

    target: Target
    preparation: Preparation
    network: Any  # a `Backend`; from a checkpoint, a `voicedetect.backend.network.Network`
    limits: Limits
    task: str = ""
    rule: Rule = field(default_factory=dict)  # the fitted threshold, or a rating's intervals
    reference: dict[str, Any] = field(default_factory=dict)  # the cohort's clinical measures

    def refusal(self, stats: SignalStats) -> Refusal | None:
        """Why a recording with these statistics gets no score, if there is a reason."""
        return self.limits.refusal(stats, self.preparation.bandwidth_hz)

    def outputs(self, waveform: np.ndarray) -> np.ndarray:
        """The network's outputs for every example of a prepared waveform."""
        return np.concatenate([self.network.run(chunk) for chunk in chunks(waveform)])

    def decide(self, outputs: np.ndarray) -> Decision:
        """The answer for a recording, from the outputs for all of its examples."""
        return self.target.decide(outputs, self.network.votes(len(outputs)), self.rule)
