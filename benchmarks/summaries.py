"""The summary and the report, of 20 systems and of 200."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import VOICEDETECT, Bench, process
from voicedetect.protocol.targets.pathology import Pathology
from voicedetect.results import files
from voicedetect.results.summary import write_summaries

_FEW, _MANY = 20, 200


def growth(bench: Bench) -> None:
    trained = bench.train(bench.table, "feature=mfcc", "model=logreg", "fold=each")[1]
    outs = [look_alikes(trained, count, bench.scratch) for count in (_FEW, _MANY)]
    works = {"summary": write_summaries, "report": partial(process, VOICEDETECT, "report")}
    for name, work in works.items():
        few, many = bench.alternate(*(partial(work, out) for out in outs))
        print(
            f"  {name}: {_MANY} systems take {many / few:.1f}x as long as {_FEW} "
            f"({many:.1f} against {few:.1f} s)"
        )
    if bench.against:
        commands = VOICEDETECT, bench.against
        ours, theirs = bench.alternate(*(partial(process, c, "report", outs[0]) for c in commands))
        print(f"  report of {_FEW}: {ours / theirs:.2f}x the other's time ({theirs:.1f} s)")


def look_alikes(trained: Path, count: int, scratch: Path) -> Path:
    """A results folder of one trained system with other random scores, many times over."""
    out, target, random = Path(tempfile.mkdtemp(dir=scratch)), Pathology(), np.random.default_rng(0)
    for fold in trained.glob("*/fold*/"):
        record = files.read_record(fold)
        tables = {n: files.read_table(fold, n, record, target) for n in ("predictions", "controls")}
        scores = tables["predictions"][["score"]].to_numpy()
        for number in range(count):
            shaken = 0.7 * scores + 0.3 * random.random(scores.shape)
            table = tables["predictions"].assign(**target.answers(shaken, {}))
            record["settings"]["model"]["classifier"]["C"] = number + 1
            record |= {"system": f"like{number}", "kind": number, **target.measure(table)}
            (folder := out / record["system"] / fold.name).mkdir(parents=True)
            files.write_result(folder, record, {}, tables | {"predictions": table})
    return out
