"""openSMILE's functionals, from the `opensmile` package."""

from importlib.metadata import version

import numpy as np
import torch
from torch import Tensor

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.errors import import_extra, require
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.frontends.batching import across_cores, to_host

_LARGEST_PCM = 32767 / 32768


class OpenSmile(FrontEnd):
    """openSMILE's functionals of each recording, as one vector.

    Args:
        feature_set: A name in `opensmile.FeatureSet`, such as "eGeMAPSv02" or "IS10".

    Example:
        >>> features, frames = OpenSmile()(torch.randn(2, 16000))  # (2, 88, 1), (2,)
    """

    output = Output.VECTOR

    def __init__(self, feature_set: str = "eGeMAPSv02", bandwidth_hz: int = FULL_BAND_HZ) -> None:
        super().__init__(bandwidth_hz)
        opensmile = import_extra("opensmile", "opensmile")
        known = list(opensmile.FeatureSet.__members__)
        require(feature_set in known, f"feature.feature_set must be one of {', '.join(known)}.")
        self.smile = opensmile.Smile(opensmile.FeatureSet[feature_set])
        self.channels = self.smile.num_features

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        # The library runs outside the GIL, with one instance per call.
        samples = [waveform.numpy() for waveform in to_host(waveforms)]
        vectors = across_cores(self._functionals, samples, torch.device("cpu"))
        return list(torch.from_numpy(np.stack(vectors)).to(waveforms[0].device))

    def channel_names(self) -> list[str]:
        return list(self.smile.feature_names)

    def channel_groups(self) -> list[str]:
        return [name.partition("_sma")[0] for name in self.smile.feature_names]

    def library_version(self) -> str:
        return version("opensmile")

    def _functionals(self, samples: np.ndarray) -> np.ndarray:
        # openSMILE takes 16-bit integers, and would wrap larger samples around.
        return self.smile(samples.clip(-1, _LARGEST_PCM), RATE).reshape(self.channels, 1)
