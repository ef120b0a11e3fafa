"""python -m benchmarks [NAME...] data=manifest data.path=FILE [--device cuda]"""

import argparse
import platform
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks import encoders, epochs, frontends, gpu, release, scale, summaries, sweeps
from benchmarks.timing import Bench, job_of
from voicedetect.backend.devices import choose_device
from voicedetect.cli.memory import reuse_freed_memory
from voicedetect.errors import UserError

BENCHMARKS = {
    "scattering": frontends.scattering,
    "spectral": frontends.spectral,
    "encoders": encoders.best_features,
    "summary": summaries.growth,
    "wsn_sweep": sweeps.wsn,
    "egemaps_sweep": sweeps.egemaps,
    "predict": sweeps.predict,
    "release": release.compare,
    "epochs": epochs.network_share,
    "scale": scale.ten_times,
    "long": scale.two_hours,
    "gpu": gpu.check_node,
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, epilog=f"Names: {', '.join(BENCHMARKS)}.")
    parser.add_argument("words", nargs="*", help="benchmarks (default: all), and corpus settings")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="cuda for gpu, else cpu")
    parser.add_argument("--rounds", type=int, default=3, help="alternations; medians are shown")
    parser.add_argument("--recordings", type=int, default=200, help="for the front ends")
    parser.add_argument("--against", metavar="COMMAND", help="another release's voicedetect")
    parser.add_argument("--system", action="append", help="for long, as in feature=mel")
    options = parser.parse_intermixed_args()
    names = [word for word in options.words if "=" not in word] or list(BENCHMARKS)[:-1]
    device = choose_device(options.device or ("cuda" if "gpu" in names else "cpu"))
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark: {', '.join(unknown)}")
    reuse_freed_memory()
    table = job_of(*(word for word in options.words if "=" in word)).system.study.table

    card = f", {torch.cuda.get_device_name()}" if device == "cuda" else ""
    print(
        f"{platform.machine()}, {torch.get_num_threads()} threads{card}, torch {torch.__version__}"
    )
    for name in names:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(
                table,
                device,
                options.rounds,
                options.recordings,
                Path(scratch),
                options.against,
                options.system,
            )
            BENCHMARKS[name](bench)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
