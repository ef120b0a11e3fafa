"""Which moments and which features moved a recording's score."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from voicedetect.audio import RATE
from voicedetect.runtime.detector import Analysis
from voicedetect.runtime.model import chunks

_MOST_GROUPS, _MOST_VALUES = 120, 1 << 21
_SHORTEST_STRETCH, _LONGEST_STRETCH, _MOST_STRETCHES = RATE * 6 // 10, 60 * RATE, 16


@torch.no_grad()
def feature_influences(analysis: Analysis) -> dict[str, float]:
    """By group of features, largest first: how far the score falls if they are made average.

    The average is that of the training recordings. A vote is taken as its mean probability.
    """
    network, groups = analysis.model.network, defaultdict(list)
    for channel, name in enumerate(network.frontend.channel_groups()):
        groups[name].append(channel)
    axis = -2 if network.view.has_time_axis else -1
    has_channels = network.classifier.shape[axis] == network.frontend.channels
    if not (has_channels and 1 < len(groups) <= _MOST_GROUPS):
        return {}
    parts, kept = chunks(torch.from_numpy(analysis.waveform)), []
    for chunk in parts:
        examples, _ = network.examples(*network.frontend(chunk.to(network.device)[None]))
        kept.append(
            network.standardiser(examples[:: -(-len(parts) * examples.numel() // _MOST_VALUES)])
        )
    inputs = torch.cat(kept)

    def score(inputs: Tensor) -> float:
        return float(_scores(analysis, network.classifier(inputs).numpy(force=True)).mean())

    whole = score(inputs)
    moved = {
        name: whole - score(inputs.index_fill(axis, inputs.new_tensor(channels).long(), 0))
        for name, channels in groups.items()
    }
    return dict(sorted(moved.items(), key=lambda item: -abs(item[1])))


def moment_scores(analysis: Analysis) -> tuple[np.ndarray, np.ndarray] | None:
    """The seconds and score of each frame or segment that votes, or of stretches scored alone."""
    network, waveform, count = analysis.model.network, analysis.waveform, len(analysis.outputs)
    if network.view.votes and count > 1:
        seconds = network.view.times(count, network.frontend).numpy()
        return seconds, _scores(analysis, analysis.outputs)
    length = max(_SHORTEST_STRETCH, min(len(waveform) // _MOST_STRETCHES * 2, _LONGEST_STRETCH))
    if len(waveform) < 1.5 * length:
        return None
    count = min(2 * len(waveform) // length - 1, _MOST_STRETCHES)
    starts = np.linspace(0, len(waveform) - length, count).astype(int)
    means = [_scores(analysis, network.run(waveform[at : at + length])).mean() for at in starts]
    return (starts + length / 2) / RATE, np.array(means)


def _scores(analysis: Analysis, outputs: np.ndarray) -> np.ndarray:
    target = analysis.model.target
    return target.example_scores(outputs)[:, target.column_of(analysis.decision.prediction)]
