import numpy as np
import pytest
from helpers import TARGET, compared, scored, study_of
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import metrics as sk

from voicedetect.audio.stats import Channel, SignalStats
from voicedetect.protocol.targets.metrics import from_ranking, from_roc, weighted_roc
from voicedetect.results.comparisons import UNCLEAR, compare_all, holm
from voicedetect.results.controls import control_predictions
from voicedetect.results.intervals import bootstrap, wilson

# Twentieths, so that scores tie as shares of votes do.
outcomes = st.lists(st.tuples(st.booleans(), st.integers(0, 20)), min_size=4, max_size=60)


@given(outcomes)
def test_metrics_match_scikit_learn(pairs):
    ill, scores = np.array(pairs).T
    scores, flagged = scores / 20, scores > 10
    assume(len(set(ill)) == len(set(flagged)) == 2)
    fpr, tpr, _ = sk.roc_curve(ill, scores)
    # Along the curve, fpr + tpr rises strictly, and the error rates are equal where it is 1.
    along = optimize.brentq(lambda t: np.interp(t, range(len(fpr)), fpr + tpr) - 1, 0, len(fpr) - 1)
    assert TARGET.measure(scored(ill, scores)) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(ill, flagged),
            "balanced_accuracy": sk.balanced_accuracy_score(ill, flagged),
            "sensitivity": sk.recall_score(ill, flagged),
            "specificity": sk.recall_score(ill, flagged, pos_label=0),
            "precision": sk.precision_score(ill, flagged),
            "f1": sk.f1_score(ill, flagged),
            "mcc": sk.matthews_corrcoef(ill, flagged),
            "eer": np.interp(along, range(len(fpr)), fpr),
            "auc": sk.roc_auc_score(ill, scores),
        },
        abs=1e-6,
    )


def test_undefined_metrics_have_no_number():
    def undefined(table):
        return {name for name, value in TARGET.measure(table).items() if value is None}

    assert undefined(scored([0, 1], [0.1, 0.2])) == {"precision", "mcc"}
    one_class = {"balanced_accuracy", "specificity", "mcc", "eer", "auc"}
    assert undefined(scored([1, 1], [0.9, 0.2])) == one_class


@given(outcomes, st.integers(0, 100))
def test_resampled_auc_matches_scikit_learn(pairs, seed):
    ill, scores = np.array(pairs).T
    assume(len(set(ill)) == 2)
    weights = np.random.default_rng(seed).integers(1, 4, len(ill))
    ours = from_roc(*weighted_roc(ill > 0, scores, weights[None]))["auc"][0]
    assert ours == pytest.approx(sk.roc_auc_score(ill, scores, sample_weight=weights))


def test_intervals_cover_at_their_rate_when_speakers_repeat():
    """Three near-identical recordings a speaker: resampling recordings would cover about 75%."""
    random, speakers, trials = np.random.default_rng(0), 120, 200
    hit = stats.norm.cdf(0.6)
    truth = {"accuracy": hit, "sensitivity": hit, "f1": hit, "eer": 1 - hit, "mcc": 2 * hit - 1}
    truth["auc"] = stats.norm.cdf(1.2 / np.sqrt(2))
    speaker = np.repeat(np.arange(speakers), 3)
    ill, covered = speaker % 2, dict.fromkeys(truth, 0)
    for _ in range(trials):
        own = 0.96 * random.normal(size=speakers)[speaker] + 0.28 * random.normal(size=len(ill))
        scores = stats.norm.cdf(own + 1.2 * ill - 0.6)
        table = scored(ill, scores, speaker=speaker.astype(str), fold=speaker // 2 % 3)
        intervals = bootstrap(table, TARGET, resamples=250)
        for name, value in truth.items():
            covered[name] += intervals[name][0] <= value <= intervals[name][1]
    assert all(0.9 <= count / trials <= 0.99 for count in covered.values()), covered


def test_wilson_matches_scipy():
    expected = stats.binomtest(3, 3).proportion_ci(method="wilson")
    assert wilson(1.0, 3) == pytest.approx(tuple(expected))


def test_a_class_without_errors_is_not_certain():
    ill = [0] * 3 + [1] * 100
    intervals = bootstrap(scored(ill, ill), TARGET)
    assert intervals["specificity"] == pytest.approx((stats.beta.ppf(0.025, 3, 0.5), 1), abs=0.04)
    assert intervals["balanced_accuracy"][0] < 0.8
    assert all(low < high for low, high in intervals.values())
    low, high = bootstrap(scored([0, 1] * 10, [1] * 20), TARGET)["balanced_accuracy"]
    assert low < 0.45 < 0.55 < high


@pytest.mark.parametrize(
    ("healthy", "patients", "repeats", "folds", "gap"),
    [
        (3, 100, 1, 1, 2.5),
        (5, 40, 1, 5, 2),
        (10, 10, 1, 5, 2.5),
        (10, 10, 4, 2, 1.5),
        (8, 25, 3, 1, 3.5),
    ],
)
def test_intervals_cover_on_small_and_unbalanced_cohorts(healthy, patients, repeats, folds, gap):
    random, trials, hit = np.random.default_rng(0), 120, stats.norm.cdf(gap / 2)
    truth = dict.fromkeys(["accuracy", "balanced_accuracy", "sensitivity", "specificity"], hit)
    truth["auc"] = stats.norm.cdf(gap / np.sqrt(2))
    speaker = np.repeat(np.arange(healthy + patients), repeats)
    ill, covered = speaker >= healthy, dict.fromkeys(truth, 0)
    for _ in range(trials):
        own = 0.96 * random.normal(size=speaker[-1] + 1)[speaker] + 0.28 * random.normal(
            size=len(ill)
        )
        table = scored(
            ill, stats.norm.cdf(own + gap * (ill - 0.5)), speaker=speaker, fold=speaker % folds
        )
        intervals = bootstrap(table, TARGET, resamples=300)
        for name, value in truth.items():
            covered[name] += (intervals[name][0] <= value <= intervals[name][1]) / trials
    assert min(covered.values()) >= 0.89, covered


def answers_that_are(right, repeats=1):
    ill = np.arange(len(right)) % 2
    table = scored(ill, ill == np.array(right))
    return table.loc[table.index.repeat(repeats)].reset_index(drop=True)


@pytest.mark.parametrize("repeats", [1, 4])
def test_paired_test_is_mcnemars_and_counts_speakers_not_recordings(repeats):
    first, second = [1] * 20 + [0] * 8 + [1] * 72, [0] * 20 + [1] * 80
    ours, theirs = answers_that_are(first, repeats), answers_that_are(second, repeats)
    same, test = (compared(TARGET, ours, other) for other in (ours, theirs[::-1]))
    assert (same.difference, same.p) == (0, 1)
    assert test.difference == pytest.approx(0.12)
    assert test.p == pytest.approx(stats.chi2.sf((20 - 8 - 1) ** 2 / 28, 1))
    assert 0 < test.low < 0.12 < test.high


def test_a_difference_its_interval_its_p_value_and_its_verdict_agree():
    random, verdicts = np.random.default_rng(0), []
    ill, folds = np.arange(70) % 2, random.integers(0, 3, 70)  # of unequal sizes
    for _ in range(30):
        gaps = (0, 0.5, 1, 1.5)
        tables = [scored(ill, stats.norm.cdf(random.normal(g * (2 * ill - 1)))) for g in gaps]
        study = study_of(TARGET, *(table.assign(fold=folds) for table in tables))
        rows, shown = compare_all(study), {s.name: s.mean(TARGET.headline) for s in study.systems}
        is_clear = rows["verdict"] != UNCLEAR
        assert is_clear.equals((rows["low"] > 0) | (rows["high"] < 0))
        assert is_clear.equals(rows["p_holm"] < 0.05)
        np.testing.assert_allclose(
            rows["difference"], rows["system"].map(shown) - rows["against"].map(shown), atol=1e-9
        )
        verdicts += zip(is_clear, rows["p"] < 0.05, strict=True)
    assert set(verdicts) == {(True, True), (False, True), (False, False)}


def test_holm():
    p = np.array([0.01, 0.04, 0.03, 0.6])
    np.testing.assert_allclose(p * holm(p), [0.04, 0.09, 0.09, 0.6])


def test_controls_find_batches_of_dates_and_not_noise():
    random, count = np.random.default_rng(0), 400
    month = random.integers(1, 7, count)
    table = scored(month % 2, np.zeros(count), fold=np.arange(count) % 4, path="", sex="", site="")
    facts = SignalStats(Channel(8000, 0, 0, 0, 0, [0] * 13, [0] * 13, []), 1, 1, 1, "", 0, 0, 0)
    table = table.assign(rate=16000, stats=[facts] * count)
    table = table.assign(date=[f"2020-0{m}-01" for m in month], age=random.normal(40, 9, count))
    controls = control_predictions(table.assign(duration=1.0, level=np.nan), TARGET, range(4))
    accuracy = (controls["label"] == controls["prediction"]).groupby(controls["control"]).mean()
    assert set(accuracy.index) == {"age", "date"}
    assert accuracy["date"] > 0.95
    assert accuracy["age"] < 0.58


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6)), min_size=1, max_size=40))
def test_the_quick_auc_and_eer_are_those_of_the_whole_curve(rows):
    ill, scores = map(np.array, zip(*rows, strict=True))
    weights = np.random.default_rng(0).gamma(1, size=(5, len(rows)))
    expected = from_roc(*weighted_roc(ill, scores / 6, weights))
    for name, values in from_ranking(ill, scores / 6, weights).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-12)
