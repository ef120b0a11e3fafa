"""The samples themselves, for networks that learn their own filters."""

from torch import Tensor

from voicedetect.audio import RATE
from voicedetect.frontends.base import FrontEnd, Output


class Waveform(FrontEnd):
    output = Output.SAMPLES
    channels = 1
    frame_rate = RATE

    def channel_names(self) -> list[str]:
        return ["amplitude"]

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        return [waveform[None] for waveform in waveforms]
