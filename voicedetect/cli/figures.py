"""voicedetect figures"""

import argparse
from pathlib import Path

import numpy as np

from voicedetect.corpora.names import LABELS
from voicedetect.errors import UnusableAudio, UserError

_MP3_KBPS = (8, 16, 32, 64)


def main(arguments: list[str]) -> int:
    """Runs the command, and returns its exit status."""
    parser = argparse.ArgumentParser(
        prog="voicedetect figures",
        description="Draws the filter banks, two voices' coefficients, and the same under MP3.",
    )
    parser.add_argument("healthy", type=Path, help="a recording of a healthy voice")
    parser.add_argument("pathological", type=Path, help="a recording of a pathological voice")
    parser.add_argument("--out", type=Path, default=Path("outputs/figures"), metavar="DIR")
    parser.add_argument("--T-ms", type=float, default=250, help="the invariance scale")
    options = parser.parse_args(arguments)

    import torch

    from voicedetect.audio.augment import mp3_round_trip
    from voicedetect.frontends.scattering import Scattering
    from voicedetect.report.figures.paper import coefficients_figure, filter_bank_figure
    from voicedetect.report.figures.plotting import save_figure

    scattering = Scattering(options.T_ms)
    voices = {label.capitalize(): _read(getattr(options, label)) for label in LABELS}
    waveforms = {"coefficients": voices}
    for name, voice in voices.items():
        coded = {f"{name}, {kbps} kb/s": mp3_round_trip(voice, kbps) for kbps in _MP3_KBPS}
        waveforms[f"mp3_{name.lower()}"] = coded | {f"{name}, uncompressed": voice}

    bank = scattering.bank
    banks = {"First filter bank (Q = 8)": bank.first, "Second filter bank (Q = 1)": bank.all_second}
    responses = {
        title: [w.response(1 << 14) for w in wavelets] for title, wavelets in banks.items()
    }
    figures = {"filter_banks": filter_bank_figure(responses)}
    for name, titled in waveforms.items():
        columns = {
            t: (w, scattering.each([torch.from_numpy(w)])[0].numpy()) for t, w in titled.items()
        }
        figures[name] = coefficients_figure(columns, scattering.path_hz, scattering.frame_rate)
    for name, figure in figures.items():
        save_figure(figure, options.out / f"{name}.png")
        print(options.out / f"{name}.png")
    return 0


def _read(path: Path) -> np.ndarray:
    from voicedetect.audio.decode import decode
    from voicedetect.audio.prepare import check_usable

    try:
        samples = decode(path).samples
        check_usable(samples)
    except UnusableAudio as problem:
        raise UserError(f"{path}: {problem}. Name another recording.") from problem
    return samples
