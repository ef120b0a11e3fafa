"""voicedetect measure"""

import argparse
import sys

from voicedetect.cli.recordings import Printer, add_recordings, carried, read_recordings
from voicedetect.errors import require


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="voicedetect measure",
        description="Prints Praat's pitch, CPPS, HNR, jitter and shimmer as CSV, and AVQI for a "
        "manifest's visits. Exits with 1 if any file is unusable.",
    )
    add_recordings(parser)
    parser.add_argument(
        "--pitch-range",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="in Hz. The default is 75 600, or 40 300 or 200 1500 for a voice outside that range.",
    )
    options = parser.parse_intermixed_args(arguments)
    if options.pitch_range:
        low, high = options.pitch_range
        require(30 <= low < high <= 2000, "--pitch-range takes two rising numbers from 30 to 2000.")

    from voicedetect.clinical.measure import COLUMNS, measure_all
    from voicedetect.clinical.praat import praat_version

    print(f"Measuring with Praat {praat_version()}.", file=sys.stderr)
    recordings = read_recordings(options.sources)
    rows = measure_all(recordings, options.pitch_range)
    printer = Printer([*COLUMNS, *carried(recordings), "status"], decimals=4)
    for row in rows:
        printer.print(row)
    if failures := sum("kind" not in row for row in rows):
        print(f"{failures} file(s) are unusable. The status column says why.", file=sys.stderr)
    return int(failures > 0)
