"""voicedetect inspect"""

from typing import Any

import pandas as pd

from voicedetect.analysis import wording
from voicedetect.analysis.cohort import cohort_table
from voicedetect.commands.corpus import protocol_of, survey_corpus
from voicedetect.commands.printing import print_table
from voicedetect.commands.settings import expand, show_help
from voicedetect.corpora import screening
from voicedetect.errors import UserError
from voicedetect.protocol.study import design_study

_USAGE = "voicedetect inspect data=NAME data.path=PATH [key=value]..."


def main(arguments: list[str]) -> int:
    if show_help("inspect", arguments, _USAGE, ["data"]):
        return 0
    return max(_inspect(choice.config) for choice in expand("inspect", arguments))


def _inspect(config: dict[str, Any]) -> int:
    """Returns 1 if anything here would stop training."""
    corpus, protocol = survey_corpus(config), protocol_of(config)
    table = corpus.table
    print_table(cohort_table(table))
    rates = table["rate"].dropna().astype(int).value_counts()
    print("\nSample rates:", ", ".join(f"{rate} Hz ({count})" for rate, count in rates.items()))
    for line in wording.describe_left_out(corpus.left_out) + [wording.SYNTHETIC] * corpus.synthetic:
        print(line)
    labels_per_speaker = table.groupby("speaker")["label"].nunique()
    _list("Speakers in both classes", labels_per_speaker.index[labels_per_speaker > 1].tolist())
    _list("Clipped recordings, which training keeps", screening.clipped_paths(table))
    unusable = [line.strip() for line in screening.problem_lines(table)]
    _list("Unusable recordings, which stop training unless skip_unusable=true", unusable)
    if len(unusable) == len(table):
        return 1

    usable, obstacles = screening.usable(corpus, skip_unusable=True).table, []
    try:
        study = design_study(usable, protocol)
        usable = study.table
        _show_confounds(study.table, study.folds, study.cohort)
    except UserError as obstacle:
        obstacles.append(str(obstacle))
    try:
        screening.check_bandwidth(usable, screening.widest_bandwidth(usable))
    except UserError as obstacle:
        obstacles.append(str(obstacle))
    _list("Other problems that stop training", obstacles)
    if not (unusable or obstacles):
        print("\nNothing here stops training.")
    return int(bool(unusable or obstacles))


def _show_confounds(table: pd.DataFrame, folds: list[int], cohort: str) -> None:
    from voicedetect.analysis.controls import control_predictions
    from voicedetect.analysis.intervals import bootstrap
    from voicedetect.protocol.folds import split_fold

    for fold in folds:
        split_fold(table, fold, validation_share=0, seed=0)
    rows = []
    for name, scored in control_predictions(table, folds).groupby("control", sort=False):
        right = (scored["label"] == scored["prediction"]).groupby(scored["label"]).mean()
        low, high = bootstrap(scored.assign(fold=0))["balanced_accuracy"]
        rows.append(
            {
                "Fact": name,
                "Balanced accuracy": wording.figure(right.mean()),
                "95% interval": f"{wording.figure(low)} to {wording.figure(high)}",
                "": "confound: it tells the classes apart" if low > 0.5 else "",
            }
        )
    print(f"\nWhat each fact scores alone, in %, on the cohort ({cohort}):")
    print_table(pd.DataFrame(rows))
    print(*wording.uncontrolled([row["Fact"] for row in rows]))


def _list(title: str, lines: list[str]) -> None:
    if lines:
        print(f"\n{title} ({len(lines)}):", *lines, sep="\n  ")
