import numpy as np
import pytest
from sklearn import metrics

from pipeline.core.losses import LogLoss
from pipeline.core.settings.search import Pruner, Stopping
from pipeline.core.settings.space import Choice, Interval
from pipeline.core.trial import Score, Trial
from pipeline.core.uncertainty import interval
from pipeline.learners.training.stopping import checkpoints, pruning_thresholds
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.lam_path import widened
from pipeline.selection.rules import choose


def score(number, lam, E_val, status="complete", curve=()):
    return Score(Trial(number, {"lam": lam}), status, E_val, 0.1, curve=curve)


def test_the_two_rules():
    scores = [score(0, 0.1, 1.0), score(1, 1, 1.09), score(2, 9, 1.11), score(3, 5, 1.05, "pruned")]
    assert choose(scores, "min").trial.number == 0
    assert choose(scores, "one_se").trial.number == 1


def test_the_correction_removes_the_optimism_of_choosing_among_equals():
    rng, raw, corrected = np.random.default_rng(0), [], []
    for seed in range(40):
        trials = rng.normal(size=(30, 4, 100)) ** 2  # every (trial, step) has a true error of 1
        raw.append(trials.mean(axis=-1).min())
        corrected.append(Bootstrap(np.ones(100), seed).winners_errors(trials).mean())
    assert np.mean(raw) < 0.75
    assert np.mean(corrected) == pytest.approx(1, abs=0.04)


def test_only_models_that_are_clearly_worse_on_the_same_rows_are_told_apart():
    rng = np.random.default_rng(0)
    shared = 10 * rng.exponential(size=200)
    noise = rng.normal(size=200)
    models = np.array([shared, shared + noise - noise.mean() + 0.05, shared + noise + 0.5])
    lopsided = shared + 0.1 + 500 * (np.arange(200) == 0)  # worse on every row, most of all on one
    lowest, as_good = Bootstrap(np.ones(200), 0).shares(np.vstack([models, lopsided]))
    assert lowest[:2].sum() == 1 and lowest[0] > lowest[1]
    assert (as_good > 0.025).tolist() == [True, True, False, False]


@pytest.mark.parametrize("rows", [20, 100])
def test_intervals_cover_the_mean_of_skewed_losses(rows):
    draws = np.random.default_rng(0).normal(size=(2000, rows)) ** 2
    bounds = np.array([interval(draw, np.arange(rows)) for draw in draws])
    assert 0.93 < np.mean((bounds[:, 0] < 1) & (bounds[:, 1] > 1)) < 0.99


def test_copies_of_rows_do_not_narrow_an_interval():
    draw = np.random.default_rng(0).normal(size=50) ** 2
    copied = interval(np.tile(draw, 4), np.tile(np.arange(50), 4))
    assert copied == pytest.approx(interval(draw, np.arange(50)))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_log_loss_is_scikit_learns(classes):
    rng = np.random.default_rng(0)
    logits, y = (
        rng.normal(size=(classes, 30))[:, rng.integers(30, size=90)],
        rng.integers(classes, size=90),
    )
    p, loss = (np.exp(logits) / np.exp(logits).sum(axis=0)).T, LogLoss(classes)
    outputs = loss.ensemble(logits[None])
    assert loss.losses(outputs, y).mean() == pytest.approx(metrics.log_loss(y, p))


@pytest.mark.parametrize(
    ("lam", "dimension", "wider"),
    [
        (9.5, Interval(low=1e-4, high=10, log=True), "tag(log,interval(0.0001,1000))"),
        (1.1e-4, Interval(low=1e-4, high=10, log=True), "tag(log,interval(1e-06,10))"),
        (0.1, Interval(low=1e-4, high=10, log=True), "None"),
        (1.0, Choice(values=(0.1, 1.0)), "0.1,1.0,10.0,100.0"),
        (0.0, Choice(values=(0.0, 1.0)), "None"),
        (1.0, Choice(values=(1.0,)), "None"),
    ],
)
def test_an_edge_comes_with_a_wider_range(lam, dimension, wider):
    assert str(widened(lam, dimension)) == wider


def test_thresholds_are_quantiles_of_the_best_so_far_after_the_warmup():
    curves = [(9, 4, 1, 5), (9, 5, 2), (9, 6, 7, 3), (9, 7, 4, 4), (9, 8, 5, 5)]
    trial, steps = Trial(0, {"iterations": 160}), (10, 40, 90, 160)
    scores = [Score(trial, "complete", min(c), steps=steps[: len(c)], curve=c) for c in curves]
    pruner = Pruner(kind="quantile", keep=0.5, warmup=0.2)
    assert pruning_thresholds(scores, pruner, Stopping(checkpoints=4)) == (np.inf, 6, 4, 3)
    assert checkpoints(160, 4) == [10, 40, 90, 160]
