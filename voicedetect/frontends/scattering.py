"""Second-order wavelet scattering: Kymatio's Scattering1D, batched and for any length.

    S1 = |x * psi1| * phi        S2 = ||x * psi1| * psi2| * phi

A modulus ignores shifts in frequency, so each wavelet's band is cut from the spectrum and
inverted where it lies, with all wavelets of a subsampling level in one FFT call.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import kymatio
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.errors import require, require_between
from voicedetect.frontends.base import FrontEnd, band_name, modulus
from voicedetect.frontends.batching import across_cores, to_device
from voicedetect.frontends.filterbank import FilterBank

# MATLAB's invariance scale spans 5.152 sigma of the low-pass, whose sigma is 1.59 T in Kymatio.
T_PER_SCALE = 0.122
FRAME_STEP = 4  # every fourth of Kymatio's frames is MATLAB's hop
_BLOCK_SAMPLES = 1 << 18
_COLUMNS = 16  # a product with ten can take three times as long as with sixteen
_CHUNK_SAMPLES = {"cpu": 1 << 18, "cuda": 1 << 24}  # what fits the caches; a few GB on a GPU
_FEWEST_ROWS = {"cuda": 1 << 15}
_SHORTEST = 8  # Kymatio needs T and its padding to fit


@dataclass(frozen=True)
class _Block:
    """A run of frames of one recording, computed by one FFT."""

    recording: int
    start: int  # the sample under the first frame
    frames: int
    margin: int  # hops of context before it


class Scattering(FrontEnd):
    """Log scattering coefficients of 16 kHz audio: first order, then second, as in Kymatio.

    Args:
        T_ms: The invariance scale, in MATLAB's sense.
        Q: Wavelets per octave, in the first order and the second.
        eps: Added before the logarithm.
        bandwidth_hz: Paths above it are dropped. `path_hz` gives each row's frequencies.
        backend: "kymatio" runs the stock Scattering1D, which is slower and passes gradients.

    Example:
        >>> features, frames = Scattering(T_ms=250)(torch.randn(2, 32000))  # (2, 299, 32), (2,)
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
            return self._scatter(_mirrored([waveforms[b.recording] for b in blocks], starts, size))

        # One gather for all recordings, as a copy for each would keep a GPU waiting.
        frames = torch.cat(across_cores(scatter, chunks, device), dim=1)
        columns, at, counts = {}, 0, [0] * len(waveforms)
        for size, blocks in chunks:
            for b in blocks:
                columns[b.recording, b.start] = np.arange(at + b.margin, at + b.margin + b.frames)
                counts[b.recording] += b.frames
                at += size // self.hop
        kept = torch.from_numpy(np.concatenate([columns[key] for key in sorted(columns)]))
        return list(frames.index_select(1, to_device(kept, device)).split(counts, dim=1))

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
        waveform = waveform.tile(math.ceil(max(self.bank.T, _SHORTEST) / len(waveform)))
        stock = _stock(len(waveform), self.bank.J, self.Q, self.bank.T, waveform.device)
        coefficients = stock(waveform.contiguous())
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
            shares = _row_products(values.unflatten(-1, (-1, self.hop >> level)), windows[level])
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


@lru_cache(maxsize=4)
def _stock(length: int, J: int, Q: tuple[int, ...], T: int, device: torch.device) -> Any:
    # Not from kymatio.torch, which fails to import beside SciPy 1.17 and later.
    from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Signal support is too small")
        return ScatteringTorch1D(J=J, shape=length, Q=Q, T=T).to(device)


def _row_products(rows: Tensor, matrix: Tensor) -> Tensor:
    """Padded if the rows are few, or their number would decide in which order sums are taken."""
    flat = rows.flatten(0, -2)
    if (missing := _FEWEST_ROWS.get(rows.device.type, 0) - len(flat)) <= 0:
        return rows @ matrix
    return (pad(flat, (0, 0, 0, missing)) @ matrix)[: len(flat)].unflatten(0, rows.shape[:-1])


def _mirrored(waveforms: list[Tensor], starts: list[int], size: int) -> Tensor:
    """A row of `size` samples from each start, of its waveform mirrored endlessly at both ends."""
    if waveforms[0].is_cpu:
        return torch.stack([_sliced(*row, size) for row in zip(waveforms, starts, strict=True)])
    return _gathered(waveforms, starts, size)


def _sliced(waveform: Tensor, start: int, size: int) -> Tensor:
    period = max(2 * len(waveform) - 2, 1)
    pieces = []
    while size:
        start %= period
        if start < len(waveform):
            piece = waveform[start : start + size]
        else:
            piece = waveform[max(period - start - size, 0) + 1 : period - start + 1].flip(0)
        pieces.append(piece)
        start, size = start + len(piece), size - len(piece)
    return torch.cat(pieces)


def _gathered(waveforms: list[Tensor], starts: list[int], size: int) -> Tensor:
    """A few kernels for all rows, as launching some for each would take longer than the FFTs."""
    distinct = {id(waveform): waveform for waveform in waveforms}  # a long one fills many rows
    firsts = dict(
        zip(distinct, accumulate(map(Tensor.numel, distinct.values()), initial=0), strict=False)
    )
    rows = [[firsts[id(w)] for w in waveforms], [max(2 * w.numel() - 2, 1) for w in waveforms]]
    device = waveforms[0].device
    first, period, start = to_device(torch.tensor([*rows, starts]), device)[..., None]
    phase = (start + torch.arange(size, device=device)) % period
    return torch.cat([*distinct.values()]).take(first + torch.minimum(phase, period - phase))
