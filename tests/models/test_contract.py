"""What the rest of Occam may assume of every model."""

import pickle
from dataclasses import replace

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
from pipeline.learners.learner import Stack, fit_stack
from pipeline.model.model import Model
from pipeline.search.study import Search
from pipeline.study.plan import make_plan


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
    learner, about = plan.learner, (fit.score.trial.params, plan.split)
    assert min(learner.cost(*about), learner.memory(*about), learner.stack_size(*about)) > 0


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
        model = Model(
            plan.learner, data.schema, plan.encoders, [Part(fit.score.trial.params, fit.weights)]
        )
        model.save(folder := tmp_path / str(fit.score.trial.number))
        loaded = Model.load(folder)
        assert loaded.recipe.model == plan.learner.model
        outputs = replace(loaded, recipe=plan.learner).outputs(data.test_x)
        assert model.objective.losses(outputs, data.test_y).mean() == pytest.approx(fit.final.E_out)
        in_torch = (
            as_module(model)(torch.tensor(data.test_x)).detach().reshape(len(data.test_y), -1)
        )
        np.testing.assert_allclose(in_torch.T, outputs, rtol=1e-5, atol=1e-5)
