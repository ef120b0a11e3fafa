"""Checks a GPU node against its CPU, and times it. Synthetic voices stand in for a corpus."""

from functools import partial

import pandas as pd
import torch

from benchmarks import frontends
from benchmarks.timing import Bench, job_of
from voicedetect import Detector
from voicedetect.audio import RATE
from voicedetect.errors import UserError, require
from voicedetect.frontends.base import FrontEnd

_FEATURES = ("wsn", "spectrogram", "mfcc_delta", "quality")
_SYSTEMS = (
    ("feature=wsn", "model.fit.max_iterations=20"),
    ("feature=mfcc_delta", "trainer.max_epochs=2"),
    ("feature=fusion", "model=stack"),
)
_MOST_FEATURE_GAP, _MOST_SCORE_GAP = 0.05, 0.06  # of a channel's SD; one frame's vote
_COMPARED, _TIMED = 16, {"cpu": 1, "cuda": 10}


@torch.no_grad()
def check_node(bench: Bench) -> None:
    """With `--device cpu`, it rehearses by comparing the CPU with itself."""
    voices = list(map(torch.from_numpy, frontends.decoded(bench)))
    on_device, failed = [own.to(bench.device) for own in voices * _TIMED[bench.device]], []
    for name, frontend in _front_ends().items():
        expected = torch.cat(frontend.each(voices[:_COMPARED]), 1)
        found = torch.cat(frontend.to(bench.device).each(on_device[:_COMPARED]), 1).cpu()
        # Not the largest gap, as a spectrum's deepest valleys are rounding noise on any device.
        gaps = (found - expected).square().mean(1).sqrt() / expected.std(1).clamp(min=1e-3)
        timed = on_device[: _COMPARED if name == "best" else None]
        (seconds,) = bench.alternate(partial(frontend.each, timed))
        speed = sum(map(len, timed)) / RATE / seconds
        print(f"  {name}: within {gaps.max():.0e} SD of the CPU; {speed:.0f}x real time")
        failed += [name] * (not gaps.max() <= _MOST_FEATURE_GAP)
    frontends.against_kymatio(bench, on_device)
    for settings in _SYSTEMS:
        done, out = bench.train(bench.table, *settings)
        (fold,) = out.glob("*/fold0")
        tested = pd.read_csv(fold / "predictions.csv")
        on_cpu = Detector.load(fold / "model.ckpt").predict(tested["path"], check=False)
        gap = (tested["score"] - [own.score for own in on_cpu]).abs().max()
        print(f"  {settings[0]}: trained in {done.seconds:.0f} s; scores within {gap:.0e}")
        failed += [settings[0]] * (not gap <= _MOST_SCORE_GAP)
    require(not failed, f"This device disagrees with the CPU on {', '.join(failed)}.")
    print("  This device agrees with the CPU.")


def _front_ends() -> dict[str, FrontEnd]:
    def built(setting: str) -> FrontEnd:
        return job_of(setting).system.new_model().network.frontend

    found = {name: built(f"feature={name}") for name in _FEATURES}
    try:
        found["best"] = built("experiment=best")
    except UserError as problem:
        print(f"  The encoders are not checked: {problem}")
    return found
