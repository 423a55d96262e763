import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import linear_model

from pipeline.learners.ridge import Ridge

LAMS = np.array([1e-6, 0.1, 30.0])
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def random_problem(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(2, 1, (rows, columns)) * rng.uniform(0.1, 10, columns)
    return np.column_stack([np.ones(rows), x]), rng.normal(5, 1, rows)


def free_intercept(z):
    return np.r_[0.0, np.ones(z.shape[1] - 1)]


@quick
@given(st.integers(2, 30), st.integers(1, 30), st.integers(0, 99), st.booleans())
def test_weights_match_scikit_learn(rows, columns, seed, free):
    z, y = random_problem(rows, columns, seed)
    for lam, w in zip(
        LAMS, Ridge(z, y, free_intercept(z) if free else None).weights(LAMS), strict=True
    ):
        theirs = linear_model.Ridge(lam, fit_intercept=free, solver="svd").fit(z[:, free:], y)
        expected = np.r_[theirs.intercept_, theirs.coef_] if free else theirs.coef_
        np.testing.assert_allclose(w, expected, rtol=1e-6, atol=1e-7)


@quick
@given(st.integers(3, 14), st.integers(1, 20), st.integers(0, 99), st.booleans())
def test_leave_one_out_equals_refitting_without_each_row(rows, columns, seed, free):
    z, y = random_problem(rows, columns, seed)
    gamma, lams = free_intercept(z) if free else None, np.r_[0.0, LAMS]
    refits = [Ridge(np.delete(z, i, 0), np.delete(y, i), gamma).weights(lams) for i in range(rows)]
    expected = np.array([y[i] - w @ z[i] for i, w in enumerate(refits)]).T
    np.testing.assert_allclose(
        Ridge(z, y, gamma).loo_residuals(lams), expected, rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize("shape", [(5, 12), (30, 4)])
def test_without_a_penalty_the_fit_has_the_least_norm(shape):
    z, y = random_problem(*shape)
    z = np.column_stack([z, z[:, 1], z[:, 1] - 1000 * z[:, 2], np.zeros(len(z))])
    ridge = Ridge(z, y)
    np.testing.assert_allclose(ridge.weights([0.0])[0], np.linalg.pinv(z, 1e-12) @ y, atol=1e-8)
    assert ridge.effective_parameters([0.0])[0] == pytest.approx(5)


def test_a_constant_column_gets_no_weight_beside_a_free_intercept():
    z, y = random_problem(20, 2)
    wider = np.column_stack([z, np.full(20, 0.1)])
    w = Ridge(wider, y, free_intercept(wider)).weights([0.0])[0]
    np.testing.assert_allclose(w, np.r_[np.linalg.lstsq(z, y)[0], 0], atol=1e-10)


def test_a_batch_equals_its_data_sets_one_by_one():
    zs, ys = zip(*(random_problem(9, 4, seed) for seed in range(6)), strict=True)
    gamma = free_intercept(zs[0])
    each = [Ridge(z, y, gamma).weights(LAMS) for z, y in zip(zs, ys, strict=True)]
    np.testing.assert_allclose(Ridge(np.array(zs), np.array(ys), gamma).weights(LAMS), each)


@pytest.mark.parametrize("name", ["Longley", "Filip"])
@pytest.mark.parametrize("free", [False, True])
def test_seven_certified_digits(shared_data, name, free):
    text = (shared_data / "nist_strd" / f"{name}.dat").read_text()
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)", text, re.M), float)
    values = np.loadtxt(text.rsplit("Data:", 1)[1].splitlines()[1:])
    y, x = values[:, 0], values[:, 1:]
    z = x ** np.arange(11) if name == "Filip" else np.column_stack([np.ones(len(x)), x])
    w = Ridge(z, y, free_intercept(z) if free else None).weights([0.0])[0]
    np.testing.assert_allclose(w, certified, rtol=1e-7)


def test_homework_6(shared_data):
    def load(name):
        a, b, y = np.loadtxt(shared_data / "caltech_hw6" / name).T
        return np.column_stack([a**0, a, b, a * a, b * b, a * b, abs(a - b), abs(a + b)]), y

    inside, outside = load("in.dta"), load("out.dta")
    w = Ridge(*inside).weights(10.0 ** np.arange(-3, 4))
    errors = [(np.sign(w @ z.T) != y).sum(axis=1).tolist() for z, y in (inside, outside)]
    assert errors == [[1, 1, 1, 0, 2, 7, 13], [20, 21, 14, 23, 31, 57, 109]]


@pytest.mark.parametrize(("lam", "published"), [(0, 0.52127), (23.122, 0.49250)])
def test_prostate_through_a_sweep(shared_data, occam, tmp_path, lam, published):
    table = pd.read_csv(shared_data / "esl_prostate" / "prostate.data", sep="\t", index_col=0)
    for flag, rows in table.groupby("train"):
        rows.drop(columns="train").to_csv(tmp_path / f"{flag}.csv", index=False)
    files = f"data.path={tmp_path / '1.csv'}", f"data.test_path={tmp_path / '0.csv'}"
    result = occam(
        "sweep",
        "data=table",
        *files,
        "data.target=lpsa",
        "model=linear",
        f"space.lam={lam}",
        "sampler=grid",
    )
    assert result["final"]["E_out"] == pytest.approx(published, abs=1e-5)
