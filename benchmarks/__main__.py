"""python -m benchmarks [NAME...] data=manifest data.path=FILE [--device cuda]"""

import argparse
import platform
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks import epochs, frontends, release, scale, sweeps
from benchmarks.timing import Bench, job_of
from voicedetect.cli.memory import reuse_freed_memory
from voicedetect.errors import UserError

BENCHMARKS = {
    "scattering": frontends.scattering,
    "spectral": frontends.spectral,
    "wsn_sweep": sweeps.wsn,
    "egemaps_sweep": sweeps.egemaps,
    "predict": sweeps.predict,
    "release": release.compare,
    "epochs": epochs.network_share,
    "scale": scale.ten_times,
    "hour": scale.one_hour,
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, epilog=f"Names: {', '.join(BENCHMARKS)}.")
    parser.add_argument("words", nargs="*", help="benchmarks (default: all), and corpus settings")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--rounds", type=int, default=3, help="alternations; medians are shown")
    parser.add_argument("--recordings", type=int, default=200, help="for the front ends")
    parser.add_argument("--against", metavar="COMMAND", help="another release's voicedetect")
    options = parser.parse_intermixed_args()
    names = [word for word in options.words if "=" not in word] or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark: {', '.join(unknown)}")
    reuse_freed_memory()
    table = job_of(*(word for word in options.words if "=" in word)).system.study.table

    gpu = f", {torch.cuda.get_device_name()}" if options.device == "cuda" else ""
    print(
        f"{platform.machine()}, {torch.get_num_threads()} threads{gpu}, torch {torch.__version__}"
    )
    for name in names:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(
                table,
                options.device,
                options.rounds,
                options.recordings,
                Path(scratch),
                options.against,
            )
            BENCHMARKS[name](bench)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
