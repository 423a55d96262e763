"""What the rest of Occam may assume of every model."""

import pickle
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from pipeline.api.module import as_module
from pipeline.config.compose import compose
from pipeline.core import scoring
from pipeline.core.losses import loss_function
from pipeline.core.settings.check import flatten, plain
from pipeline.core.trial import Trial
from pipeline.executors.local import LocalExecutor
from pipeline.learners.learner import Learner, Stack, fit_stack
from pipeline.search.study import Search
from pipeline.store.record import load_model
from pipeline.study.plan import make_plan
from pipeline.study.search import train
from tests.test_delivered import model_of


def build(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 4), nn.Tanh(), nn.Linear(4, outputs))


MODELS = {
    "mlp": {"model": "mlp"},
    "mlp in float64": {"model": "mlp", "model.precision": "float64"},
    "plain_mlp": {"model": "plain_mlp", "model.dropout": 0.1},
    "linear": {"model": "linear"},
    "linear by descent": {"model": "linear", "model.solver": "gradient"},
    "legendre": {"model": "legendre", "space.order": [0, 3, 4]},
    "legendre by descent": {"model": "legendre", "model.solver": "gradient", "space.order": [0, 4]},
    "boosting": {"model": "boosting"},
    "custom": {"model": build},
}


@pytest.fixture(scope="module", params=[(m, c) for m in MODELS for c in (False, True)], ids=str)
def trained(request):
    """A plan for values or for classes, and the fits of its first trials."""
    name, classes = request.param
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=63)})
    frame["y"] = 100 + 9 * frame.x**2 + rng.normal(size=63)
    if classes:
        frame["y"] = pd.qcut(frame.y, 3, ["low", "mid", "high"])
    plan = make_plan(compose(["data=table", "data.target=y"], MODELS[name]), {"data": frame}, False)
    points = Search(plan.settings.space, plan.settings.sampler, 0).ask(range(3))
    short = {"iterations": 12} if "iterations" in points[0] else {}
    trials = tuple(Trial(number, params | short) for number, params in enumerate(points))
    return plan, fit_stack(Stack(plan.learner, trials), plan.split)


def test_it_settles_its_own_settings_and_travels_to_a_worker(trained):
    plan, (fit, *_) = trained
    left = [key for key, value in flatten(plain(plan.settings.model)) if value == "auto"]
    assert left in ([], ["vmap"])
    assert pickle.loads(pickle.dumps(plan.learner)) == plan.learner
    cost = plan.learner.cost(fit.score.trial.params, plan.split)
    assert min(cost.seconds, cost.memory, cost.stack_size) > 0


def test_a_fit_depends_on_its_trial_alone(trained):
    plan, fits = trained
    (alone,) = fit_stack(Stack(plan.learner, (fits[1].score.trial,), keep_below=0), plan.split)
    assert (alone.score, alone.flat_metrics()) == (fits[1].score, fits[1].flat_metrics())
    assert alone.weights is None


def test_its_out_of_fold_predictions_give_its_E_val(trained):
    plan, fits = trained
    objective, folds = loss_function(plan.split.classes), plan.split.folds
    for fit in fits:
        losses = objective.losses(fit.predictions, np.concatenate([fold.val.y for fold in folds]))
        each = np.split(losses, np.cumsum([len(fold.val) for fold in folds])[:-1])
        assert np.mean([fold.mean() for fold in each]) == pytest.approx(fit.score.E_val)
        assert fit.block_losses.sum(axis=1).min() == pytest.approx(losses.sum(), rel=0.05)


def test_predictions_are_capped(trained, monkeypatch):
    plan, (fit, *_) = trained
    monkeypatch.setattr(scoring, "MOST_PREDICTED", 30)
    (capped,) = fit_stack(Stack(plan.learner, (fit.score.trial,)), plan.split)
    assert 15 <= capped.predictions.size <= 30
    assert np.array_equal(
        capped.predictions, fit.predictions[:, scoring.predicted_rows(plan.split)]
    )
    assert capped.metrics == fit.metrics


def test_the_saved_model_and_its_module_have_the_recorded_E_out(trained, tmp_path):
    plan, fits = trained
    data = plan.dataset
    for fit in fits:
        model = model_of(plan, fit)
        model.save(folder := tmp_path / str(fit.score.trial.number))
        loaded = load_model(folder, getattr(plan.settings.model, "source", None))
        assert loaded.members[0].predictor == model.members[0].predictor
        outputs = loaded.outputs(data.test_x)
        losses = loss_function(plan.split.classes).losses(outputs, data.test_y)
        assert losses.mean() == pytest.approx(fit.final.E_out)
        in_torch = (
            as_module(model)(torch.tensor(data.test_x)).detach().reshape(len(data.test_y), -1)
        )
        np.testing.assert_allclose(in_torch.T, outputs, rtol=1e-5, atol=1e-5)


class Shifted(Learner):
    """Predicts the mean of a fold's training rows, plus the trial's `shift`."""

    def fit(self, trials, split, limits):
        fits = []
        for trial in trials:
            guesses = [fold.train.y.mean() + trial.params["shift"] for fold in split.folds]
            pairs = zip(guesses, split.folds, strict=True)
            val = [np.full((1, len(fold.val)), guess) for guess, fold in pairs]
            test = np.array([np.full((1, len(split.folds[0].test)), guess) for guess in guesses])
            fits.append(scoring.Scorer(split).exact_fit(trial, val, test, test.mean(axis=0)))
        return fits


def test_a_learner_needs_only_fit(make_split):
    split, shifts = make_split(), [0.0, 1.0, -3.0]
    trials = [Trial(number, {"shift": shift}) for number, shift in enumerate(shifts)]
    with closing(LocalExecutor(2)) as executor:
        fits = {fit.score.trial.number: fit for fit in train(executor, Shifted(), trials, split)}
    assert sorted(fits) == [0, 1, 2]
    for number, shift in enumerate(shifts):
        errors = [np.mean((f.train.y.mean() + shift - f.val.y) ** 2) for f in split.folds]
        score = fits[number].score
        assert (score.status, score.E_val) == ("complete", pytest.approx(np.mean(errors)))
    assert Shifted().predictor(trials[0].params, split.sizes) is None
