"""Front ends against stock Kymatio and librosa, on decoded audio in memory."""

from functools import partial
from pathlib import Path

import librosa
import numpy as np
import torch

from benchmarks.plain_scripts import StockScattering
from benchmarks.timing import Bench
from voicedetect import Scattering
from voicedetect.audio import RATE
from voicedetect.audio.decode import decode
from voicedetect.frontends.spectral import MFCC, Mel, Spectrogram

_BATCH_SIZES = {"cpu": (4, 8, 16, 32, 64), "cuda": (16, 64, 256)}


def scattering(bench: Bench) -> None:
    waveforms = [torch.from_numpy(samples).to(bench.device) for samples in decoded(bench)]
    against_kymatio(bench, waveforms)


def against_kymatio(bench: Bench, waveforms: list[torch.Tensor]) -> None:
    ours, stock = Scattering(), StockScattering()
    ours.each(waveforms)  # both build their filters outside the clock
    stock.prepare(waveforms)
    trial = sorted(waveforms, key=len)[len(waveforms) // 3 :][: max(_BATCH_SIZES[bench.device])]
    trials = {n: bench.seconds(partial(stock, trial, n)) for n in _BATCH_SIZES[bench.device]}
    best = min(trials, key=trials.get)
    fast, slow = bench.alternate(partial(ours.each, waveforms), partial(stock, waveforms, best))
    _report(f"against Kymatio at its best batch size ({best})", fast, slow, waveforms)


def spectral(bench: Bench) -> None:
    arrays = decoded(bench)
    waveforms = [torch.from_numpy(samples).to(bench.device) for samples in arrays]
    filters = librosa.filters.mel(sr=RATE, n_fft=1024, n_mels=80)  # built once, to be fair

    def with_librosa(name: str) -> None:
        for samples in arrays:
            stft = librosa.stft(
                samples, n_fft=1024, hop_length=80, win_length=400, window="hamming"
            )
            magnitude = np.abs(stft) if name == "spectrogram" else filters @ np.abs(stft)
            features = librosa.amplitude_to_db(magnitude, top_db=None)
            if name.startswith("mfcc"):
                features = librosa.feature.mfcc(S=features, n_mfcc=13)
            if name == "mfcc_delta":
                np.vstack([features, *(librosa.feature.delta(features, order=n) for n in (1, 2))])

    def with_ours(frontend: Spectrogram) -> None:
        for at in range(0, len(waveforms), 64):  # about one of training's batches
            frontend.each(waveforms[at : at + 64])

    frontends = {"spectrogram": Spectrogram(), "mel": Mel(), "mfcc": MFCC()}
    for name, frontend in (frontends | {"mfcc_delta": MFCC(deltas=True)}).items():
        contenders = partial(with_ours, frontend.to(bench.device)), partial(with_librosa, name)
        bench.alternate(*contenders, rounds=1)
        _report(f"{name} against librosa", *bench.alternate(*contenders), waveforms)


def decoded(bench: Bench) -> list[np.ndarray]:
    chosen = bench.table.sample(min(bench.recordings, len(bench.table)), random_state=0)
    return [decode(Path(path)).samples for path in chosen["path"]]


def _report(name: str, ours: float, theirs: float, waveforms: list[torch.Tensor]) -> None:
    per_recording, seconds = 1000 / len(waveforms), sum(map(len, waveforms)) / RATE
    print(
        f"  {name}: {theirs / ours:.1f}x ({ours * per_recording:.2f} against "
        f"{theirs * per_recording:.2f} ms a recording; {seconds / ours:.0f}x real time)"
    )
