import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pipeline
from pipeline import OccamClassifier, OccamRegressor

QUICK = {
    "trials": 1,
    "model": "plain_mlp",
    "space": {"iterations": 60, "width": 8, "depth": 1, "lr": 0.03, "lam": 0.01},
    "settings": {"lam_path": False, "validation.folds": 2, "deliver": "winner"},
    "n_jobs": 1,
}
RIDGE = {"model": "linear", "space": {"lam": 3}, "trials": 1, "n_jobs": 1}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3))
Y = X @ [3, 1, 0] + RNG.normal(size=80)
NOT_APPLICABLE = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeating rows changes the folds"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [OccamRegressor(**QUICK), OccamClassifier(**QUICK)],
    expected_failed_checks=lambda _: NOT_APPLICABLE,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_learns_from_every_row_by_its_weight_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weight = RNG.integers(0, 4, 80)
    ours = OccamRegressor(**RIDGE | {"space": {"lam": 0}}).fit(X, Y, sample_weight=weight)
    assert_allclose(ours.predict(X), Ridge(0).fit(X, Y, sample_weight=weight).predict(X))
    low, high = ours.predict_interval(X, 0.8).T
    assert 0.7 < np.mean((low < Y) & (high > Y)) < 0.95
    assert ours.feature_importances_.argsort().tolist() == [2, 1, 0]
    assert not list(tmp_path.iterdir())


def test_a_fitted_one_outlives_its_store(occam):
    ours = OccamRegressor(**RIDGE, store=occam.store).fit(X, Y)
    assert pipeline.load(ours.answer_["study"], occam.store).params == ours.best_params_
    shutil.rmtree(occam.store)
    theirs = make_pipeline(StandardScaler(), Ridge(3)).fit(X, Y)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


@pytest.mark.parametrize("labels", [["no", "yes"], [1.0, 10.0]], ids=str)
def test_raw_frames_pass_through_a_pipeline(labels):
    colour = RNG.choice(["red", "blue"], 80)
    frame = pd.DataFrame({"colour": colour, "size": np.where(Y > 3, np.nan, Y), "unused": 0})
    y = np.array(labels)[(colour == "red").astype(int)]
    chosen = make_column_transformer(("passthrough", ["colour", "size"]))
    model = make_pipeline(chosen.set_output(transform="pandas"), OccamClassifier(**QUICK))
    assert cross_val_score(model, frame, y, cv=2, scoring="roc_auc").min() == 1
    assert_array_equal(model.fit(frame, y).predict(frame), y)
