import copy
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TARGET
from hypothesis import given
from hypothesis import strategies as st
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import CSVLogger
from scipy import stats
from sklearn import ensemble, linear_model, svm
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from torch import nn
from torch.utils.data import DataLoader

from voicedetect import check
from voicedetect.backend.network import Network
from voicedetect.components import describe
from voicedetect.experiment.compose import shipped
from voicedetect.experiment.config import spec_of
from voicedetect.frontends.spectral import MFCC
from voicedetect.frontends.waveform import Waveform
from voicedetect.models.base import Classifier, Standardiser, TrainingSet
from voicedetect.models.linear import LogisticRegression, inner_splits, with_penalty
from voicedetect.models.mlp import MLP
from voicedetect.models.ridge import Ridge
from voicedetect.models.stack import Stack
from voicedetect.models.svm import SVM
from voicedetect.models.trees import AdaBoost, RandomForest
from voicedetect.models.views import Frames, Image, Pooled, Segments
from voicedetect.training.lbfgs import FullBatch
from voicedetect.training.whole_set import WholeSet

FRAMES = MFCC()


def problem(count=150, width=6, seed=0):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(count, width)).astype(np.float32)
    labels = (inputs[:, 0] + inputs[:, 1] * inputs[:, 2] + random.normal(size=count) > 0).astype(
        int
    )
    return TrainingSet(inputs, labels, np.arange(count) // 2, [width], seed)


def reloaded(classifier):
    file = io.BytesIO()
    torch.save(classifier.state_dict(), file)
    file.seek(0)
    twin = describe(classifier).build(Classifier)
    twin.load_state_dict(torch.load(file, weights_only=True))
    return twin


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (SVM((6,)), svm.SVC()),
        (SVM((6,), "poly"), svm.SVC(kernel="poly", degree=2, coef0=1)),
        (RandomForest((6,)), ensemble.RandomForestClassifier(random_state=0)),
        (AdaBoost((6,)), ensemble.AdaBoostClassifier(random_state=0)),
        (LogisticRegression((6,), C=0.1), with_penalty(linear_model.LogisticRegression(), 0.1)),
    ],
)
def test_stored_tensors_predict_as_scikit_learn_does(ours, theirs):
    data, unseen = problem(), problem(seed=1).inputs
    ours.fit(data)
    theirs.fit(data.inputs, data.labels)
    logits = reloaded(ours)(torch.from_numpy(unseen))
    if isinstance(theirs, svm.SVC):
        np.testing.assert_allclose(logits, theirs.decision_function(unseen), atol=1e-4)
    else:
        np.testing.assert_allclose(logits.sigmoid(), theirs.predict_proba(unseen)[:, 1], atol=1e-4)


def test_inner_folds_keep_speakers_apart():
    data = problem()
    for train, held in inner_splits(data, 5):
        assert not set(data.speakers[train]) & set(data.speakers[held])


def lbfgs_losses(network, inputs, labels, folder, **settings):
    class OnTheseNumbers(FullBatch):
        def training_step(self, _):
            self.fit_whole(WholeSet(inputs, labels.double(), np.arange(len(labels))))

    fit, logger = OnTheseNumbers(**settings), CSVLogger(folder)
    fit.target, fit.network = TARGET, Network(FRAMES, Frames(), network)
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False}
    Trainer(accelerator="cpu", max_epochs=1, logger=logger, **quiet).fit(fit, DataLoader([0]))
    return pd.read_csv(f"{logger.log_dir}/metrics.csv")["train_loss"].tolist()


def test_preconditioning_starts_where_plain_lbfgs_does_and_meets_its_tolerance_sooner(tmp_path):
    torch.manual_seed(0)
    hidden, start = torch.randn(400, 12).double(), MLP((12,), hidden=32).double()
    labels, mixing = (hidden[:, 0] * hidden[:, -1] > 0).long(), torch.randn(12, 12).double()
    inputs, curves = hidden * torch.logspace(0.5, -1, 12) @ mixing, []
    for precondition in (False, True):
        network = copy.deepcopy(start)
        settings = {"precondition": precondition, "gradient_tolerance": 1e-5}
        curves.append(lbfgs_losses(network, inputs, labels, tmp_path, **settings))
        loss = TARGET.loss(network(inputs), labels).mean()
        assert torch.autograd.grad(loss, network.inner.weight)[0].abs().max() <= 1.1e-5
        assert network.state_dict().keys() == start.state_dict().keys()
    plain, quick = curves
    assert quick[0] == pytest.approx(plain[0])
    assert len(quick) < 0.6 * len(plain)


@pytest.mark.parametrize("chunk_rows", [1000, 37])
def test_lbfgs_under_lightning_matches_plain_torch(chunk_rows, tmp_path):
    data = problem()
    inputs, labels = torch.tensor(data.inputs).double(), torch.tensor(data.labels)
    torch.manual_seed(0)
    ours = MLP((6,), hidden=16).double()
    plain = copy.deepcopy(nn.Sequential(ours.inner, nn.ReLU(), ours.outer))
    optimizer = torch.optim.LBFGS(
        plain.parameters(),
        max_iter=12,
        max_eval=999,
        tolerance_grad=1e-6,
        history_size=10,
        line_search_fn="strong_wolfe",
    )
    expected = []

    def closure():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(plain(inputs), labels)
        loss.backward()
        expected.append(loss.item())
        return loss

    optimizer.step(closure)

    settings = {"max_iterations": 12, "chunk_rows": chunk_rows, "precondition": False}
    losses = lbfgs_losses(ours, inputs, labels, tmp_path, **settings)
    assert losses == pytest.approx(expected, rel=1e-7)
    for mine, theirs in zip(ours.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(mine, theirs, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("probabilities", "decision"),
    [
        ([0.6, 0.6, 0.0], (2 / 3, True)),
        ([0.4, 0.4, 1.0], (1 / 3, False)),
        ([0.9, 0.4], (0.5, True)),
        ([0.6, 0.1], (0.5, False)),
    ],
)
def test_the_majority_decides_and_a_tie_goes_to_the_mean(probabilities, decision):
    score, prediction, _ = TARGET.decide(torch.tensor(probabilities).logit().numpy(), True, {})
    assert (score, prediction == "pathological") == pytest.approx(decision)


def examples_of(view, features, frontend=FRAMES):
    return view.forward(features[None], torch.tensor([features.shape[1]]), frontend)[0]


@pytest.mark.parametrize("view", [Frames(), Pooled(), Image(0.5), Segments(250, 50)])
def test_a_view_gives_the_same_bits_in_any_batch(view):
    items = [torch.randn(3, frames) for frames in (70, 1, 333, 100, 101)]
    batch = torch.stack([nn.functional.pad(i, (0, 340 - i.shape[1]), value=np.nan) for i in items])
    examples, counts = view.forward(batch, torch.tensor([i.shape[1] for i in items]), FRAMES)
    alone = [examples_of(view, item) for item in items]
    assert counts.tolist() == [len(item) for item in alone]
    assert examples.is_contiguous()
    assert torch.equal(examples, torch.cat(alone))


def test_pooled_statistics_match_scipy():
    features = torch.rand(13, 200, generator=torch.Generator().manual_seed(0)) ** 3
    values = features.numpy()
    expected = [values.mean(1), values.std(1), stats.skew(values, 1), stats.kurtosis(values, 1)]
    np.testing.assert_allclose(examples_of(Pooled(), features)[0], expected, atol=1e-4)
    assert examples_of(Pooled(), torch.full((2, 9), -100.0))[0, 1:].abs().max() < 1e-4


@given(st.integers(1, 3000))
def test_images_cover_every_frame_without_padding(frames):
    images = examples_of(Image(), torch.arange(1.0, frames + 1)[None])
    assert images.shape == (-(-frames // 600), 1, 600)
    assert set(images.flatten().tolist()) == set(range(1, frames + 1))


def test_segments_are_250_ms_every_50_ms():
    segments = examples_of(Segments(), torch.arange(16000.0)[None], Waveform())
    assert segments.shape == (16, 1, 4000)
    assert segments[1, 0, 0] == 800


def test_standardiser_pools_time_and_leaves_constants_alone():
    examples = 5 + 3 * torch.randn(40, 3, 7, generator=torch.Generator().manual_seed(0))
    examples[:, 2] = -100
    standardiser = Standardiser((3, 7), has_time_axis=True)
    standardiser.fit(examples.split(9))
    z = standardiser(examples)
    torch.testing.assert_close(z.mean((0, 2)), torch.zeros(3), atol=1e-5, rtol=0)
    torch.testing.assert_close(z.std((0, 2), correction=0), torch.tensor([1.0, 1, 0]))


@pytest.mark.parametrize("width", [6, 80])
def test_closed_form_held_out_scores_are_those_of_refitting(width):
    data = problem(45, width)
    weights, held_out, _ = Ridge(data.inputs, data.speakers).fit(2.0 * data.labels - 1, [0.5])
    design = np.column_stack([data.inputs / np.sqrt(width), np.ones(45)])
    model = linear_model.Ridge(0.5, fit_intercept=False)
    expected = cross_val_predict(
        model, design, 2 * data.labels - 1, groups=data.speakers, cv=LeaveOneGroupOut()
    )
    np.testing.assert_allclose(held_out, expected, atol=1e-5)
    fitted = model.fit(design, 2 * data.labels - 1).predict(design)
    np.testing.assert_allclose(data.inputs @ weights[:-1] + weights[-1], fitted, atol=1e-5)


def test_the_stack_prefers_the_useful_block_and_is_calibrated():
    data, unseen = problem(600, 106), problem(4000, 106, seed=1)
    stack = Stack((106,))
    useful, noise = stack.fit(replace(data, blocks=[6, 100]))["block_weights"]
    assert useful > 2 * noise
    scores = reloaded(stack)(torch.from_numpy(unseen.inputs)).sigmoid().numpy()
    for side in (scores < 0.3, abs(scores - 0.5) < 0.2, scores > 0.7):
        assert unseen.labels[side].mean() == pytest.approx(scores[side].mean(), abs=0.06)


def voices_of_all_ages(count, seed, disorder_sounds_old):
    """Hoarseness comes of disorder and of age. A second block tells age, and maybe disorder."""
    random, ill = np.random.default_rng(seed), np.arange(count) % 2
    age = random.normal(size=count)
    heard = np.c_[
        1.5 * ill + 0.7 * age, (1 - disorder_sounds_old) * age + 3 * disorder_sounds_old * ill
    ]
    inputs = heard + random.normal(0, [0.8, 0.5], (count, 2))
    return TrainingSet(inputs, ill, np.arange(count), [1, 1], 0, None, 45 + 15 * age)


@pytest.mark.parametrize(("disorder_sounds_old", "removed"), [(0, 1), (0.5, 0)])
def test_the_stack_takes_heard_age_out_where_that_costs_nothing(disorder_sounds_old, removed):
    data, unseen = (voices_of_all_ages(2000, seed, disorder_sounds_old) for seed in (0, 1))
    data.ages[::10] = np.nan
    plain, levelled = Stack((2,)), Stack((2,))
    plain.fit(replace(data, ages=None))
    assert levelled.fit(data)["age_removed"] == pytest.approx(removed, abs=0.2)
    scores = [own(torch.from_numpy(unseen.inputs)).numpy() for own in (plain, levelled)]
    before, after = (((own > 0) == unseen.labels).mean() for own in scores)
    assert after > before + (0.02 if removed else -0.01)
    assert (abs(np.corrcoef(scores[1], unseen.ages)[0, 1]) < 0.1) == bool(removed)


def test_where_few_speakers_carry_the_weight_the_stack_also_learns_from_the_rest():
    data, unseen = problem(600, 60), problem(2000, 60, seed=1)
    weights = np.where(np.arange(600) < 60, 9.9, 0.01)
    stacks = Stack((60,)), Stack((60,))
    for stack, ages in zip(stacks, (None, np.full(600, 40.0)), strict=True):
        stack.fit(replace(data, weights=weights, ages=ages))
    few, all_ = (
        ((stack(torch.from_numpy(unseen.inputs)) > 0).numpy() == unseen.labels).mean()
        for stack in stacks
    )
    assert all_ > few + 0.02


def test_consistency_favours_the_block_on_which_copies_agree():
    random, ill, recordings = np.random.default_rng(0), np.arange(900) // 3 % 2, np.arange(900) // 3
    inputs = ill[:, None] + np.c_[random.normal(size=300)[recordings], random.normal(size=900)]
    data = TrainingSet(inputs, ill, recordings, [1, 1], 0, recordings=recordings)
    plain, keen = (Stack((2,), consistency=c).fit(data)["block_weights"] for c in (1, 2))
    assert keen[1] / keen[0] < 0.5 * plain[1] / plain[0]


@pytest.mark.parametrize("settled_rows", [0, 9, 10])
def test_the_mlps_gradient_is_autograds(settled_rows):
    torch.manual_seed(0)
    ours, inputs, upstream = MLP((6,), hidden=16), torch.randn(10, 6), torch.randn(10)
    inputs.requires_grad_()
    nn.init.normal_(ours.inner.bias)
    upstream[:settled_rows] = 0
    plain = ours.outer(ours.inner(inputs).relu()).diff()[:, 0]
    gradients = [
        torch.autograd.grad(out, [inputs, *ours.parameters()], upstream)
        for out in (ours(inputs), plain)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("name", shipped("model"))
def test_every_classifier_keeps_its_contract(name):
    shape = {"cnnnet": (1, 400), "cnn2d": (13, 64), "mlp": (30,)}.get(name, (4, 13))
    check(
        spec_of(shipped("model")[name]["classifier"], "classifier").build(Classifier, shape=shape)
    )
