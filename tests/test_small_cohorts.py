"""Seeded simulations of what is promised on few speakers: thresholds, intervals and calibration."""

import numpy as np
import pandas as pd
import pytest
from helpers import TARGET, scored
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from voicedetect.protocol.targets.classes import Classes
from voicedetect.protocol.targets.rating import Rating
from voicedetect.protocol.targets.thresholds import fewest_speakers, on_scale_of, z_scores

RATING = Rating(scale=[0, 100])


def test_a_threshold_holds_when_each_fit_has_its_own_score_scale():
    """Each fit draws its penalty, as an inner cross-validation on so few speakers does."""
    random, ill = np.random.default_rng(0), np.arange(60) % 2

    def voices(labels):
        return random.normal(size=(len(labels), 6)) + 0.7 * labels[:, None]

    def fit(inputs, labels):
        model = LogisticRegression().fit(inputs, labels)
        gain = 10 ** random.uniform(-2, 0)
        return lambda x, y: scored(y, expit(gain * model.decision_function(x)), task="")

    reached = {"rescaled": [], "raw": []}
    for _ in range(60):
        inputs, parts = voices(ill), []
        for held in np.arange(60) // 2 % 3 == np.arange(3)[:, None]:
            inner = fit(inputs[~held], ill[~held])
            own = inner(inputs[held], ill[held]).assign(speaker=np.flatnonzero(held))
            parts.append(own.assign(z_score=z_scores(own, inner(inputs[~held], ill[~held]))))
        final, raw, patients = fit(inputs, ill), pd.concat(parts), np.ones(500, int)
        new = final(voices(patients), patients)["score"]
        for name, table in {"rescaled": on_scale_of(final(inputs, ill), raw), "raw": raw}.items():
            threshold = TARGET.fit_rule(table, {"sensitivity": 0.9})["threshold"]
            reached[name].append((new > threshold).mean())
    assert np.mean(np.array(reached["rescaled"]) > 0.75) >= 0.9
    assert np.mean(np.array(reached["rescaled"]) > 0.99) < 0.1
    assert np.mean(np.array(reached["raw"]) > 0.99) > 0.2


@pytest.mark.parametrize("aim", [0.6, 0.8, 0.9, 0.95])
def test_the_fewest_speakers_allowed_reach_an_aim_nine_times_in_ten(aim):
    random, count, reached = np.random.default_rng(0), fewest_speakers(aim), []
    for _ in range(200):
        patients = scored(np.ones(count), random.random(count))
        reached.append(1 - TARGET.fit_rule(patients, {"sensitivity": aim})["threshold"])
    assert np.mean(np.abs(np.array(reached) - aim) <= 0.15) >= 0.9


def test_patients_without_a_single_vote_do_not_make_everyone_ill():
    votes = scored([1] * 30 + [0] * 30, [0] * 6 + [0.9] * 24 + [0] * 28 + [0.6] * 2)
    assert 0 <= TARGET.fit_rule(votes, {"sensitivity": 0.9})["threshold"] < 0.6


def site(random, healthy, patients, shift=0.0):
    """Unshifted, a threshold of 0.5 has a sensitivity of 69% and a specificity of 76%."""
    ill = np.repeat([0, 1], [healthy, patients])
    return scored(ill, expit(random.normal(shift - 0.7 + 1.2 * ill)))


def rates(rule, shift=0.0):
    threshold = logit(rule["threshold"]) - shift
    return stats.norm.sf(threshold - 0.5), stats.norm.cdf(threshold + 0.7)


@pytest.mark.parametrize(("patients", "aim"), [(0, {"specificity": 0.8}), (5, {})])
def test_five_speakers_seldom_move_a_sound_threshold(patients, aim):
    random = np.random.default_rng(0)
    after = [rates(TARGET.adapt_rule(site(random, 5, patients), {}, aim)) for _ in range(100)]
    assert np.mean(np.abs(np.subtract(after, (0.69, 0.76))).max(1) > 0.1) <= 0.04


@pytest.mark.parametrize(("speakers", "shift", "least"), [(5, 4, 0.5), (20, 2, 0.74)])
def test_a_threshold_that_is_far_off_is_moved(speakers, shift, least):
    random, aim = np.random.default_rng(0), {"specificity": 0.8}
    rules = [TARGET.adapt_rule(site(random, speakers, 0, shift), {}, aim) for _ in range(20)]
    assert least < np.mean([rates(rule, shift)[1] for rule in rules]) < 0.85


def test_the_factors_of_classes_move_only_on_evidence():
    random, target = np.random.default_rng(0), Classes(classes=list("abc"))

    def factors(count, bias):
        labels = np.arange(3 * count) % 3
        odds = np.exp(random.normal(1.5 * np.eye(3)[labels] + [bias, 0, 0]))
        table = pd.DataFrame(odds / odds.sum(1, keepdims=True), columns=target.score_columns)
        table = table.assign(label=np.take(target.classes, labels), speaker=table.index)
        return target.adapt_rule(table, {}, {})["factors"]

    assert sum(np.ptp(factors(5, 0)) > 0.3 for _ in range(20)) <= 2
    first, second, _ = np.log([factors(20, 2) for _ in range(10)]).mean(0)
    assert second - first == pytest.approx(2, abs=0.4)


def rated(random, count, top=100, shift=0):
    """Mostly mild voices, whose estimates lean to the middle and err more when severe."""
    truth = top * random.beta(1, 2, count)
    said = 10 + 0.65 * truth + random.normal(0, 6 + truth / 12) + shift
    return pd.DataFrame({"speaker": range(count), "label": truth, "score": said.clip(0, 100)})


def coverage_by_third(rules, new):
    shares = []
    for rule in rules:
        answers = RATING.answers(new[["score"]].to_numpy(), rule)
        assert (np.diff([answers[c] for c in ("low", "prediction", "high")], axis=0) >= 0).all()
        covered = new["label"].between(answers["low"], answers["high"])
        shares.append(covered.groupby(new["label"] * 3 // 100).mean())
    return np.mean(shares, axis=0)


@pytest.mark.parametrize("speakers", [12, 30, 200])
def test_a_ratings_interval_covers_in_each_third_of_the_scale(speakers):
    random = np.random.default_rng(0)
    rules = [RATING.fit_rule(rated(random, speakers), {}) for _ in range(60)]
    shares = coverage_by_third(rules, rated(random, 3000))
    assert shares.min() >= 0.85
    assert shares.mean() < (0.93 if speakers == 200 else 0.98)  # and is not simply everything


@pytest.mark.parametrize("shift", [0, 15, -25])
def test_an_interval_calibrated_on_five_speakers_covers(shift):
    random = np.random.default_rng(0)
    trained = RATING.fit_rule(rated(random, 200), {})
    local = [own for _ in range(80) if np.ptp((own := rated(random, 5, shift=shift))["label"]) > 34]
    rules = [RATING.adapt_rule(own, trained, {}) for own in local]
    assert coverage_by_third(rules, rated(random, 3000, shift=shift)).min() >= 0.85
    assert shift or np.mean([abs(rule["offset"]) > 5 for rule in rules]) < 0.1


@pytest.mark.parametrize(("scale", "ceiling"), [([0, 100], 100), (None, np.inf)])
def test_an_interval_claims_no_ceiling_that_only_training_had(scale, ceiling):
    mild = rated(np.random.default_rng(0), 150, top=40)
    target = Rating(scale=scale).for_training(mild)
    # A classifier may rate a far worse voice like the worst that it knows, or lower.
    answers = target.answers(np.array([[3.0], [28], [70]]), target.fit_rule(mild, {}))
    assert answers["high"].tolist() == [pytest.approx(10, abs=10), ceiling, ceiling]
    assert answers["low"][0] == 0
