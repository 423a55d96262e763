"""The penalties and the soft constraint, against normal equations, scipy and plain torch."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.polynomial.legendre import leggauss, legvander
from scipy.optimize import minimize

from pipeline.core.settings.data import LegendreData, SineData, Validation
from pipeline.core.settings.search import Stopping
from pipeline.core.trial import Trial
from pipeline.data.dataset import load
from pipeline.learners.learner import Stack, fit_stack
from pipeline.learners.legendre import Legendre
from pipeline.learners.mlp import MLP
from pipeline.learners.training.job import member_rng
from pipeline.learners.training.network import Trainable
from pipeline.learners.training.penalties import L2, Tikhonov, WeightElimination

ORDER = 5
Q = np.arange(ORDER + 1)
LISTED = (0.0, 3.0, 0.0, 1.0, 0.5, 7.0)
PENALTIES = {
    "l2": (L2(biases=True), np.ones(ORDER + 1)),
    "free bias": (L2(biases=False), 1.0 * (Q > 0)),
    "low_order": (Tikhonov(biases=True), 2.0**Q),
    "high_order": (Tikhonov(biases=True, gamma="high_order"), 0.5**Q),
    "high_order, free bias": (Tikhonov(biases=False, gamma="high_order"), 0.5**Q * (Q > 0)),
    "listed": (Tikhonov(biases=True, gamma=LISTED), np.array(LISTED)),
}
each_penalty = pytest.mark.parametrize(("penalty", "gamma"), PENALTIES.values(), ids=PENALTIES)
EXACT = Legendre(solver="closed_form", scaling="none")
DESCENT = replace(EXACT, solver="gradient", optimizer="sgd", batch_size="full", precision="float64")


@pytest.fixture(scope="module")
def split():
    dataset = load(LegendreData(n=40), Validation(kind="holdout"), seed=0)
    return dataset.split("none", "float64")[0]


def fit(model, penalty, split, **params):
    recipe = model.learner(penalty, Stopping(checkpoints=1))
    return fit_stack(Stack(recipe, (Trial(0, params),)), split)[0]


def design(split):
    train = split.folds[0].train
    return legvander(train.x[:, 0], ORDER), train.y


def normal_equations(z, y, lam, gamma):
    """The weights, E_in, E_aug and the hat matrix's trace."""
    solve = np.linalg.solve(z.T @ z + lam * np.diag(gamma), z.T)
    w = solve @ y
    E_in = np.mean((z @ w - y) ** 2)
    return w, E_in, E_in + lam / len(y) * gamma @ w**2, np.trace(z @ solve)


@each_penalty
@pytest.mark.parametrize("lam", [0.0, 0.7])
def test_closed_form_solves_the_normal_equations(split, penalty, gamma, lam):
    w, *errors = normal_equations(*design(split), lam, gamma)
    found = fit(EXACT, penalty, split, order=ORDER, lam=lam)
    assert found.weights["weights"][0] == pytest.approx(w)
    keys = "E_in", "E_aug", "effective_parameters"
    assert [found.metrics[key] for key in keys] == pytest.approx(errors)


@each_penalty
def test_gradient_descent_converges_on_the_closed_form(split, penalty, gamma):
    w, E_in, E_aug, _ = normal_equations(*design(split), 0.7, gamma)
    found = fit(DESCENT, penalty, split, order=ORDER, lam=0.7, lr=0.3, iterations=1500)
    assert np.roll(found.weights["weights"][0], 1) == pytest.approx(w, abs=1e-7)  # bias last
    assert (found.metrics["E_in"], found.metrics["E_aug"]) == pytest.approx((E_in, E_aug))


def test_a_step_is_weight_decay(split):
    (z, y), lam, lr = design(split), 2.0, 0.1
    first, second = (
        np.roll(found.weights["weights"][0], 1)
        for steps in (1, 2)
        for found in [fit(DESCENT, L2(), split, order=ORDER, lam=lam, lr=lr, iterations=steps)]
    )
    slope = 2 / len(y) * z.T @ (z @ first - y)
    assert second == pytest.approx(first * (1 - 2 * lr * lam / len(y)) - lr * slope)


@each_penalty
def test_a_budget_solves_the_constrained_problem(split, penalty, gamma):
    z, y = design(split)
    budget = gamma @ np.linalg.lstsq(z, y)[0] ** 2 / 4
    within = {"type": "ineq", "fun": lambda w: budget - gamma @ w**2}
    best = minimize(lambda w: np.mean((z @ w - y) ** 2), 0.0 * Q, constraints=within, tol=1e-14)
    found = fit(EXACT, penalty, split, order=ORDER, C=budget)
    w, lam = found.weights["weights"][0], found.metrics["equivalent_lam"]
    assert w == pytest.approx(best.x, abs=1e-5)
    assert z.T @ (z @ w - y) == pytest.approx(-lam * gamma * w)  # ∇E_in = −(2λ/N) Γw


def test_a_loose_budget_leaves_least_squares(split):
    found = fit(EXACT, L2(), split, order=ORDER, C=1e6)
    assert found.metrics["equivalent_lam"] == 0
    assert found.weights["weights"][0] == pytest.approx(np.linalg.lstsq(*design(split))[0])


@pytest.mark.parametrize("biases", [True, False])
@pytest.mark.parametrize("kind", [L2, WeightElimination])
def test_a_penalised_network_follows_torch(split, kind, biases):
    import torch

    lam, beta, lr, steps, net = 0.8, 0.4, 0.05, 30, Trainable(1, 1, depth=2, width=4)
    start = net.initial(member_rng(0, 0, 0), {})
    parts = zip(np.split(start, [8, 28]), [4, 4, 1], strict=True)
    layers = [torch.tensor(part.reshape(rows, -1), requires_grad=True) for part, rows in parts]
    x, y = map(torch.tensor, (split.folds[0].train.x, split.folds[0].train.y))

    def E_aug():
        h = x
        for i, m in enumerate(layers):
            h = (h.relu() if i else h) @ m[:, :-1].T + m[:, -1]
        squares = torch.cat([(m if biases else m[:, :-1]).ravel() ** 2 for m in layers])
        omega = squares if kind is L2 else squares / (beta**2 + squares)
        return ((h[:, 0] - y) ** 2).mean() + lam / len(y) * omega.sum()

    for _ in range(steps):
        for m, slope in zip(layers, torch.autograd.grad(E_aug(), layers), strict=True):
            m.data -= lr * slope
    model = MLP(scaling="none", optimizer="sgd", batch_size="full", precision="float64")
    params = {"depth": 2, "width": 4, "lam": lam, "beta": beta, "lr": lr, "iterations": steps}
    found = fit(model, kind(biases=biases), split, **params)
    expected = np.concatenate([m.detach().ravel() for m in layers])
    assert found.weights["weights"][0] == pytest.approx(expected)
    assert found.metrics["E_aug"] == pytest.approx(E_aug().item())


GRID = ["sampler=grid", "lam_path=false", "workers=1", "stopping=none", "pruner=none"]
SINE = ["data=sine", "data.n=40", "data.noise_variance=0.2", "model=legendre", "space.order=5"]


def trials(occam, *overrides):
    """The params and metrics that MLflow has of each trial of a sweep."""
    study, client = occam("sweep", *GRID, *overrides)["study"], occam.client()
    number = client.get_experiment_by_name(study).experiment_id
    runs = client.search_runs([number], "tags.`occam.kind` = 'trial'")
    return [({k: float(v) for k, v in r.data.params.items()}, r.data.metrics) for r in runs]


def sine_metrics(lam, gamma):
    dataset = load(SineData(n=40, noise_variance=0.2), Validation(), seed=0)
    z, (nodes, weights), folds = legvander(dataset.x[:, 0], ORDER), leggauss(50), []
    for train, val in dataset.partitions():
        w, *errors = normal_equations(z[train], dataset.y[train], lam, gamma)
        E_out = 0.2 + weights @ (legvander(nodes, ORDER) @ w - np.sin(np.pi * nodes)) ** 2 / 2
        folds.append([*errors, np.mean((z[val] @ w - dataset.y[val]) ** 2), E_out])
    keys = "E_in", "E_aug", "effective_parameters", "E_val", "E_out"
    return dict(zip(keys, np.mean(folds, axis=0), strict=True))


@pytest.mark.parametrize(
    ("overrides", "gamma"),
    [
        (["regularizer=tikhonov"], 2.0**Q),
        (["regularizer=tikhonov", "regularizer.gamma=[0,3,0,1,0.5,7]"], np.array(LISTED)),
        (["regularizer.biases=false"], 1.0 * (Q > 0)),
    ],
)
def test_a_sweep_logs_the_penalised_fit(occam, overrides, gamma):
    found = trials(occam, *SINE, "space.lam=0.1,2", *overrides)
    assert len(found) == 2
    for params, metrics in found:
        expected = sine_metrics(params["lam"], gamma)
        assert {key: metrics[key] for key in expected} == pytest.approx(expected)


def test_a_sweep_by_gradient_descent_matches_the_closed_form(occam):
    descent = "model.solver=gradient", "space.lam=2", "space.iterations=1000", "space.lr=0.1"
    ((_, metrics),) = trials(occam, *SINE, *descent)
    expected = sine_metrics(2, np.ones(ORDER + 1))
    for key in "E_in", "E_aug", "E_val", "E_out":
        assert metrics[key] == pytest.approx(expected[key], rel=1e-4)


def test_a_sweep_over_budgets_binds_each(occam):
    found = trials(occam, *SINE, "space.C=0.1,1,1e4", "validation=holdout")
    spent = {p["C"]: (m["E_aug"] - m["E_in"], m["equivalent_lam"]) for p, m in found}
    assert spent.pop(1e4) == (0, 0)
    assert [32 * extra / lam for extra, lam in spent.values()] == pytest.approx(list(spent))


def test_a_sweep_over_beta_learns_xor(occam):
    network = "model=plain_mlp", "space.depth=1", "space.width=16", "space.iterations=400"
    penalty = "regularizer=weight_elimination", "space.beta=0.3,3", "space.lam=0.01"
    found = trials(occam, "data=xor", *network, "space.lr=0.02", *penalty)
    assert all(0.01 < metrics["E_out"] < 0.013 for _, metrics in found)  # σ² is 0.01
    extra = {params["beta"]: metrics["E_aug"] - metrics["E_in"] for params, metrics in found}
    assert extra[0.3] > extra[3] > 0


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model=plain_mlp regularizer=tikhonov", "model=legendre"),
        ("model=legendre regularizer=tikhonov regularizer.gamma=[1,2]", "regularizer.gamma"),
        ("model=legendre space.C=1 space.lam=1", "space.C"),
        ("model=legendre model.solver=gradient space.C=1", "space.C"),
        ("model=legendre model.solver=closed_form regularizer=weight_elimination", "closed form"),
        ("model=legendre space.beta=1", "space.beta"),
    ],
)
def test_pairings_that_make_no_sense_are_refused(occam, overrides, cause):
    code, _, err = occam.run("sweep", *overrides.split())
    assert code == 2
    assert cause in err
    assert len(occam.client().search_experiments()) == 1  # MLflow's own
