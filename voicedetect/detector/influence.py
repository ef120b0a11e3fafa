"""What moved a recording's score."""

import math
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from voicedetect.detector.detector import Analysis

_MOST_GROUPS, _MOST_VALUES = 120, 1 << 21


def followed_column(analysis: Analysis) -> int:
    """Of the target's scores: its only one, or that of the class that was predicted."""
    target = analysis.model.target
    return target.classes.index(analysis.decision.prediction) if target.output_shape else 0


@torch.no_grad()
def feature_influences(analysis: Analysis) -> dict[str, float]:
    """By group of features, largest first: how far the score falls if they are made average.

    The average is that of the training recordings. A vote is taken as its mean probability.
    """
    model = analysis.model
    examples = model.cut(analysis.features)
    step = math.ceil(examples.numel() / _MOST_VALUES)
    standardised = model.standardiser(examples[::step])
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


def moment_scores(analysis: Analysis) -> tuple[np.ndarray, np.ndarray] | None:
    """The seconds and score of each frame or segment, if the detector judges them one by one."""
    model, scores = analysis.model, analysis.example_scores
    if not model.view.votes or len(scores) < 2:
        return None
    seconds = model.view.times(len(scores), model.frontend)
    return seconds.numpy(), scores[:, followed_column(analysis)].numpy(force=True)
