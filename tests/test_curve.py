"""The curve along λ: that it is the stated fit, and that the answer agrees with it."""

import numpy as np
import pytest

from benchmarks.untracked import study
from pipeline.core.trial import ERRORS
from pipeline.reports import text
from pipeline.reports.terminal import answer_text
from pipeline.selection.answer import answer
from pipeline.selection.curve import best_place, curve_with_band, smoother
from pipeline.selection.lam_path import CURVE, lam_of, path_runs
from pipeline.store.store import Store

LAMS = np.logspace(-4, 1, 16)
SMALL = ["trials=3", "space.depth=1", "space.width=8", "space.iterations=150", "model.copies=1"]


def test_the_smoother_is_a_local_quadratic_fit_with_gaussian_weights():
    x, y = np.log10(LAMS), np.random.default_rng(0).normal(size=16)
    fits = [np.polyfit(x - at, y, 2, w=np.exp(-((x - at) ** 2) / 4 / 0.35**2))[-1] for at in x]
    np.testing.assert_allclose(smoother(LAMS) @ y, fits, atol=1e-4)


@pytest.mark.parametrize("lams", [[0, 1e-9, 1e9], [0, 1], [1], [0.01, 1, 100]])
def test_values_far_apart_are_left_as_they_are(lams):
    np.testing.assert_allclose(smoother(np.array(lams, float)), np.eye(len(lams)), atol=1e-2)


@pytest.mark.parametrize("offset", [1.0, 0.0, -5.0])
def test_errors_of_any_sign_give_a_curve_with_the_same_lowest_point(offset):
    errors = (np.log10(LAMS) + 1) ** 2 / 10 + offset
    deviations = np.random.default_rng(0).normal(0, 0.01, (1000, 16))
    curve, low, high = curve_with_band(errors, deviations, smoother(LAMS))
    assert LAMS[curve.argmin()] == pytest.approx(0.1)
    assert (low < curve).all() and (curve < high).all()
    np.testing.assert_allclose(curve, errors, atol=0.02)


def test_a_score_that_luck_explains_is_flat_whatever_its_offset():
    rng = np.random.default_rng(0)
    errors, deviations = rng.normal(-0.8, 0.002, 16), rng.normal(0, 0.02, (1000, 16))
    curve, low, _ = curve_with_band(errors, deviations, smoother(LAMS))
    assert (low <= curve.min()).all()


def test_the_band_holds_the_truly_best_lam_and_the_curve_beats_the_lowest_run():
    rng, truth = np.random.default_rng(0), 1 + (np.log10(LAMS) + 1) ** 2 / 20
    held, regrets = [], []
    for _ in range(100):
        deviations = np.cumsum(rng.normal(0, 0.02, (201, 16)), axis=1)
        errors = truth + deviations[0] + rng.normal(0, 0.03, 16)
        curve, low, _ = curve_with_band(errors, deviations[1:], smoother(LAMS))
        held.append(low[truth.argmin()] <= curve.min())
        regrets.append(truth[[curve.argmin(), errors.argmin()]] - 1)
    assert np.mean(held) >= 0.9
    assert np.less(*np.mean(regrets, axis=0))


@pytest.mark.parametrize(("band", "best"), [(0.001, 1e-4), (0.05, 0.1)])
def test_the_choice_leans_to_a_larger_lam_only_as_far_as_the_band_is_wide(band, best):
    curve = 1 + np.log10(LAMS) / 500 + np.maximum(np.log10(LAMS) + 1, 0)
    assert LAMS[best_place(LAMS, curve, curve - band, curve + band)] == pytest.approx(best)


KINDS = [
    ["data.n=30"],
    ["data=sine", "data.n=40", "data.noise_variance=1"],
    ["data=iris", "metric=error_rate"],
    ["data.n=30", "metric=mae", "rule=one_se"],
]


@pytest.mark.parametrize("seed", range(32))
def test_nothing_in_the_answer_contradicts_its_lam(seed, tmp_path):
    result = study([*SMALL, *KINDS[seed % len(KINDS)], f"seed={seed}"]).result
    said, shown, runs = (
        answer(result),
        answer_text(result, Store.at(tmp_path)),
        path_runs(result.path),
    )
    lams = np.array([*map(lam_of, runs)])
    curve, low, _ = np.array([[fit.metrics[key] for key in CURVE] for fit in runs]).T
    least, most = said.lam_range
    inside = np.flatnonzero((least <= lams) & (lams <= most))
    assert lams[curve.argmin()] <= said.rules["path"].params["lam"] <= most
    assert curve.argmin() in inside and (low[inside] <= curve.min()).all()
    assert all(low[i] > curve.min() for i in (inside[0] - 1, inside[-1] + 1) if 0 <= i < len(lams))

    head, rest = shown.split("\nThe search's best was ")
    lam = text.rounded(said.lam.best)
    assert f" λ is {lam}. " in head and f"\n  λ {lam}, " in head
    assert [head.count(f"{key} {text.number(said.best.metrics[key])}") for key in ERRORS] == [1] * 3
    assert rest.startswith(f"trial {said.rules['min'].trial}, with λ ")
    assert "has errors of its own" in rest
    effect = said.regularisation
    lowest = min(said.rules["min"].metrics["E_val"], effect.no_penalty, effect.early_stopping)
    if said.rule == "path" and lowest < said.best.metrics["E_val"]:
        assert "by luck or by stopping early" in rest
    if len(inside) == len(lams):
        assert "λ hardly matters" in head and "edge" not in shown


def test_a_flat_curve_is_said_to_be_flat_and_gets_no_advice(occam, quick):
    result = occam("sweep", *quick, "space.lam=tag(log,interval(1e-9,1e-7))")
    assert (result["lam_range"], result["widen"]) == ([1e-9, 1e-7], None)
    shown = occam.run("select")[1]
    assert "λ hardly matters here" in shown and "edge" not in shown


def test_the_report_draws_the_curve_and_names_its_range(occam, quick):
    result = occam("sweep", *quick, "metric=r2")
    page = (occam.store / "studies" / result["study"] / "report.html").read_text()
    figure = page.partition('<figure id="lam">')[2].partition("</figure>")[0]
    assert "The range, {:g} to {:g},".format(*result["lam_range"]) in figure
    assert '"area E_val"' in figure and "r2_val" in figure
