"""The samples themselves, for networks that learn their filters."""

from torch import Tensor

from voicedetect.audio import RATE
from voicedetect.frontends.base import FrontEnd, Output


class Waveform(FrontEnd):
    """Pass the samples on as one channel.

    Example:
        >>> features, frames = Waveform()(torch.randn(2, 16000))  # (2, 1, 16000), (2,)
    """

    output = Output.SAMPLES
    channels = 1
    frame_rate = RATE
    gpu_budget = 0  # there is no work to share, so nothing is copied

    def channel_names(self) -> list[str]:
        return ["amplitude"]

    def transform_batch(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return waveforms[:, None], lengths
