"""The network: the only part of the route that needs torch."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from voicedetect.frontends.base import FrontEnd
from voicedetect.models.base import Classifier, Standardiser
from voicedetect.models.views import View

_CLASSIFIED_AT_ONCE = 1 << 20  # values


class Network(nn.Module):
    """front end -> view -> standardiser -> classifier

    Args:
        frontend: Turns waveforms into features.
        view: Cuts each recording's features into the examples that the classifier takes.
        classifier: Gives outputs for each example.
        low_cut_hz: Channels of narrow bands under this frequency are set to zero.

    Example:
        >>> network = Network(Scattering(), Frames(), MLP(shape=(299,)))
        >>> outputs, counts = network(torch.randn(2, 32000), torch.tensor([32000, 20000]))
        >>> outputs.shape, counts.tolist()
        (torch.Size([52]), [32, 20])
    """

    def __init__(
        self, frontend: FrontEnd, view: View, classifier: Classifier, low_cut_hz: float = 0
    ) -> None:
        super().__init__()
        self.frontend, self.view = frontend, view
        self.standardiser = Standardiser(classifier.shape, view.has_time_axis)
        self.classifier = classifier
        # Standardising would blow up whatever the low cut has left in these channels.
        masked = np.flatnonzero(np.less(frontend.band_hz(), low_cut_hz))
        self.masked_channels = nn.Buffer(torch.from_numpy(masked), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.standardiser.mean.device

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Turns prepared waveforms (B, samples), with their lengths (B,), into outputs.

        Returns the outputs of all examples, (N,) or (N, outputs), and the count (B,) of examples
        that each waveform gave.
        """
        examples, counts = self.examples(*self.frontend(waveforms, lengths))
        return self.classify(examples), counts

    def examples(self, features: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Turns features (B, channels, frames) into examples (N, ...) and their counts (B,)."""
        if len(self.masked_channels):
            features = features.index_fill(1, self.masked_channels, 0)
        # The layout decides how sums round, and must not depend on where features came from.
        return self.view.forward(features.contiguous(), frames, self.frontend)

    def classify(self, examples: Tensor) -> Tensor:
        """Turns examples (N, ...) into outputs. In training, batch norm sees them all at once."""
        size = max(1, _CLASSIFIED_AT_ONCE // math.prod(examples.shape[1:]))
        parts = [examples] if self.training else examples.split(size)
        return torch.cat([self.classifier(self.standardiser(part)) for part in parts])

    @torch.no_grad()
    def run(self, chunk: np.ndarray) -> np.ndarray:
        """Takes the steps of `forward` for one waveform, from NumPy to NumPy, without gradients."""
        features, frames = self.eval().frontend(torch.from_numpy(chunk).to(self.device)[None])
        outputs = self.classify(self.examples(features, frames)[0]).double()
        # A tree would give a finite answer even for features that are not.
        return outputs.where(features.isfinite().all(), torch.nan).numpy(force=True)

    def votes(self, examples: int) -> bool:
        return self.view.votes_among(examples)
