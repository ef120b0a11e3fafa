"""Voice-quality measures: how periodic, how noisy and how steady the loud frames are."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.frontends.base import FrontEnd, Output, modulus
from voicedetect.frontends.batching import to_device

_WINDOW, _HOP, _FFT = 800, 160, 2048  # 50 ms holds three periods of the lowest pitch
_LAGS = slice(RATE // 500, RATE // 60)
_BANDS_HZ = ((0, 500), (500, 1000), (1000, 2000), (2000, 3500), (3500, 5000), (5000, 7200))
_LOUD_WITHIN_DB = 20
_QUANTILES = (0.1, 0.5, 0.9)
_BLOCK_FRAMES = 256
_GROUP_NAMES = {
    "level db": "evenness of loudness",
    "pitch semitones": "pitch",
    "cepstral peak db": "cepstral peak",
    "log level change": "steadiness of loudness",
    "log pitch change": "steadiness of pitch",
}


class VoiceQuality(FrontEnd):
    """Mean, SD and three quantiles, over the loud frames, of each of these:

    cepstral peak prominence; pitch; level against the recording's; the change in pitch and in
    level between frames; and for each band its share of the energy and its periodicity.
    No frame has to be voiced, so whispers are measured too.

    Args:
        bandwidth_hz: Bands above it are dropped.

    Example:
        >>> features, frames = VoiceQuality()(torch.randn(2, 16000))  # (2, 90, 1), (2,)
    """

    output = Output.VECTOR
    version = 2
    gpu_budget = 1 << 21  # about 2 GB

    def __init__(self, bandwidth_hz: int = FULL_BAND_HZ) -> None:
        super().__init__(bandwidth_hz)
        self.bands = [(0, bandwidth_hz), *(band for band in _BANDS_HZ if band[1] <= bandwidth_hz)]
        self.channels = (2 + len(_QUANTILES)) * (4 + 2 * len(self.bands))

    def channel_names(self) -> list[str]:
        bands = [f"{low}_to_{high}_hz" for low, high in self.bands[1:]]
        measures = [
            *("level_db", "pitch_semitones", "cepstral_peak_db", "periodicity"),
            *(f"periodicity_{band}" for band in bands),
            *(f"share_db_{band}" for band in bands),
            *("log_level_change", "log_pitch_change"),
        ]
        statistics = ["mean", "sd", *(f"p{100 * share:.0f}" for share in _QUANTILES)]
        return [f"{measure}_{statistic}" for statistic in statistics for measure in measures]

    def channel_groups(self) -> list[str]:
        measures = (name.rpartition("_")[0].replace("_", " ") for name in self.channel_names())
        return [
            _GROUP_NAMES.get(m, m).replace("share db", "energy at").replace("hz", "Hz")
            for m in measures
        ]

    def transform_batch(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        device, shortest = waveforms.device, _WINDOW + _HOP
        frames = pad(waveforms, (0, max(0, shortest - waveforms.shape[1]))).unfold(1, _WINDOW, _HOP)
        counts = to_device((lengths.clamp(min=shortest) - _WINDOW) // _HOP + 1, device)
        is_valid = (torch.arange(frames.shape[1], device=device) < counts[:, None])[..., None]
        blocks = [self._tracks(block.flatten(0, 1)) for block in frames.split(_BLOCK_FRAMES, 1)]
        tracks = torch.cat([block.unflatten(0, (len(frames), -1)) for block in blocks], 1)
        tracks[..., :1] -= tracks[..., :1].where(is_valid, torch.nan).nanquantile(0.95, 1, True)
        changes = tracks[..., :2].diff(dim=1).abs().clamp(min=1e-3).log()
        measures = torch.cat([tracks[:, 1:], changes], dim=2).double()
        # Masked, not dropped, so that a GPU need not be asked how many frames are left.
        level = measures[..., :1].where(is_valid[:, 1:], -torch.inf)
        is_loud = level >= level.amax(1, keepdim=True).clamp(max=0) - _LOUD_WITHIN_DB
        loud = measures.where(is_loud, torch.nan)
        mean, shares = loud.nanmean(1), to_device(torch.tensor(_QUANTILES).double(), device)
        spread = (loud - mean[:, None]).square().nanmean(1).sqrt()
        statistics = torch.cat([mean, spread, *loud.nanquantile(shares, dim=1)], 1)
        return statistics.float()[..., None], torch.ones_like(lengths)

    def _tracks(self, frames: Tensor) -> Tensor:
        """(frames, samples) to (frames, measures), of which the first two are level and pitch."""
        window = torch.hann_window(_WINDOW, device=frames.device)
        spectrum = torch.fft.rfft((frames - frames.mean(1, keepdim=True)) * window, _FFT)
        power = modulus(spectrum).square()
        hz = torch.fft.rfftfreq(_FFT, 1 / RATE, device=frames.device)
        in_band = torch.stack([(hz >= low) & (hz < high) for low, high in self.bands])
        correlations = torch.fft.irfft(power[:, None] * in_band)
        energy = correlations[..., 0] + 1e-12
        # Boersma's correction: the window's own autocorrelation would penalise low voices.
        taper = torch.fft.irfft(torch.fft.rfft(window, _FFT).abs().square())
        normalised = correlations[..., _LAGS] / energy[..., None] * taper[0] / taper[_LAGS]

        lags = torch.arange(_LAGS.start, _LAGS.stop, device=frames.device)
        best = (normalised[:, 0] - 0.05 * lags.log2()).argmax(1)  # of near ties, the higher pitch
        near = (best[:, None] + torch.arange(-1, 2, device=frames.device)).clamp(0, len(lags) - 1)
        before, at, after = normalised.gather(
            2, near[:, None].expand(-1, len(self.bands), -1)
        ).unbind(2)
        shift = ((after - before) / (2 * (2 * at - before - after).clamp(min=1e-6))).clamp(-1, 1)
        periodicity = (at + (after - before) * shift / 4).clamp(0.01, 0.999)
        pitch = 12 * (RATE / (lags[best] + shift[:, 0])).log2()

        level = 10 * energy.log10()
        columns = [level[:, 0], pitch, self._cepstral_peak(power, in_band[0], lags)]
        return torch.cat(
            [torch.stack(columns, 1), periodicity.logit(), level[:, 1:] - level[:, :1]], 1
        )

    def _cepstral_peak(self, power: Tensor, in_band: Tensor, lags: Tensor) -> Tensor:
        """The cepstrum's peak above its regression line, in dB."""
        spectrum = (power + 1e-9 * power.amax(1, keepdim=True) + 1e-20).log()
        centred = spectrum - (spectrum * in_band).sum(1, keepdim=True) / in_band.sum()
        cepstrum = avg_pool1d(torch.fft.irfft(centred * in_band).square(), 3, 1, 1)[:, _LAGS]
        decibels = 10 * (cepstrum + 1e-12).log10()
        offsets = lags - lags.float().mean()
        slope = decibels @ offsets / offsets.square().sum()
        return (decibels - decibels.mean(1, keepdim=True) - slope[:, None] * offsets).amax(1)
