"""Boosted trees, against LightGBM's own package and closed forms, and through a whole sweep."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.core.settings.loss import HuberLoss, Loss, QuantileLoss
from pipeline.core.settings.search import Stopping
from pipeline.core.trial import Trial
from pipeline.errors import InputError
from pipeline.learners import lightgbm
from pipeline.learners.boosting import Boosting, TreeLearner
from pipeline.learners.learner import Limits
from pipeline.model import trees

QUICK = ["model=boosting", "trials=3", "space.iterations=40", "space.lam=0.1,10", "workers=1"]
EVERY_ROW = Boosting(leaf_rows=1, column_share=1, row_share=1)


def steps(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.uniform(-1, 1, rows), "b": rng.uniform(-1, 1, rows)})
    return frame.assign(y=10 + 5.0 * (frame.a > 0.2) + 0.5 * rng.normal(size=rows))


def fitted(split, **params):
    learner = TreeLearner(model=EVERY_ROW, stopping=Stopping(checkpoints=3))
    params = {"depth": 8, "width": 6, "lam": 0, "iterations": 9, "lr": 0.3} | params
    return learner.fit([Trial(0, params)], split, Limits())[0]


@pytest.mark.parametrize(("classes", "leaves"), [(1, 2), (1, 31), (1, 300), (3, 7)])
def test_the_forward_pass_gives_what_lightgbm_predicts(classes, leaves):
    lightgbm._library()  # which finds OpenMP for the package too
    import lightgbm as package

    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 5)).round(2).astype(np.float32)  # so that rows lie at thresholds
    y = (np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2]).astype(np.float32)
    y = np.floor(y) % 3 if classes > 1 else y
    settings = {"objective": "multiclass" if classes > 1 else "l2", "num_class": classes}
    settings |= {"num_leaves": leaves, "min_data_in_leaf": 2}
    ours, found = lightgbm.Booster(x, y, None, np.zeros(classes), settings), 0
    for count in 1, 4, 2:
        for _ in range(count):
            ours.grow()
        found = found + trees.sums(ours.new_trees(count * classes), x, classes)
    ours.close()
    theirs = package.train(settings | lightgbm.ALWAYS, package.Dataset(x, y), 7)
    expected = theirs.predict(x, raw_score=True).reshape(len(x), -1).T
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("lam", [0, 7.5])
def test_a_leaf_is_the_weighted_ridge_estimate_of_its_residuals(make_split, lam):
    split = make_split(rows=60, features=1, dtype=np.float32)
    train = split.folds[0].train
    weight = np.random.default_rng(0).uniform(0.5, 1.5, len(train))
    fold = replace(split.folds[0], train=replace(train, weight=weight))
    fit = fitted(replace(split, folds=(fold,)), width=2, iterations=1, lr=1, lam=lam)
    right = train.x[:, 0] > fit.weights["threshold"][0, 0, 0]
    residuals = weight * (train.y - np.average(train.y, weights=weight))
    expected = [residuals[side].sum() / (weight[side].sum() + lam) for side in (~right, right)]
    values = fit.weights["weights"][0, 0] * fit.weights["scale"][0]
    np.testing.assert_allclose(values, expected, rtol=1e-5)


def test_depth_and_width_both_limit_the_leaves(make_split):
    split = make_split(rows=300, dtype=np.float32)
    sizes = [fitted(split, depth=d, width=w).metrics["parameters"] for d, w in [(2, 30), (9, 5)]]
    assert sizes == [9 * 4, 9 * 5]


@pytest.mark.parametrize(
    ("loss", "below"),
    [(Loss(), 0.63), (Loss(kind="absolute"), 0.5), (QuantileLoss(level=0.9), 0.9)],
)
def test_each_loss_aims_at_its_own_value(make_split, loss, below):
    split, rng = make_split(rows=3000, dtype=np.float32), np.random.default_rng(0)

    def skewed(rows):
        return replace(rows, y=50 * (rows.x[:, 0] > 0) + rng.exponential(size=len(rows)))

    folds = [replace(f, train=skewed(f.train), val=skewed(f.val)) for f in split.folds]
    fit = fitted(replace(split, folds=tuple(folds), loss=loss), width=2, iterations=60)
    y = np.concatenate([fold.val.y for fold in folds])
    assert np.mean(y < fit.predictions[0]) == pytest.approx(below, abs=0.04)


def test_huber_with_a_wide_delta_is_half_the_squared_error(make_split):
    split = make_split(rows=200, dtype=np.float32)
    huber = fitted(replace(split, loss=HuberLoss(delta=100)))
    assert 2 * huber.score.E_val == pytest.approx(fitted(split).score.E_val)


def squared(predictions, targets):
    return 3 * (predictions - targets) ** 2


def log_loss(log_probabilities, targets):
    return -log_probabilities.gather(1, targets[:, None])[:, 0]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_your_own_loss_trains_as_the_built_in_one_does(tmp_path, classes):
    frame = steps()
    frame = frame.assign(y=pd.qcut(frame.y, classes, [*"pqr"][:classes])) if classes else frame
    words = [*QUICK, "trials=1", "lam_path=false", "space.lam=1", "space.lr=0.1", "space.width=4"]
    own, usual = (
        pipeline.sweep(frame, "y", settings=words, store=tmp_path, **loss).best["E_val"]
        for loss in ({"loss": log_loss if classes else squared}, {})
    )
    assert own / (1 if classes else 3) == pytest.approx(usual, rel=0.03)


def test_a_sweep_stops_early_traces_lam_extends_and_reproduces(occam, tmp_path):
    steps().to_csv(file := tmp_path / "steps.csv", index=False)
    words = ["data=table", f"data.path={file}", "data.target=y", *QUICK, "space.lr=0.8"]
    occam("sweep", *words, "trials=2")
    said = occam("sweep", *words)
    assert said["final"]["E_out"] < 0.5 < said["baselines"]["linear"]["E_out"]
    assert None not in [member["trial"] for member in said["final"]["members"]]
    study = pipeline.load(store=occam.store)
    search, path = (study.trials.query(f"stage == '{stage}'") for stage in ("search", "path"))
    assert search.step.max() < 40 and path.lam.tolist() == [0, 0.1, 10]
    assert path.E_in.iloc[-1] > 1.2 * path.E_in.iloc[0]
    assert pipeline.export(study, curves=True)[["E_in", "E_val", "E_out"]].notna().all(axis=None)
    assert pipeline.sweep(settings=words, store=tmp_path / "at once").final == said["final"]
    assert occam("reproduce")["identical"]


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("space.width=1", "2 to 4,096 leaves"),
        ("space.depth=0", "depth of 1 or more"),
        ("regularizer=weight_elimination", "regularizer=l2"),
        ("space.optimizer=sgd", "not a setting"),
        ("space.row_share=0,1", "row_share"),
    ],
)
def test_bad_settings_are_refused(tmp_path, word, cause):
    with pytest.raises(InputError, match=cause):
        pipeline.sweep(settings=[*QUICK, word], store=tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_it_needs_neither_the_systems_openmp_nor_scikit_learn():
    script = """import sys; from pipeline.learners import lightgbm; lightgbm._library()
print({"sklearn", "torch"} & {*sys.modules}, *{s.split()[-1] for s in open("/proc/self/maps")})"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    (openmp,) = (file for file in said if "libgomp" in file)
    assert said[0] == "set()" and "/torch/lib/" in openmp
