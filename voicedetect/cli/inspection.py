"""What `inspect` prints about a corpus."""

import numpy as np
import pandas as pd

from voicedetect.corpora import screening
from voicedetect.corpora.raters import describe_agreement
from voicedetect.errors import UserError
from voicedetect.experiment.config import Config
from voicedetect.experiment.corpus import survey_corpus
from voicedetect.protocol.folds import check_training_side
from voicedetect.protocol.study import Study, design_study
from voicedetect.protocol.targets.base import Target
from voicedetect.results import wording
from voicedetect.results.controls import control_predictions
from voicedetect.results.intervals import bootstrap
from voicedetect.results.tables import cohort_table
from voicedetect.results.terminal import table_text, wrapped


def inspect(config: Config) -> int:
    """Prints a corpus's cohort, confounds and problems. Returns 1 if any would stop training."""
    target, protocol = config.target_spec.build(Target), config.protocol
    corpus = survey_corpus(config, target)
    table = corpus.table
    if corpus.notes:
        print(wrapped(*corpus.notes), end="\n\n")
    print(table_text(cohort_table(table, target)))
    if corpus.rater_agreement:
        _say(describe_agreement(corpus.rater_agreement))
    if len(tasks := table.groupby("task")["speaker"].nunique()) > 1:
        _say("Speakers by task: " + ", ".join(f"{task} ({n})" for task, n in tasks.items()))
    rates = table["rate"].dropna().astype(int).value_counts()
    _say(
        "Sample rates: " + ", ".join(f"{rate} Hz ({count})" for rate, count in rates.items()),
        *wording.describe_left_out(corpus.left_out),
        wording.SYNTHETIC if corpus.synthetic else "",
    )
    labels_per_speaker = target.groups(table["label"]).groupby(table["speaker"]).nunique()
    _list(
        target.wording.mixed_speakers,
        labels_per_speaker.index[labels_per_speaker > 1].tolist(),
    )
    _list("Clipped recordings, which training keeps", screening.clipped_paths(table))
    _list("Remarks", screening.remarks(corpus))
    unusable = [line.strip() for line in screening.problem_lines(table)]
    _list("Unusable recordings, which stop training unless skip_unusable=true", unusable)
    if len(unusable) == len(table):
        return 1

    usable, obstacles = screening.usable(corpus, skip_unusable=True), []
    trained_on = usable.table
    try:
        study = design_study(usable, target, protocol)
        trained_on = study.table
        _say(*wording.describe_left_out(study.corpus.left_out - usable.left_out))
        _show_confounds(study)
    except UserError as obstacle:
        obstacles.append(str(obstacle))
    try:
        screening.check_bandwidth(trained_on, screening.widest_bandwidth(trained_on))
    except UserError as obstacle:
        obstacles.append(str(obstacle))
    _list("Other problems that stop training", obstacles)
    if not (unusable or obstacles):
        print("\nNothing here stops training.")
    return int(bool(unusable or obstacles))


def _show_confounds(study: Study) -> None:
    for fold in study.folds:
        check_training_side(study.table, study.target, fold)
    controls = control_predictions(study.table, study.target, study.folds)
    for target, predictions in study.target.split(controls):
        _show_controls(predictions, target, study.cohort)


def _show_controls(controls: pd.DataFrame, target: Target, cohort: str) -> None:
    rows, metric = [], target.metric(target.headline)
    for name, scored in controls.groupby("control", sort=False):
        low, high = bootstrap(scored.assign(fold=0), target)[metric.name]
        value = target.measure_resamples(scored, np.ones((1, len(scored))))[metric.name][0]
        rows.append(
            {
                "Variable": name,
                metric.spoken.capitalize(): metric.text(value),
                "95% interval": f"{metric.text(low)} to {metric.text(high)}",
                "": "a confound: it is above chance" if low > target.chance else "",
            }
        )
    unit = ", in %," if metric.factor > 1 else ""
    of = f" for {target.column}" if target.column else ""
    print(f"\nWhat each variable scores alone{of}{unit} on the cohort ({cohort}):")
    print(table_text(pd.DataFrame(rows)))
    _say(*wording.uncontrolled([row["Variable"] for row in rows]))


def _say(*paragraphs: str) -> None:
    if paragraphs:
        print(f"\n{wrapped(*paragraphs)}")


def _list(title: str, lines: list[str]) -> None:
    if lines:
        print(f"\n{title} ({len(lines)}):", wrapped(*lines, indent="  "), sep="\n")
