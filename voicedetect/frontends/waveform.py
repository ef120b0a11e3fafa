"""The samples themselves, for networks that learn their own filters."""

from torch import Tensor

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.frontends.base import FrontEnd, Output


class Waveform(FrontEnd):
    output = Output.SAMPLES
    channels = 1
    frame_rate = RATE

    def __init__(self, bandwidth_hz: int = FULL_BAND_HZ) -> None:
        super().__init__()
        self.bandwidth_hz = bandwidth_hz

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        return [waveform[None] for waveform in waveforms]
