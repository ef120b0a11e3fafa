"""Warm sweeps and `predict`, side by side with another release's."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import VOICEDETECT, Bench, process

# The work is fixed, since where L-BFGS and early stopping end moves with rounding.
_SWEEPS = {
    "mlp": ["feature=wsn", "model.fit.max_iterations=50"],
    "cnn2d": ["feature=mfcc_delta", "trainer.max_epochs=2"],
    "svm, logreg and dnn": ["feature=mfcc_delta", "model=svm,logreg,dnn"],
}


def compare(bench: Bench) -> None:
    if not bench.against:
        print("  needs --against, the voicedetect command of another release")
        return
    commands = [VOICEDETECT, bench.against]
    data = ["data=manifest", f"data.path={bench.manifest(bench.table)}"]
    data += [f"trainer.accelerator={bench.device}"]

    def train(command: str, *settings: str) -> Path:
        out, cache = (
            tempfile.mkdtemp(dir=bench.scratch),
            bench.scratch / str(commands.index(command)),
        )
        process(command, "train", "-m", *data, *settings, f"out={out}", f"cache_dir={cache}")
        return Path(out)

    warming = [train(command, "feature=wsn,mfcc_delta", "model=svm") for command in commands]
    file, checkpoints = (
        bench.table["path"].iloc[0],
        [next(w.glob("wsn*/*/*.ckpt")) for w in warming],
    )
    predicting = [
        partial(process, c, "predict", own, file)
        for c, own in zip(commands, checkpoints, strict=True)
    ]
    _report("predict", *bench.alternate(*predicting, rounds=3 * bench.rounds))
    folds = "fold=" + ",".join(map(str, sorted(set(bench.table["fold"]))))
    for name, settings in _SWEEPS.items():
        _report(name, *bench.alternate(*(partial(train, c, *settings, folds) for c in commands)))


def _report(name: str, ours: float, theirs: float) -> None:
    print(
        f"  {name}: {ours / theirs:.2f}x its time ({ours:.1f} against {theirs:.1f} s)", flush=True
    )
