"""Second-order wavelet scattering: Kymatio's Scattering1D, batched and for any length.

    S1 = |x * psi1| * phi        S2 = ||x * psi1| * psi2| * phi

A modulus ignores shifts in frequency, so each wavelet's band is cut from the spectrum and
inverted where it lies, with all wavelets of a subsampling level in one FFT call.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import kymatio
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.errors import require, require_between
from voicedetect.frontends.base import FrontEnd, band_name
from voicedetect.frontends.filterbank import FilterBank
from voicedetect.frontends.kernels import across_cores, mirrored, modulus, row_products
from voicedetect.frontends.stock_scattering import stock_scattering
from voicedetect.frontends.transfers import sent

# MATLAB's invariance scale spans 5.152 sigma of the low-pass, whose sigma is 1.59 T in Kymatio.
T_PER_SCALE = 0.122
FRAME_STEP = 4  # every fourth of Kymatio's frames is MATLAB's hop
_BLOCK_SAMPLES = 1 << 18
_COLUMNS = 16  # a product with ten can take three times as long as with sixteen
_CHUNK_SAMPLES = {"cpu": 1 << 18, "cuda": 1 << 24}  # what fits the caches; a few GB on a GPU


@dataclass(frozen=True)
class _Block:
    """A run of frames of one recording, computed by one FFT."""

    recording: int
    start: int  # the sample under the first frame
    frames: int
    margin: int  # hops of context before it


class Scattering(FrontEnd):
    """Log scattering coefficients of 16 kHz audio: first order, then second, as in Kymatio.

    `T_ms` is the invariance scale in MATLAB's sense. `path_hz` names each output row.
    `backend="kymatio"` runs the stock Scattering1D, which is slower and passes gradients.
    """

    version = 3

    def __init__(
        self,
        T_ms: float = 250,
        Q: Sequence[int] = (8, 1),
        eps: float = 1e-9,
        bandwidth_hz: int = FULL_BAND_HZ,
        backend: str = "fast",
    ) -> None:
        super().__init__(bandwidth_hz)
        require_between("feature.T_ms", T_ms, 20, 4000)
        require_between("feature.eps", eps, 1e-30, 1)
        require(
            isinstance(Q, Sequence) and len(Q) == 2 and all(q in range(1, 25) for q in Q),
            f"feature.Q must be two numbers of wavelets per octave, from 1 to 24, not {Q}.",
        )
        require(backend in ("fast", "kymatio"), "feature.backend must be fast or kymatio.")
        self.T_ms, self.Q, self.eps, self.backend = T_ms, tuple(Q), eps, backend
        T = round(T_PER_SCALE * T_ms * RATE / 1000)
        self.bank = bank = FilterBank(T, (Q[0], Q[1]), bandwidth_hz / RATE)
        self.stride = 2**bank.top_level
        self.hop = FRAME_STEP * self.stride
        self.frame_rate = RATE / self.hop
        self.path_hz = [(wavelet.xi * RATE,) for wavelet in bank.first] + [
            (bank.first[parent].xi * RATE, bank.second[child].xi * RATE)
            for parent, child in bank.pairs
        ]
        self.channels = len(self.path_hz)
        self._edge_margin = math.ceil(3.9 * bank.low_pass_sigma / self.hop)
        self._reach = math.ceil(5.5 * bank.low_pass_sigma / self.hop)
        self._constants: dict[torch.device, tuple[list[Tensor], Tensor]] = {}

    def transform(self, waveforms: list[Tensor]) -> list[Tensor]:
        if self.backend == "kymatio":
            return [self._with_kymatio(waveform) for waveform in waveforms]
        # The FFT size follows from a block alone, so the rest of the batch cannot change it.
        by_size = defaultdict(list)
        for recording, waveform in enumerate(waveforms):
            for block in self._blocks(recording, len(waveform)):
                by_size[_fast_size(block.frames + 2 * block.margin) * self.hop].append(block)

        device = waveforms[0].device
        budget = _CHUNK_SAMPLES.get(device.type, _CHUNK_SAMPLES["cpu"])
        chunks = []
        for size, blocks in by_size.items():
            count = min(math.ceil(len(blocks) * size / budget), len(blocks))
            chunks += [(size, blocks[at::count]) for at in range(count)]
        chunks.sort(key=lambda chunk: -chunk[0] * len(chunk[1]))  # so that the cores end together

        def scatter(chunk: tuple[int, list[_Block]]) -> Tensor:
            size, blocks = chunk
            starts = [b.start - b.margin * self.hop for b in blocks]
            return self._scatter(mirrored([waveforms[b.recording] for b in blocks], starts, size))

        # One gather for all recordings, as a copy for each would keep a GPU waiting.
        frames = torch.cat(across_cores(scatter, chunks, device), dim=1)
        columns, at, counts = {}, 0, [0] * len(waveforms)
        for size, blocks in chunks:
            for b in blocks:
                columns[b.recording, b.start] = np.arange(at + b.margin, at + b.margin + b.frames)
                counts[b.recording] += b.frames
                at += size // self.hop
        kept = torch.from_numpy(np.concatenate([columns[key] for key in sorted(columns)]))
        return list(frames.index_select(1, sent(kept, device)).split(counts, dim=1))

    def row_hz(self) -> list[float]:
        return [path[0] for path in self.path_hz if len(path) == 1]

    def band_hz(self) -> list[float]:
        return [path[0] for path in self.path_hz]

    def channel_names(self) -> list[str]:
        return [f"s{len(path)}_{'_'.join(f'{hz:.5g}' for hz in path)}_hz" for path in self.path_hz]

    def channel_groups(self) -> list[str]:
        orders = {1: "energy", 2: "fluctuation"}
        return [f"{orders[len(path)]} at {band_name(path[0])}" for path in self.path_hz]

    def library_version(self) -> str:
        return kymatio.__version__

    def _with_kymatio(self, waveform: Tensor) -> Tensor:
        full = FilterBank(self.bank.T, (self.Q[0], self.Q[1]), highest_xi=0.5)
        parents = [*range(len(full.first)), *(parent for parent, _ in full.pairs)]
        above_band = len(full.first) - len(self.bank.first)
        rows = [row for row, parent in enumerate(parents, start=1) if parent >= above_band]
        coefficients = stock_scattering(waveform, self.bank.J, self.Q, self.bank.T)
        return (coefficients[rows, ::FRAME_STEP].abs() + self.eps).log()

    def _blocks(self, recording: int, length: int) -> list[_Block]:
        # Kymatio centres the signal in its padding, which sets the position of its first frame.
        first = (length + 1) // 2 % self.stride
        frames = max(1, math.ceil((length - first) / self.hop))
        inner_margin = 3 * self._edge_margin
        most = max(_BLOCK_SAMPLES // self.hop, 4 * inner_margin) - 2 * inner_margin
        margin = self._edge_margin if frames <= most else inner_margin
        return [
            _Block(recording, first + at * self.hop, min(most, frames - at), margin)
            for at in range(0, frames, most)
        ]

    @torch.no_grad()
    def _scatter(self, signals: Tensor) -> Tensor:
        """(B, size) periodic signals to (paths, B × size / hop) log coefficients."""
        count, size = signals.shape
        first, second = self.bank.stages(size, signals.device)
        windows, order = self._windows_and_order(signals.device)
        sums = []

        def envelope(bands: Tensor, gains: Tensor, level: int) -> Tensor:
            padded = bands.new_empty(*bands.shape[:2], size >> level)
            width = bands.shape[2]
            torch.mul(bands, gains, out=padded[..., :width])
            padded[..., width:] = 0
            padded = torch.fft.ifft(padded, norm="forward")  # so that the input is let go
            values = modulus(padded)
            shares = row_products(values.unflatten(-1, (-1, self.hop >> level)), windows[level])
            sums.append(shares[..., : 2 * self._reach])
            return values

        # Without a fade, the click where the ends meet would swamp quiet bands near the edges.
        fade = torch.hann_window(self.hop, device=signals.device).view(2, -1)
        signals[:, : self.hop // 2] *= fade[0]
        signals[:, -self.hop // 2 :] *= fade[1]
        # Never alone: MKL would take another algorithm, and L-BFGS amplifies the last bit.
        spectrum = torch.fft.fft(signals.expand(max(count, 2), -1))[:count]
        spectrum = spectrum.repeat(1, 2)  # twice, so that bands can wrap around
        zero = -first[0].low
        spectra = spectrum.new_empty(count, len(self.bank.first), zero + first[0].high)
        for stage in first:
            width = stage.gains.shape[1]
            bands = torch.stack([spectrum[:, start : start + width] for start in stage.starts], 1)
            envelopes = envelope(bands, stage.gains, stage.level)
            if stage.high:
                half = torch.fft.rfft(envelopes)
                spectra[:, stage.rows, zero : zero + stage.high] = half[..., : stage.high]
                mirrored = half[..., 1 : 1 - stage.low].flip(-1).conj()
                spectra[:, stage.rows, zero + stage.low : zero] = mirrored
        for child in second:
            bands = spectra[:, : child.parents, zero + child.low : zero + child.high]
            envelope(bands, child.gains, child.level)

        # Each hop has given a share to each frame near it; a frame is a diagonal of those shares.
        shares = torch.cat(sums, dim=1).permute(3, 0, 1, 2)
        frames = torch.zeros_like(shares[0])
        for tap, share in enumerate(shares):  # in this order, whatever the size of the batch
            frames += share.roll(self._reach - tap, -1)
        return (frames.transpose(0, 1)[order].abs() + self.eps).log().flatten(1)

    def _windows_and_order(self, device: torch.device) -> tuple[list[Tensor], Tensor]:
        """The low-pass at each level, as (samples in a hop, hops), and Kymatio's row order."""
        if device not in self._constants:
            bank, span = self.bank, 2 * self._reach * self.hop
            window = torch.tensor(bank.low_pass(span), dtype=torch.float32, device=device)
            spare = -2 * self._reach % _COLUMNS
            windows = [
                pad(window[:: 2**level].view(2 * self._reach, -1).T, (0, spare)).contiguous()
                for level in range(bank.top_level + 1)
            ]
            computed = sorted(bank.pairs, key=lambda pair: pair[::-1])
            row = {pair: len(bank.first) + at for at, pair in enumerate(computed)}
            order = [*range(len(bank.first)), *(row[pair] for pair in bank.pairs)]
            self._constants[device] = windows, torch.tensor(order, device=device)
        return self._constants[device]


def _fast_size(least: int) -> int:
    """The next of 4, 5, 6 or 7 times a power of two: few sizes, each with a quick FFT."""
    unit = 2 ** max(least.bit_length() - 3, 0)
    return math.ceil(least / unit) * unit
