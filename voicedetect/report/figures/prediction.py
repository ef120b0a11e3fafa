"""The picture behind one prediction."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from voicedetect.detector.detector import Analysis, Detector, Prediction
from voicedetect.frontends.base import Output
from voicedetect.report.figures.plotting import COLOURS, literal, new_figure
from voicedetect.report.figures.signals import draw_features, draw_votes, draw_waveform


def prediction_figure(detector: Detector, result: Prediction, analysis: Analysis) -> Figure:
    frontend, features = detector.frontend, analysis.features.cpu().numpy()
    probabilities = analysis.probabilities.cpu().numpy()
    votes = detector.view.votes and len(probabilities) > 1
    figure = new_figure(8, 7)
    heights = [1] + [3] * (frontend.output is not Output.SAMPLES) + [1] * votes
    panels = list(figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0])
    name = literal(Path(result.path).name)
    figure.suptitle(f"{name}: {result.prediction}, score {result.score:.2f}")

    draw_waveform(panels[0], analysis.waveform.numpy())
    seconds = panels[0].get_xlim()
    if votes:
        times = detector.view.times(len(probabilities), frontend)
        draw_votes(panels[-1], times.numpy(), probabilities, detector.target.classes[-1])
    if frontend.output is Output.FRAMES:
        row_hz = frontend.row_hz()
        if row_hz is None:  # rows in different units
            spread = features.std(1, keepdims=True) + 1e-9
            features = (features - features.mean(1, keepdims=True)) / spread
        draw_features(
            panels[1], features[: len(row_hz) if row_hz else None], frontend.frame_rate, row_hz
        )
    if frontend.output is Output.VECTOR:
        vector = panels.pop(1)
        examples = detector.cut(analysis.features)
        z = detector.standardiser(examples).flatten().cpu().numpy()
        vector.vlines(np.arange(len(z)), 0, z, color=COLOURS[0], linewidth=min(3, 300 / len(z)))
        vector.set(xlabel="Feature", ylabel="SDs from the training mean")
    for panel in panels:
        panel.set_xlim(seconds)
    panels[-1].set_xlabel("Time (s), after preparation")
    return figure
