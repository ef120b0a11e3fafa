"""Whole processes against their baselines."""

import sys
from functools import partial

import pandas as pd

from benchmarks import plain_scripts
from benchmarks.timing import VOICEDETECT, Bench, process


def wsn(bench: Bench) -> None:
    _sweep(bench, "wsn")


def egemaps(bench: Bench) -> None:
    _sweep(bench, "egemaps")


def predict(bench: Bench) -> None:
    few = bench.table.groupby(["fold", "label"]).head(2)
    (checkpoint,) = bench.train(few, "fold=all")[1].glob("*/foldall/model.ckpt")
    ours, bare = bench.alternate(
        partial(process, VOICEDETECT, "predict", checkpoint, few["path"].iloc[0]),
        partial(process, sys.executable, "-c", "import torch"),
        rounds=3 * bench.rounds,
    )
    print(f"  one file takes {ours / bare:.2f}x importing torch ({ours:.2f} against {bare:.2f} s)")


def _sweep(bench: Bench, feature: str) -> None:
    accuracies = {}

    def ours() -> None:
        # Untrimmed and at its own level, as the plain script takes it.
        settings = [f"feature={feature}", "fold=each", "audio.trim=false", "audio.normalize=false"]
        folder = bench.train(bench.table, *settings)[1]
        accuracies["ours"] = pd.read_csv(folder / "summary.csv")["accuracy"][0]

    def plain() -> None:
        script = [sys.executable, plain_scripts.__file__, feature, bench.manifest(bench.table)]
        accuracies["plain"] = float(process(*script).output)

    fast, slow = bench.alternate(ours, plain)
    print(
        f"  every fold, cold cache: {slow / fast:.2f}x ({fast:.0f} against {slow:.0f} s; accuracy "
        f"{accuracies['ours']:.1%} against {accuracies['plain']:.1%})"
    )
