"""Losses, row weights and swept settings, from a study's settings to its fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import Ridge
from torch import nn

from pipeline.api.module import as_module
from pipeline.config.compose import compose
from pipeline.core.losses import loss_function
from pipeline.core.settings.loss import HuberLoss, Loss, QuantileLoss
from pipeline.core.trial import Trial
from pipeline.errors import InputError
from pipeline.executors.local import InProcess
from pipeline.learners.constant import constant
from pipeline.learners.learner import Stack, fit_stack
from pipeline.study import baselines
from pipeline.study.plan import make_plan
from tests.test_delivered import model_of

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.normal(size=50), "b": RNG.normal(size=50)})
TABLE["y"] = np.exp(3 + TABLE.a + RNG.normal(size=50) / 2)
WEIGHTED = TABLE.assign(w=RNG.integers(1, 6, 50))
CLASSES = TABLE.assign(y=np.where(TABLE.y > 40, "high", "low"))
SMALL = {"depth": 1, "width": 4, "lam": 0.1, "iterations": 20, "lr": 0.05}


def planned(*words, table=TABLE, **values):
    return make_plan(
        compose(["data=table", "data.target=y", *words], values), {"data": table}, False
    )


def trained(plan, **params):
    (fit,) = fit_stack(Stack(plan.learner, (Trial(0, params),)), plan.split)
    return fit, model_of(plan, fit)


def test_naming_the_usual_loss_makes_no_other_study():
    assert planned("loss=squared").identity == planned().identity
    assert planned("loss=log", table=CLASSES).identity == planned(table=CLASSES).identity
    for name, kind in ("auto", "squared_log"), ("squared", "squared"):
        loss = Loss(kind=name).resolved(0, "rmsle", [1.0])
        assert loss.kind == loss.resolved(0, "rmsle", [1.0]).kind == kind


def test_the_default_delta_goes_with_the_targets_unit():
    small, large = (HuberLoss().resolved(0, "loss", TABLE.y * k).delta for k in (1, 1000))
    assert large == pytest.approx(1000 * small)


def detached(predictions, targets):
    return (predictions.detach() - targets).abs()


@pytest.mark.parametrize(
    ("words", "values", "message"),
    [
        (["loss=log"], {}, "loss=log is for classes"),
        (["loss=huber"], {"table": CLASSES}, "loss=huber is for numbers"),
        (["metric=rmsle"], {"table": TABLE.assign(y=TABLE.y - 20)}, "must not be negative"),
        (["loss=absolute", "model=linear", "model.solver=closed_form"], {}, "no closed form"),
        ([], {"loss": detached}, "no gradient"),
        ([], {"loss": lambda p, y: (p - y).square().mean()}, "each row's own loss"),
        (["space.activation=relu,tanh"], {}, "space.activation must be 'relu' or 'silu'"),
        (["space.dropout=interval(0,1)"], {}, "space.dropout must be less than 1"),
        (["space.batch_size=interval(8,64)"], {}, "space.batch_size must be a whole number"),
        (["space.copies=1,auto"], {}, "space.copies cannot be 'auto'"),
        (["space.momentum=0.5,0.9"], {}, "Add model.optimizer=momentum"),
        (["model=linear", "space.optimizer=sgd,adam"], {}, "no effect on a closed form"),
        (["space.scaling=none,robust"], {}, "share model.scaling"),
        (["data.weight=balanced"], {}, "is for classes"),
        (["data.weight=y"], {}, "both 'y'"),
        (["data.weight=w"], {}, "no column 'w'"),
        (["data.weight=w"], {"table": TABLE.assign(w=TABLE.b)}, "negative in"),
        (["data.weight=w"], {"table": TABLE.assign(w=0)}, "0 in all"),
        (["data.weight=w"], {"table": TABLE.assign(w=[np.nan] + [1] * 49)}, "missing in 1 "),
    ],
)
def test_what_cannot_work_is_refused_before_training(words, values, message):
    with pytest.raises(InputError, match=message):
        planned(*words, **values)


@pytest.mark.parametrize("loss", [Loss(), HuberLoss(delta=5), QuantileLoss(level=0.8)])
def test_the_constant_has_the_least_weighted_loss(loss):
    objective, y, w = loss_function(0, loss), WEIGHTED.y.to_numpy(), WEIGHTED.w.to_numpy()
    guesses = np.append(objective.constant(y, w), np.linspace(0, 99, 999))
    errors = objective.losses(guesses[:, None, None], y) @ w
    assert errors[0] <= errors.min() * (1 + 1e-9)


@pytest.mark.parametrize(
    ("words", "truth"),
    [
        (["loss=absolute"], metrics.mean_absolute_error),
        (
            ["loss=quantile", "loss.level=0.9"],
            lambda *a, **k: metrics.mean_pinball_loss(*a, **k, alpha=0.9),
        ),
        (["metric=rmsle"], metrics.mean_squared_log_error),
    ],
)
def test_E_out_is_the_weighted_loss_of_the_delivered_predictions(words, truth):
    plan = planned("model=linear", "data.weight=w", *words, table=WEIGHTED)
    assert plan.settings.model.closed_form == ("metric=rmsle" in words)
    (fit, model), data = trained(plan, lam=0.1, iterations=50, lr=0.1), plan.dataset
    predicted = model.values(model.outputs(data.test_x))[0]
    expected = truth(data.test_y, predicted, sample_weight=data.test_row_weight)
    assert fit.final.E_out == pytest.approx(expected)


def test_a_custom_loss_for_classes_gets_log_probabilities():
    def own(predictions, targets):
        return nn.functional.nll_loss(predictions, targets, reduction="none")

    ours, usual = (trained(planned(table=CLASSES, loss=f), **SMALL)[0] for f in (own, "log"))
    assert ours.metrics == pytest.approx(usual.metrics, rel=1e-4)


def test_a_custom_squared_error_weighs_the_penalty_as_the_built_in_one_does():
    losses = (lambda p, y: 1000 * (p - y) ** 2 + 7), "squared"
    ours, usual = (
        trained(planned("model=plain_mlp", loss=f), **SMALL | {"lam": 5})[0] for f in losses
    )
    np.testing.assert_allclose(ours.weights["weights"], usual.weights["weights"], atol=1e-4)


@pytest.mark.parametrize("words", [["validation=loo"], ["model.refit=false"]])
def test_weighted_ridge_and_its_constant_are_scikit_learns(words):
    plan = planned("model=linear", "model.scaling=none", "data.weight=w", *words, table=WEIGHTED)
    (fit, model), data = trained(plan, lam=3.0), plan.dataset
    assert [column.name for column in data.schema.columns] == ["a", "b"]
    x, y, w = data.x, data.y, data.weight

    def ridge(rows, lam=3.0):
        return Ridge(lam).fit(x[rows], y[rows], w[rows])

    folds = data.partitions()
    for ours, lam in (fit, 3.0), (constant(plan.split), 1e15):
        theirs = np.concatenate([ridge(train, lam).predict(x[val]) for train, val in folds])
        np.testing.assert_allclose(ours.predictions[0], theirs)
    delivered = [slice(None)] if plan.split.whole else [train for train, _ in folds]
    theirs = np.mean([ridge(rows).predict(data.test_x) for rows in delivered], axis=0)
    np.testing.assert_allclose(model.outputs(data.test_x)[0], theirs.clip(0))
    assert fit.metrics["parameters"] == 3


def test_test_rows_have_no_say_in_the_weights_of_training():
    data = planned("data.weight=w", table=WEIGHTED).dataset
    heavier = WEIGHTED.assign(w=WEIGHTED.w * np.where(WEIGHTED.y.isin(data.test_y), 9, 1))
    other = planned("data.weight=w", table=heavier).dataset
    assert np.array_equal(data.weight, other.weight)
    assert data.fingerprint != other.fingerprint
    every = planned("data.weight=w", "refit=true", table=heavier).everything
    given = heavier.set_index("y").w[every.y]
    np.testing.assert_allclose(every.weight, given / given.mean())


def test_rows_of_weight_zero_are_as_if_absent():
    some = WEIGHTED.assign(w=WEIGHTED.w - 1)
    first, second = (planned("data.weight=w", table=t) for t in (some, some[some.w > 0]))
    assert first.identity == second.identity


def test_balanced_classes_count_alike():
    data = planned("data.weight=balanced", table=CLASSES).dataset
    np.testing.assert_allclose(np.bincount(data.y.astype(int), data.weight), data.rows / 2)


def test_the_boosting_and_linear_baselines_take_the_studys_loss_and_blocks():
    plan = planned("loss=quantile", "loss.level=0.9", "data.weight=w", table=WEIGHTED)
    folds = tuple(replace(fold, val_block=fold.val_block % 4) for fold in plan.split.folds)
    plan = replace(plan, split=replace(plan.split, folds=folds, blocks=4))
    y = np.concatenate([fold.val.y for fold in folds])
    for name, ((fit, *_), _) in baselines.start(plan, InProcess())().items():
        assert np.mean(y < fit.predictions[0]) >= 0.7, name
        assert fit.block_losses.shape[1] == 4


def with_dropout(inputs, outputs, dropout):
    assert dropout == "mine"
    return nn.Linear(inputs, outputs)


@pytest.mark.parametrize(
    ("values", "swept"),
    [
        ({}, {"activation": "relu", "gates": False, "embedding": 1, "copies": 3}),
        ({"model": with_dropout}, {"dropout": "mine", "optimizer": "momentum", "copies": 3}),
    ],
)
def test_a_swept_setting_reaches_the_delivered_model(values, swept):
    plan = planned(**values, space=swept)
    assert swept.keys() <= plan.settings.space.keys()
    (fit, model), data = trained(plan, **SMALL, **swept), plan.dataset
    module = as_module(model)
    assert len(module.members) == 3 * 5
    assert sum(p.numel() for p in module.members[0].parameters()) == fit.metrics["parameters"]
    for predicted in model.outputs(data.test_x)[0], module(torch.tensor(data.test_x)).detach():
        assert metrics.mean_squared_error(data.test_y, predicted) == pytest.approx(
            fit.final.E_out, rel=1e-4
        )


@pytest.mark.parametrize("data", ["legendre", "table"])
def test_the_datas_seed_keeps_the_rows_while_the_studys_changes_the_folds(data):
    def dataset(*words):
        return (
            planned(*words).dataset
            if data == "table"
            else make_plan(compose(words), None, False).dataset
        )

    usual, kept, other = dataset("seed=1"), dataset("seed=2", "data.seed=1"), dataset("seed=2")
    assert usual.fingerprint == kept.fingerprint
    assert np.array_equal(usual.y, kept.y) and not np.array_equal(usual.y, other.y)
    assert not np.array_equal(usual.partitions()[0], kept.partitions()[0])
