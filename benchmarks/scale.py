"""Time and memory with ten times the recordings, and with one recording of two hours at 48 kHz."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

from benchmarks.timing import VOICEDETECT, Bench, process
from voicedetect import Scattering
from voicedetect.audio import RATE
from voicedetect.audio.decode import decode
from voicedetect.audio.signals import MAX_SECONDS
from voicedetect.experiment.compose import shipped

# A fixed number of iterations, so that both sizes do the same work per frame.
_ONE_FOLD = ["feature=wsn", "fold=0", "model.fit.max_iterations=50"]


def ten_times(bench: Bench) -> None:
    copies = pd.concat([_at_speed(bench, speed) for speed in np.linspace(0.955, 1.045, 10)])
    small, large = (bench.train(table, *_ONE_FOLD)[0] for table in (bench.table, copies))
    scattering = Scattering()
    features_mb = (
        9 * bench.table["duration"].sum() * scattering.frame_rate * scattering.channels * 4 / 2**20
    )
    print(
        f"  {len(copies)} against {len(bench.table)} recordings: "
        f"{large.seconds / 10 / small.seconds:.2f}x the time per recording "
        f"({large.seconds:.0f} against {small.seconds:.0f} s); peak memory {large.peak_mb:.0f} "
        f"against {small.peak_mb:.0f} MB, for {features_mb:.0f} MB more features"
    )


def two_hours(bench: Bench) -> None:
    few = bench.table.groupby(["fold", "label"]).head(2)
    speech = np.concatenate([decode(Path(path)).samples for path in few["path"]])
    stereo = np.stack([soxr.resample(speech, RATE, 48000)] * 2, axis=1)
    with soundfile.SoundFile(bench.scratch / "long.wav", "w", 48000, 2) as file:
        while left := MAX_SECONDS * 48000 - file.frames:
            file.write(stereo[:left])
    quick = ["fold=all", "trainer.max_epochs=1", "reference_ranges=false"]
    for system in bench.systems or [f"feature={name}" for name in shipped("feature")]:
        (checkpoint,) = bench.train(few, system, *quick)[1].glob("*/foldall/model.ckpt")
        done = process(VOICEDETECT, "predict", checkpoint, file.name, "--device", bench.device)
        print(f"  {system}: {done.seconds:.0f} s, {done.peak_mb:.0f} MB", flush=True)


def _at_speed(bench: Bench, speed: float) -> pd.DataFrame:
    """Distinct audio from the same voices."""
    paths = [bench.scratch / f"{speed:.3f}-{row}.flac" for row in range(len(bench.table))]
    for source, path in zip(bench.table["path"], paths, strict=True):
        soundfile.write(path, soxr.resample(decode(Path(source)).samples, RATE * speed, RATE), RATE)
    return bench.table.assign(path=paths, speaker=bench.table["speaker"] + f"-{speed:.3f}")
