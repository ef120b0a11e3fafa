"""Fresh random crops of the training audio, and their augmentation on the device."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft, rfft
from torch.utils.data import Dataset

from voicedetect.audio import RATE
from voicedetect.audio.augment import COLOUR_KNOTS_HZ, ECHO_BELOW_DB, Augmentation
from voicedetect.audio.prepare import Preparation
from voicedetect.training.features import Batch, Clip, ExampleMemory, Extractor

_ON_DEVICE = (
    "reverb_rt60_s",
    "noise_snr_db",
    "colour_db",
    "low_cut_hz",
    "band_limit_hz",
    "gain_db",
)


class Crops(Dataset):
    """As many random stretches of each clip as would cover it. A shorter clip is repeated.

    No GPU has the codecs, so those of `augmentation` are applied here. `memory` keeps the prepared
    waveforms from one epoch to the next.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        seconds: float,
        extractor: Extractor,
        memory: ExampleMemory,
        augmentation: Augmentation | None,
        seed: Sequence[int],
    ) -> None:
        self.clips, self.extractor, self.memory, self.seed = clips, extractor, memory, seed
        self.length = round(seconds * RATE)
        self.codecs = augmentation and replace(augmentation, **dict.fromkeys(_ON_DEVICE))  # type: ignore[arg-type]
        counts = [math.ceil(clip.seconds / seconds) for clip in clips]
        self.rows = np.repeat(np.arange(len(clips)), counts)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitems__(self, indices: list[int]) -> Batch:
        rows = self.rows[indices].tolist()
        clips, crops = [self.clips[row] for row in rows], []
        for index, clip in zip(indices, clips, strict=True):
            if (waveform := self.memory.get(clip.key)) is None:
                self.memory.put(clip.key, waveform := self.extractor.waveforms([clip])[0])
            random = np.random.default_rng([*self.seed, index])
            start = random.integers(max(1, len(waveform) - self.length + 1))
            crop = np.resize(waveform.numpy()[start : start + self.length], self.length)
            crops.append(np.resize(self.codecs(crop, random), self.length) if self.codecs else crop)
        batch, truth = torch.from_numpy(np.stack(crops)), torch.tensor([c.truth for c in clips])
        return Batch(rows, clips, list(batch), truth.float(), crops=batch)


def augment(crops: Tensor, settings: Augmentation, preparation: Preparation) -> Tensor:
    """Gives each row of (B, samples) its own room, noise and microphone, on its device.

    These are the effects of `Augmentation` but for codecs, as products of spectra. The result is
    prepared again: within the detector's band and, if that normalises, at its earlier level.
    """
    (count, length), device = crops.shape, crops.device
    size, rms = 2 * length, crops.square().mean(1, keepdim=True).sqrt()
    hz = torch.fft.rfftfreq(size, 1 / RATE, device=device)

    def chosen() -> Tensor:
        return torch.rand(count, 1, device=device) < settings.probability

    def uniform(span: Sequence[float], log: bool = False) -> Tensor:
        low, high = map(math.log, span) if log else span
        values = low + (high - low) * torch.rand(count, 1, device=device)
        return values.exp() if log else values

    spectra, gain_db = rfft(crops, size), torch.zeros(count, len(hz), device=device)
    if settings.reverb_rt60_s:
        decay = torch.arange(length, device=device) / (RATE * uniform(settings.reverb_rt60_s))
        echo = torch.randn_like(crops) * 10 ** (-3 * decay)
        below_db = uniform(settings.reverb_below_db or (ECHO_BELOW_DB,) * 2)
        echo *= chosen() * 10 ** (-below_db / 20) / echo.norm(dim=1, keepdim=True)
        spectra = spectra * (1 + rfft(echo, size))
    if settings.noise_snr_db:
        slope = 1 - uniform((0, 0.98)) * torch.exp(-2j * math.pi * hz / RATE)  # white to brown
        noise = irfft(rfft(torch.randn(count, size, device=device)) / slope)[:, :length]
        level = chosen() * rms * 10 ** (-uniform(settings.noise_snr_db) / 20)
        spectra = spectra + rfft(noise * level / noise.square().mean(1, keepdim=True).sqrt(), size)
    if settings.colour_db:
        knots = torch.arange(len(COLOUR_KNOTS_HZ), device=device)[:, None]  # an octave apart
        octaves = (hz / COLOUR_KNOTS_HZ[0]).clamp(min=1).log2()
        knots_db = torch.randn(count, len(knots), device=device) * uniform(settings.colour_db)
        gain_db += chosen() * knots_db @ (1 - (octaves - knots).abs()).clamp(min=0)
    if settings.low_cut_hz:  # a second-order Butterworth filter
        ratio = uniform(settings.low_cut_hz, log=True) / hz.clamp(min=1)
        gain_db -= chosen() * 10 * (1 + ratio**4).log10()
    if settings.gain_db:
        gain_db += chosen() * uniform(settings.gain_db)
    is_kept = (hz >= preparation.low_cut_hz) & (hz <= preparation.bandwidth_hz)
    if settings.band_limit_hz:
        is_kept = is_kept & ~(chosen() & (hz > uniform(settings.band_limit_hz)))
    result = irfft(spectra * is_kept * 10 ** (gain_db / 20))[:, :length]
    if preparation.normalize:
        result *= rms / result.square().mean(1, keepdim=True).sqrt().clamp(min=1e-12)
    return result
