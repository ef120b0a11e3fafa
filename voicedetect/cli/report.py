"""voicedetect report"""

import argparse
from pathlib import Path

from voicedetect.cli.memory import importing, reuse_freed_memory
from voicedetect.errors import require, some_of


def main(arguments: list[str]) -> int:
    """Runs the command, and returns its exit status."""
    parser = argparse.ArgumentParser(
        prog="voicedetect report",
        description="Writes OUT/report.html, and its tables as CSV and LaTeX in OUT/tables.",
    )
    parser.add_argument(
        "outs", nargs="+", type=Path, metavar="OUT", help="each `out` of train or evaluate"
    )
    parser.add_argument("--to", type=Path, metavar="DIR", help="by default the first OUT")
    parser.add_argument("--title")
    parser.add_argument(
        "--metrics",
        nargs="+",
        default=[],
        metavar="NAME",
        help="the ranking's columns, as in auc,f1",
    )
    parser.add_argument(
        "--prevalence", type=float, default=0.1, help="for predictive values; by default 0.1"
    )
    options = parser.parse_intermixed_args(arguments)
    outs = [out.expanduser() for out in options.outs]
    for out in outs:
        require(out.is_dir(), f"{out} is not a folder. Name the `out` of train or evaluate.")
    require(0 < options.prevalence < 1, "--prevalence is a share between 0 and 1, such as 0.05.")

    reuse_freed_memory()
    with importing():
        from voicedetect.report.page import write_report
        from voicedetect.results.folder import holds_results
        from voicedetect.results.summary import summarise
        from voicedetect.results.tables import Layout

    for out in outs:
        require(
            holds_results(out), f"{out} holds no tested fold. Name the `out` of train or evaluate."
        )
    summaries = summarise(*outs)
    targets = [summary.target for summary in summaries]
    known = list(dict.fromkeys(m for t in targets for m in (*t.metrics, *t.adjusted_metrics)))
    metrics = [name.strip() for typed in options.metrics for name in typed.split(",")]
    metrics = [name if name in known else name.lower() for name in metrics]
    unknown = [name for name in metrics if name not in known]
    require(
        not unknown, f"There is no metric {some_of(unknown)}. Choose from {some_of(known, 20)}."
    )
    layout = Layout(options.title or Layout.title, tuple(metrics), options.prevalence)
    print(write_report(summaries, (options.to or outs[0]).expanduser(), layout))
    return 0
