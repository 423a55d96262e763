"""The numbers of Abu-Mostafa's course Learning From Data, each within its sampling error."""

from pathlib import Path

import numpy as np
import pytest


def agrees(row, key, value, slack=0.0005):
    """`slack` allows for the rounding or the sampling error of `value` itself."""
    return abs(row[key] - value) <= 3 * row[f"{key}_se"] + slack


def test_bias_and_variance(rows):
    found = rows("bias_variance", "runs=100000")
    for key, published, by_quadrature in [
        (("constant", 0), (0.50, 0.25), (0.5, 0.25)),
        (("line", 0), (0.21, 1.69), (0.2067, 1.6763)),
        (("line", 0.1), (0.23, 0.33), (0.2310, 0.3296)),
    ]:
        for column, shown, exact in zip(
            ("bias", "variance"), published, by_quadrature, strict=True
        ):
            assert agrees(found[key], column, exact, 0.0001)
            assert agrees(found[key], column, shown, 0.005)
            assert found[key][f"{column}_published"] == shown


def test_overfit_measure(rows):
    found = rows("overfit_map", "n=100,120 noise_variance=0,1,2 order=5 runs=20000")
    for cell, published in [
        ((120, 20, 0), -0.184),
        ((120, 20, 1), -0.066),
        ((120, 20, 2), 0.059),
        ((100, 5, 0.1), -0.172),
    ]:
        assert agrees(found[cell], "overfit", published)
        assert found[cell]["overfit_se"] < 0.025
        assert found[cell]["overfit_published"] == published


def test_optimal_lambda(rows):
    found = rows("optimal_lambda", "runs=10000")
    assert found[15, 0]["lam"] == 0
    assert found[15, 0]["E_out"] < 1e-10
    for case, lam, E_out in (
        ((15, 0.25), 0.59, 0.439),
        ((15, 0.5), 1.18, 0.749),
        ((30, 0), 0.55, 0.272),
    ):
        assert agrees(found[case], "E_out", E_out)
        assert found[case]["E_out_se"] < 0.002
        assert found[case]["lam"] == pytest.approx(lam, abs=0.04)
        assert (found[case]["lam_published"], found[case]["E_out_published"]) == (lam, E_out)
    assert found[100, 0]["lam"] > found[30, 0]["lam"]


def test_the_best_lambda_is_the_noise_over_the_prior_variance(rows):
    found = rows("optimal_lambda", "runs=3000 model_order=6 fixed_order=6 order=6 n=12")
    for variance in 0.25, 0.5:
        exact = variance * np.sum(1 / (2 * np.arange(7) + 1))  # σ²/c²
        assert found[6, variance]["lam"] == pytest.approx(exact, rel=0.1)


def test_validation(rows):
    found = rows("validation", "k=5,10,20 runs=30000")
    for k, E_val, E_out, refit in (
        (5, 0.439, 0.536, 0.536),
        (10, 0.478, 0.553, 0.528),
        (20, 0.605, 0.658, 0.523),
    ):
        row = found[k,]
        assert agrees(row, "E_val", E_val)
        assert agrees(row, "E_out", E_out)
        assert agrees(row, "E_out_refit", refit, 0.005)  # a recomputation, with errors of its own
        assert row["E_out_se"] < 0.01
        assert row["E_out"] > max(row["E_val"], row["E_out_refit"])
        assert (row["E_val_published"], row["E_out_published"]) == (E_val, E_out)
    assert found[5,]["optimism"] > found[10,]["optimism"] > found[20,]["optimism"]


def test_the_deep_network_always_solves_xor(rows):
    row = rows("xor", "depth=4 width=100")[4, 100]
    assert (row["runs"], row["solved_share"]) == (30, 1)


def test_two_units_mostly_stall(rows):
    row = rows("xor", "depth=1 width=2 runs=400")[1, 2]
    assert abs(row["solved_share"] - 0.21) < 2 * np.hypot(row["solved_share_se"], 0.04)  # 21 of 100


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("bias_variance", "n=3"),
        ("bias_variance", "noise_variance=0.1"),
        ("overfit_map", "complex=9 n=120"),
        ("optimal_lambda", "n=31"),
        ("optimal_lambda", "model_order=14"),
        ("validation", "n=36"),
        ("validation", "complex=4"),
        ("validation", "noise_variance=0.5"),
    ],
)
def test_other_settings_have_no_published_values(compute, name, overrides):
    table = compute(name, f"runs=2 {overrides}").tables["rows"]
    assert {v for row in table.rows for key, v in row.items() if "published" in key} == {None}
    assert "published" not in table.text()


def test_homework_6_as_the_docs_give_it(shared_data, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "theory.md").read_text(encoding="utf-8")
    for name in "in.dta", "out.dta":
        (tmp_path / name).symlink_to(shared_data / "caltech_hw6" / name)
    monkeypatch.chdir(tmp_path)
    exec(page.partition("```python\n")[2].partition("```")[0], names := {})
    study, (z, y) = names["study"], names["inside"]
    assert list(study.trials["error_rate_val"] * 35) == pytest.approx([1, 1, 1, 0, 2, 7, 13])
    published = [20, 21, 14, 23, 31, 57, 109]
    assert list(study.trials["error_rate_out"] * 250) == pytest.approx(published)
    lam, rows = study.answer["lam"]["best"], np.column_stack([y * y, z])
    w_reg = np.linalg.solve(rows.T @ rows + lam * np.eye(8), rows.T @ y)
    assert np.ravel(study.predict(z)) == pytest.approx(rows @ w_reg)
