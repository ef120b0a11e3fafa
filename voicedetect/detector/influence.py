"""What moved a recording's score."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from voicedetect.audio import RATE
from voicedetect.detector.detector import Analysis

_MOST_GROUPS = 120
_SHORTEST_STRETCH, _LONGEST_STRETCH, _MOST_STRETCHES = RATE * 6 // 10, 60 * RATE, 16


def followed_column(analysis: Analysis) -> int:
    """Of the target's scores: its only one, or that of the class that was predicted."""
    target = analysis.model.target
    return target.classes.index(analysis.decision.prediction) if target.output_shape else 0


@torch.no_grad()
def feature_influences(analysis: Analysis) -> dict[str, float]:
    """By group of features, largest first: how far the score falls if they are made average.

    The average is that of the training recordings. A vote is taken as its mean probability.
    """
    model, examples = analysis.model, analysis.examples
    standardised = model.standardiser(examples)
    axis, groups = -2 if model.view.has_time_axis else -1, defaultdict(list)
    for channel, name in enumerate(model.frontend.channel_groups()):
        groups[name].append(channel)
    if standardised.shape[axis] != model.frontend.channels or not 1 < len(groups) <= _MOST_GROUPS:
        return {}

    def score(inputs: Tensor) -> float:
        scores = model.target.example_scores(model.classifier(inputs))
        return scores[:, followed_column(analysis)].mean().item()

    whole = score(standardised)
    moved = {
        name: whole - score(standardised.index_fill(axis, examples.new_tensor(own).long(), 0))
        for name, own in groups.items()
    }
    return dict(sorted(moved.items(), key=lambda item: -abs(item[1])))


@torch.no_grad()
def moment_scores(analysis: Analysis) -> tuple[np.ndarray, np.ndarray] | None:
    """The seconds and score of each frame or segment that votes, or of stretches heard alone."""
    model, scores, column = analysis.model, analysis.example_scores, followed_column(analysis)
    if model.view.votes and len(scores) > 1:
        seconds = model.view.times(len(scores), model.frontend)
        return seconds.numpy(), scores[:, column].numpy(force=True)
    waveform = analysis.waveform.to(model.device)
    length = max(_SHORTEST_STRETCH, min(len(waveform) // _MOST_STRETCHES * 2, _LONGEST_STRETCH))
    if len(waveform) < 1.5 * length:
        return None
    count = min(2 * len(waveform) // length - 1, _MOST_STRETCHES)
    starts = np.linspace(0, len(waveform) - length, count).astype(int)
    heard = (model([waveform[start : start + length]])[0] for start in starts)
    means = [model.target.example_scores(own)[:, column].mean().item() for own in heard]
    return (starts + length / 2) / RATE, np.array(means)
