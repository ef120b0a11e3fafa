"""voicedetect report"""

import argparse
from pathlib import Path

from voicedetect.errors import require


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="voicedetect report",
        description="Writes OUT/report.html, and its tables as CSV and LaTeX in OUT/tables.",
    )
    parser.add_argument("out", type=Path, metavar="OUT", help="the `out` of train or evaluate")
    out = parser.parse_args(arguments).out.expanduser()
    require(out.is_dir(), f"{out} is not a folder. Name the `out` of train or evaluate.")

    from voicedetect.report.page import write_report
    from voicedetect.results.summary import summarise

    summaries = summarise(out)
    require(summaries, f"{out} holds no tested fold. Name the `out` of train or evaluate.")
    print(write_report(summaries, out))
    return 0
