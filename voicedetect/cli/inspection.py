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
from voicedetect.results.cohort import cohort_table
from voicedetect.results.controls import control_predictions
from voicedetect.results.intervals import bootstrap
from voicedetect.results.numbers import factor, figure, spoken


def inspect(config: Config) -> int:
    """Returns 1 if anything here would stop training."""
    target, protocol = config.target_spec.build(Target), config.protocol
    corpus = survey_corpus(config, target)
    table = corpus.table
    print(*corpus.notes, sep="\n", end="\n\n" * bool(corpus.notes))
    print(wording.as_text(cohort_table(table, target)))
    if corpus.rater_agreement:
        print(f"\n{describe_agreement(corpus.rater_agreement)}")
    if len(tasks := table.groupby("task")["speaker"].nunique()) > 1:
        print("\nSpeakers by task:", ", ".join(f"{task} ({n})" for task, n in tasks.items()))
    rates = table["rate"].dropna().astype(int).value_counts()
    print("\nSample rates:", ", ".join(f"{rate} Hz ({count})" for rate, count in rates.items()))
    for line in wording.describe_left_out(corpus.left_out) + [wording.SYNTHETIC] * corpus.synthetic:
        print(line)
    labels_per_speaker = target.groups(table["label"]).groupby(table["speaker"]).nunique()
    _list(
        "Speakers in both classes" if target.positive else "Speakers in several classes",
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
        print(*wording.describe_left_out(study.corpus.left_out - usable.left_out))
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
    target, metric = study.target, study.target.headline
    rows, controls = [], control_predictions(study.table, target, study.folds)
    for name, scored in controls.groupby("control", sort=False):
        low, high = bootstrap(scored.assign(fold=0), target)[metric]
        value = target.measure_resamples(scored, np.ones((1, len(scored))))[metric][0]
        rows.append(
            {
                "Fact": name,
                spoken(metric).capitalize(): figure(value, metric),
                "95% interval": f"{figure(low, metric)} to {figure(high, metric)}",
                "": "confound: it gives some of the answer away" if low > target.chance else "",
            }
        )
    unit = ", in %," * (factor(metric) > 1)
    print(f"\nWhat each fact scores alone{unit} on the cohort ({study.cohort}):")
    print(wording.as_text(pd.DataFrame(rows)))
    print(*wording.uncontrolled([row["Fact"] for row in rows]))


def _list(title: str, lines: list[str]) -> None:
    if lines:
        print(f"\n{title} ({len(lines)}):", *lines, sep="\n  ")
