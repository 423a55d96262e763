"""The experiments without published numbers, and the machinery, against independent truth."""

import math
from itertools import product

import numpy as np
import pytest
from numpy.polynomial.legendre import leggauss, legval, legvander
from sklearn.linear_model import Ridge

from pipeline.config.experiment import compose_experiment
from pipeline.core.settings.experiments import Experiment
from pipeline.errors import OccamError
from pipeline.experiments import xor
from pipeline.experiments.monte_carlo import Batch, average, collect, median
from pipeline.experiments.polynomials import Problems
from pipeline.experiments.proxies import vc_bound
from pipeline.learners.training.job import member_rng
from pipeline.learners.training.network import Trainable


@pytest.mark.parametrize("order", [0, 4, 9])
def test_batched_errors_match_scikit_learn_and_quadrature(order):
    cases, lams, (nodes, weights) = [(2, 0.3), (7, 0.0)], [0.01, 2.0], leggauss(20)
    problems = Problems.draw(Batch(seed=1, runs=3), 12, cases)
    w = problems.fit(order, lams, slice(4, None))
    E_val, E_out = problems.error(w, slice(4)), problems.E_out(w)
    for at in product(range(3), range(2), range(2)):
        z, y, target = (
            legvander(problems.x[at[0]], order),
            problems.y[at[:2]],
            problems.target[at[:2]],
        )
        own = Ridge(lams[at[2]], fit_intercept=False).fit(z[4:], y[4:]).coef_
        miss = legval(nodes, own) - legval(nodes, target)
        assert E_val[at] == pytest.approx(np.mean((z[:4] @ own - y[:4]) ** 2))
        assert E_out[at] == pytest.approx(cases[at[1]][1] + weights @ miss**2 / 2)


def test_standard_errors():
    def simulate(batch):
        return 1e9 + batch.points(3)[1]

    samples, found = collect(simulate, 1234, Experiment()), average(simulate, 1234, Experiment())
    assert len(np.unique(samples[:, 0])) > 1230
    assert found.value - 1e9 == pytest.approx((samples - 1e9).mean(axis=0), abs=1e-6)
    assert found.se == pytest.approx(samples.std(axis=0, ddof=1) / math.sqrt(1234))
    normal = median(np.random.default_rng(0).standard_normal((2500, 100)))
    assert normal.se.mean() == pytest.approx(math.sqrt(math.pi / 2 / 2500), rel=0.05)


def test_a_cell_depends_on_the_seed_and_not_on_the_grid_or_the_workers(rows):
    def cell(overrides):
        return rows("overfit_map", f"runs=250 {overrides}")[80, 20, 1]["overfit"]

    alone = "n=80 noise_variance=1 order=0"
    assert cell(f"{alone} workers=1") == pytest.approx(cell(""), rel=1e-9)
    assert cell(f"{alone} seed=1") != pytest.approx(cell(alone), rel=1e-3)


def test_xor_is_plain_sgd_on_the_summed_loss():
    import torch

    settings = compose_experiment("xor", ["runs=2", "iterations=100", "workers=1"])
    fit = xor._train(settings, [(4, 100)])[4, 100][0]
    net = Trainable(2, 1, depth=4, width=100)
    start = net.initial(member_rng(0, fit.score.trial.number, 0), {})
    views = [torch.tensor(view) for view in net.views(start).values()]
    pairs = zip(views[::2], views[1::2], strict=True)
    layers = [torch.column_stack(pair).requires_grad_() for pair in pairs]
    x, y = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]]).double(), torch.tensor([0, 1, 1, 0])
    losses = []
    for _ in range(101):
        h = x
        for i, m in enumerate(layers):
            h = (h.relu() if i else h) @ m[:, :-1].T + m[:, -1]
        loss = ((h[:, 0] - y) ** 2).sum()
        losses.append(loss.item())
        for m, slope in zip(layers, torch.autograd.grad(loss, layers), strict=True):
            m.data -= 0.01 * slope
    expected = [losses[step] for step in fit.score.steps]
    assert 4 * np.array(fit.curves["E_in"]) == pytest.approx(expected, rel=1e-3)


def test_stopping_early_beats_training_on(rows):
    found = rows("early_stopping", "runs=6 iterations=1500")
    picked, best, last = (found[stop,] for stop in ("validation", "best", "last"))
    assert 0.25 < best["E_out"] <= picked["E_out"] < last["E_out"] - 0.05
    assert last["E_in"] < picked["E_in"]
    assert picked["E_val"] <= best["E_val"]
    assert last["step"] == 1500


def test_a_network_that_diverges_names_the_mend(compute):
    with pytest.raises(OccamError, match="Lower lr"):
        compute("early_stopping", "runs=2 iterations=20 lr=1e9 workers=1")


def test_either_noise_makes_the_complex_model_overfit(rows):
    found = rows("noise")
    for target, order in ("noisy", 10), ("noiseless", 50):
        simple, complex_ = found[target, 2], found[target, 10]
        assert complex_["E_in"] < simple["E_in"]
        assert complex_["E_out"] > 10 * simple["E_out"]
        assert simple["win_share"] > 0.9
        norms = 1 / (2 * np.arange(order + 1) + 1)
        for row in simple, complex_:
            beyond = norms[row["model_order"] + 1 :].sum() / norms.sum()
            assert abs(row["deterministic_noise"] - beyond) <= 3 * row["deterministic_noise_se"]


def test_along_lambda_the_budget_shrinks_and_the_error_dips(compute):
    *path, hard, soft = compute("lambda_path").tables["rows"].rows
    column = {key: np.array([row[key] for row in path]) for key in path[0]}
    assert all(np.diff(column["C"]) < 0)
    assert all(np.diff(column["E_in"]) > 0)
    assert 0 < column["E_out"].argmin() < len(path) - 1
    assert (path[0]["effective_parameters"], hard["effective_parameters"]) == pytest.approx((11, 3))
    assert soft["C"] == pytest.approx(hard["C"])
    assert soft["E_in"] < hard["E_in"]  # the hard fit is one of those within the budget


def test_the_penalty_that_suits_the_target_wins(rows):
    found = rows("regularizers", "runs=1000 network.runs=4 network.lam=0.1 network.iterations=1000")
    names = "low_order", "uniform", "high_order"
    low, uniform, high = (found["legendre", 3, name]["E_out"] for name in names)
    assert low < uniform < high
    low, uniform, high = (found["legendre", 15, name]["E_out"] for name in names)
    assert uniform < low < high
    assert uniform == pytest.approx(0.749, abs=0.012)  # the published optimum at σ² = 0.5
    decay, elimination = (found["network", None, f"weight_{k}"] for k in ("decay", "elimination"))
    assert elimination["eliminated_share"] > max(0.9, decay["eliminated_share"] + 0.1)
    assert 0.25 < elimination["E_out"] < 0.5  # predicting 0 gives 0.75


def test_proxies(compute):
    tables = compute("proxies", "runs=500 bound_n=20,200").tables
    E_in, E_aug, E_val, oracle = tables["rows"].rows
    for better in E_aug, E_val:
        assert E_in["rank_correlation"] < better["rank_correlation"] < 1
        assert E_in["cost"] > 3 * better["cost"] > 0
    assert (oracle["rank_correlation"], oracle["cost"]) == pytest.approx((1, 0))
    for row in tables["bound"].rows:
        assert 0 < row["gap"] < row["gap_quantile"] < row["vc_bound"] / 5


def test_the_vc_bound_counts_the_dichotomies():
    for order in 0, 2, 9:
        signs = product([0, 1], repeat=8)
        count = sum(np.count_nonzero(np.diff(labels)) <= order for labels in signs)
        assert vc_bound(order, 4, 0.05) == pytest.approx(math.sqrt(2 * math.log(4 * count / 0.05)))


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_constrained_line_is_the_best_point_of_its_circle(rows, seed):
    found = rows("constraint", f"runs=2 n=5 share=0.01,0.5,2,50 seed={seed}")
    data = Problems.typical(seed, 5, (1, 1.0), 1)
    z, y, angles = legvander(data.x[0], 1), data.y[0, 0], np.linspace(0, 2 * np.pi, 100_001)
    w_lin = np.linalg.lstsq(z, y)[0]
    for (share,), row in found.items():
        w, lam = np.array([row["w_0"], row["w_1"]]), row["lam"]
        circle = np.sqrt(row["C"]) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        assert w == pytest.approx(circle[((circle @ z.T - y) ** 2).sum(axis=1).argmin()], abs=2e-3)
        assert (row["C"], np.sign(lam)) == (
            pytest.approx(share * w_lin @ w_lin),
            np.sign(1 - share),
        )
        assert w == pytest.approx(np.linalg.solve(z.T @ z + lam * np.eye(2), z.T @ y))
        assert [row["gradient_0"], row["gradient_1"]] == pytest.approx(-2 * lam / 5 * w)


def test_small_weights_help_and_large_ones_hurt(rows):
    half, free, double = (
        row["expected_E_out"] for row in rows("constraint", "runs=1000 share=0.5,2").values()
    )
    assert half < 0.95 * free < 0.75 * double


def test_h10_overfits_up_to_order_2_and_wins_from_3(rows):
    found = rows("overfit_map", "runs=1000 n=120 order=2,3 noise_variance=0")
    assert found[120, 2, 0.1]["overfit"] > 0 > found[120, 3, 0.1]["overfit"]


def test_E_out_peaks_where_the_data_is_just_fitted_unless_lam_is_chosen(rows):
    found = rows("double_descent", "runs=6 width=2,8,32 lam=3")
    narrow, peak, wide = (found[width,] for width in (2, 8, 32))
    assert peak["E_in"] < 0.05 and 80 < peak["parameters"] == 97
    assert peak["E_out"] > 1.5 * max(narrow["E_out"], wide["E_out"])
    assert all(0.25 < row["E_out_best_lam"] < 0.4 for row in found.values())
