"""Praat's clinical measures as a front end, so that a study can show what it adds to them."""

import math
from collections.abc import Sequence

from torch import Tensor

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.clinical.praat import MEASURES, cpps, measure_periods, praat_version, sound_of
from voicedetect.errors import require
from voicedetect.frontends.base import FrontEnd, Output

# For a voice without periods: the severe end of each, and an ordinary pitch.
_APERIODIC = {
    "f0_hz": 160.0,
    "hnr_db": 0.0,
    "jitter_percent": 8.0,
    "shimmer_percent": 25.0,
    "shimmer_db": 2.0,
}


class Clinical(FrontEnd):
    """Praat's measures of each recording, as one vector.

    Args:
        measures: Names from `voicedetect measure`. By default, all of them.

    Example:
        >>> features, frames = Clinical(["cpps_db"])(torch.randn(2, 16000))  # (2, 1, 1), (2,)
    """

    output = Output.VECTOR

    def __init__(
        self, measures: Sequence[str] = tuple(MEASURES), bandwidth_hz: int = FULL_BAND_HZ
    ) -> None:
        super().__init__(bandwidth_hz)
        require(
            isinstance(measures, list | tuple) and measures and set(measures) <= set(MEASURES),
            f"feature.measures must be a list from {', '.join(MEASURES)}.",
        )
        self.measures = list(dict.fromkeys(measures))
        self.channels = len(self.measures)

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        # One after another, as Praat has global state.
        return [waveform.new_tensor(self._values(waveform))[:, None] for waveform in waveforms]

    def channel_names(self) -> list[str]:
        return self.measures

    def channel_groups(self) -> list[str]:
        return [MEASURES[name] for name in self.measures]

    def library_version(self) -> str:
        return praat_version()

    def _values(self, waveform: Tensor) -> list[float]:
        sound = sound_of(waveform.numpy(force=True), RATE)
        # Always Praat's standard pitch range, with which every stored detector was trained.
        values = {} if self.measures == ["cpps_db"] else measure_periods(sound)
        values["cpps_db"] = cpps(sound)
        return [
            _APERIODIC.get(m, 0.0) if math.isnan(values[m]) else values[m] for m in self.measures
        ]
