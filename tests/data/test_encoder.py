"""Preprocessing against scikit-learn's, fitted on the same training rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from pipeline.model.encoder import Feature


def names(encoder):
    return [feature.name for feature in encoder.layout]


@pytest.mark.parametrize(
    ("scaling", "scaler"),
    [("standard", StandardScaler()), ("robust", RobustScaler()), ("range", MinMaxScaler((-1, 1)))],
)
def test_each_fold_is_scaled_by_its_own_training_rows(scaling, scaler, from_frame):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(90, 3)), columns=["a", "b", "y"])
    frame.loc[::7, "a"] = np.nan
    data = from_frame(frame)
    split, encoders = data.split(scaling, "float64")
    assert split.numeric == 2
    for fold, encoder, (train, val) in zip(split.folds, encoders, data.partitions(), strict=True):
        imputer = SimpleImputer(strategy="median").fit(data.x[train])
        scaler.fit(data.x[train] if scaling == "robust" else imputer.transform(data.x[train]))
        for ours, raw in ((fold.val.x, data.x[val]), (fold.test.x, data.test_x)):
            z = scaler.transform(imputer.transform(raw))
            expected = z / np.sqrt(1 + (z / 3) ** 2) if scaling == "robust" else z
            named = pd.DataFrame(ours, columns=names(encoder))
            assert_allclose(named[["a", "b"]], expected, atol=1e-12)
            assert ((named["a: missing"] > 0) == np.isnan(raw[:, 0])).all()


def test_rare_categories_share_one_indicator(from_frame):
    kinds = ["a"] * 20 + ["b"] * 20 + ["pair"] * 2 + [f"lone{i}" for i in range(5)]
    frame = pd.DataFrame({"kind": kinds, "z": np.linspace(0, 1, 47), "y": np.arange(47.0)})
    new = pd.DataFrame({"kind": ["A", "pair", "lone3"], "z": 0.5, "y": 0})
    data = from_frame(frame, test=new)
    split, encoders = data.split("robust", "float32")
    seen = set()
    for fold, encoder in zip(split.folds, encoders, strict=True):
        both = bool(np.isin([40, 41], fold.train.y).all())
        seen.add(both)
        assert names(encoder) == ["z", "kind=a", "kind=b", "kind=pair", "kind: other"]
        assert fold.test.x[:, 1:].tolist() == [[1, 0, 0, 0], [0, 0, both, not both], [0, 0, 0, 1]]
    assert seen == {True, False}


def test_many_categories_are_capped(from_frame):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"zip": [f"z{i % 300}" for i in range(3000)], "y": rng.random(3000)})
    assert from_frame(frame).split("robust", "float32")[0].folds[0].train.x.shape[1] == 101


@pytest.mark.parametrize("scaling", ["none", "standard", "robust", "range"])
def test_features_are_finite_whatever_a_fold_lacks(scaling, from_frame):
    frame = pd.DataFrame({"a": np.linspace(0, 1, 20), "gap": np.nan, "spike": 0.0, "y": range(20)})
    frame.loc[3, ["gap", "spike"]] = [2.5, 7.5]
    split = from_frame(frame, test=frame.assign(a=1e100)).split(scaling, "float32")[0]
    for fold in split.folds:
        assert all(np.isfinite(rows.x).all() for rows in (fold.train, fold.val, fold.test))
        if 3 in fold.val.y and scaling != "none":
            assert np.count_nonzero(fold.val.x.any(axis=0)) == 1


def test_one_large_value_does_not_squash_a_column_of_mostly_zeros():
    cells = np.r_[np.zeros(900), np.linspace(0.5, 1.5, 99), 200.0]
    robust, sparse = (Feature("a", 0, "number").fitted(cells, s) for s in ("robust", "sparse"))
    assert robust.encode(np.ones(1)) == pytest.approx(0.01, rel=0.01)
    z = 1 / (1.6 * cells.mean())
    assert sparse.encode(np.ones(1)) == pytest.approx(z / np.sqrt(1 + z**2 / 9))
