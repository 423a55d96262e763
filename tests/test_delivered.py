"""What the delivered model gives besides a prediction."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import pipeline
from pipeline.api import inputs
from pipeline.api.module import as_module
from pipeline.config.compose import compose
from pipeline.data import files
from pipeline.errors import InputError
from pipeline.model.encoder import Encoder, Feature
from pipeline.model.intervals import Intervals
from pipeline.store.record import load_model
from pipeline.store.store import Store
from pipeline.study.members import Chosen, Source, assembled
from pipeline.study.plan import make_plan
from pipeline.study.sweep import untracked

QUICK = ["trials=2", "workers=1", "lam_path=false"]


def delivered(data, target, *words):
    values, frames = inputs.read(data, target, None, None)
    exact = {"model=linear", "model=legendre"} & {*words} and "model.solver=gradient" not in words
    steps = [] if exact else ["space.iterations=60"]
    plan = make_plan(compose([*QUICK, *steps, *words], values), frames, resume=False)
    return untracked(plan).model


def model_of(plan, fit):
    """The model that has this fit as its one member."""
    model = assembled(plan, plan.dataset, [Chosen(Source.of(plan), fit)])
    return replace(model, never_negative=plan.split.never_negative)


def table(rows, seed=0):
    """The noise is four times as large in the south."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "idle"])
    frame["south"] = rng.choice(["yes", "no"], rows)
    noise = rng.normal(size=rows) * np.where(frame.south == "yes", 2, 0.5)
    return frame.assign(y=3 * frame.a + frame.b + noise)


@pytest.mark.parametrize(
    "words", ["model=linear", "model=linear validation=loo", "model=plain_mlp refit=true"]
)
def test_importance_and_intervals_are_those_of_the_true_model(words, tmp_path):
    rates = ["space.lr=0.05", "space.width=8", "space.depth=1"] if "mlp" in words else []
    delivered(table(1500), "y", "space.lam=0.01", *words.split(), *rates).save(tmp_path / "model")
    model, new = load_model(tmp_path / "model"), table(4000, seed=1)
    noise = (4 + 0.25) / 2  # shuffling x adds 2·var(x)·slope² to the squared error
    truth = {"a": 18 / noise, "b": 2 / noise, "south": 0, "idle": 0}
    assert model.importance == pytest.approx(truth, rel=0.2, abs=0.03)
    assert [*model.importance][:2] == ["a", "b"]
    found = model.predict(new, 0.9)
    for south, sigma in ("yes", 2), ("no", 0.5):
        own, y = found[new.south == south], new.y[new.south == south]
        assert y.between(own.low, own.high).mean() == pytest.approx(0.9, abs=0.045)
        assert (own.high - own.low).mean() == pytest.approx(2 * 1.645 * sigma, rel=0.25)
    assert found[7:8].equals(model.predict(new[7:8], 0.9))


def test_a_column_that_only_fits_the_training_rows_is_not_important():
    x = np.random.default_rng(0).normal(size=(75, 41))
    model = delivered(x[:, 1:], x[:, 0], "model=linear", "space.lam=1e-6")
    assert np.mean(list(model.importance.values())) < 0.06  # on the training rows it is over 0.1


def fitted(x, y, weight=None):
    encoder = Encoder(tuple(Feature(str(i), i, "number") for i in range(x.shape[1])))
    weight = np.ones(len(y)) if weight is None else weight
    return Intervals.fitted(encoder, x, np.zeros(len(y)), y, np.arange(len(y)), weight)


def test_coverage_holds_for_few_rows_and_many_useless_columns():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        x, y = rng.normal(size=(239, 10)), rng.exponential(size=239) - 1
        low, high = fitted(x[:39], y[:39]).around(x[39:], np.zeros(200), 0.8)
        covered.append(np.mean((low <= y[39:]) & (y[39:] <= high)))
    assert np.mean(covered) == pytest.approx(0.8, abs=0.02)


def test_the_ends_are_weighted_order_statistics():
    x, y = np.zeros((19, 1)), np.arange(-9.0, 10)
    assert_allclose(fitted(x, y * 0).around(x, y, 0.9), [y, y])
    low, high = fitted(x, np.sign(y + 0.5)).around(x[:1], np.zeros(1), 0.9)
    assert (low, high) == pytest.approx((-1, 1))
    assert np.isfinite(fitted(x[:1], y[:1]).scores).all()
    with pytest.raises(InputError, match=r"needs 39 validation residuals.* has 19.* at most 0.9\."):
        fitted(x, y).around(x, y, 0.95)
    y = np.random.default_rng(0).uniform(-1, 1, 4000)  # by weight, P(Y < t) = (1 + t)² / 4
    ends = fitted(np.zeros((4000, 1)), y, 1 + y).around(x[:1], np.zeros(1), 0.9)[:, 0]
    assert_allclose(ends, 2 * np.sqrt([0.05, 0.95]) - 1, atol=0.04)


@pytest.mark.parametrize("metric", ["loss", "rmsle"])
def test_a_target_that_is_never_negative_gets_no_negative_value(metric):
    x = np.linspace(0, 3, 60)[::-1, None]
    y = np.expm1(x[:, 0]) if metric == "rmsle" else x[:, 0]
    model = delivered(x, y, "model=linear", "space.lam=0", f"metric={metric}", "refit=true")
    found, expected = model.predict([[-2.0], [1.0]], 0.8), [0, np.e - 1 if metric == "rmsle" else 1]
    assert_allclose(found, np.transpose([expected] * 3), atol=1e-9)
    assert_allclose(as_module(model)(torch.tensor([[-2.0], [1.0]])).detach(), expected, atol=1e-9)
    signed = delivered(x, x[:, 0] - 1, "model=linear", "space.lam=0")
    assert_allclose(signed.predict([[-2.0]]), -3)


def test_the_threshold_is_stored_and_used(tmp_path):
    frame = table(200).assign(y=lambda frame: frame.y > 3)
    model = delivered(frame, "y", "metric=balanced_error", "refit=true")
    assert len(model.factors) == 2
    replace(model, factors=(1, 4)).save(tmp_path / "model")
    found = load_model(tmp_path / "model").predict(frame)
    assert found.probability_True.between(0.2, 0.5).any()
    assert_array_equal(found.prediction, found.probability_True > 0.2)
    with pytest.raises(InputError, match="holds classes"):
        model.predict(frame, 0.9)


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_kept_cells_are_as_typed_and_pieces_change_nothing(occam, tmp_path, monkeypatch):
    words = [*QUICK, "model=linear"]
    study = pipeline.sweep(table(100), "y", settings=words, store=occam.store)
    ids = ["007", "1.50", "NA", "", "=1+1", "-1e-3", "12345678901234567890"]
    rows = table(7, seed=1).round(2).assign(id=ids, a="1.10", high=0)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    rows.to_parquet(tmp_path / "rows.parquet")
    expected = study.predict(rows, keep=["id", "a"], interval=0.9)
    assert [*expected] == ["id", "a", "prediction", "low", "high"]
    assert study.predict(rows.set_index("id"), keep="id")["id"].tolist() == ids
    assert next(iter(study.importance)) == "a"
    expected.loc[4, "id"] = "'=1+1"
    monkeypatch.setattr(files, "PIECE_CELLS", 45)
    for file in path, tmp_path / "rows.parquet":
        out = occam.run("predict", file, "--keep", "ID", "--keep", "a", "--interval", 0.9)[1]
        assert out.splitlines() == expected.to_csv(index=False).splitlines()

    rows[:2].assign(id=[12, None]).to_excel(tmp_path / "rows.xlsx", index=False)
    out = occam.run("predict", tmp_path / "rows.xlsx", "--keep", "id")[1]
    assert [line.split(",")[0] for line in out.splitlines()] == ["id", "12", ""]

    rows.assign(b=[*rows.b[:6], "many"]).to_csv(tmp_path / "bad.csv", index=False)
    for words, message in [
        ([tmp_path / "bad.csv"], "data row 7"),
        ([path, "--keep", "idd"], "Did you mean"),
        ([path, "--keep", "high", "--interval", 0.9], "its own column 'high'"),
        ([path, "--interval", 90], "between 0 and 1"),
        ([path, "--interval", 0.999], "at most 0.975"),
    ]:
        code, out, err = occam.run("predict", *words)
        assert (code, out, message in err) == (2, "", True), err
    with pytest.raises(InputError, match="Sweep it again"):
        replace(study._model, intervals=None).predict(rows, 0.9)
    study.save_model(tmp_path / "model")
    assert load_model(tmp_path / "model/data/occam").importance == study.importance


def test_a_training_function_has_no_model(occam):
    options = {"space": {"x": [1, 2]}, "trials": 2, "workers": 1, "store": occam.store}
    study = pipeline.sweep(objective=lambda x: x, **options)
    assert study.final is None
    for use in study.module, lambda: study.predict([[1]]):
        with pytest.raises(InputError, match="has no model"):
            use()


@pytest.mark.parametrize(
    ("uri", "public"),
    [
        ("postgresql://me:s3cret@db/x?password=s3cret&port=1", "postgresql://me@db/x?port=1"),
        ("https://s3cret@127.0.0.1:1/mlflow", "https://127.0.0.1:1/mlflow"),
    ],
)
def test_a_pickled_study_holds_no_secret(uri, public, tmp_path, monkeypatch):
    record = SimpleNamespace(name="study")
    monkeypatch.setattr("pipeline.api.study.find_record", lambda *_: record)
    pickled = pickle.dumps(pipeline.Study(record, Store.at(tmp_path, uri), {}))
    assert b"s3cret" not in pickled
    assert pickle.loads(pickled).store == Store.at(tmp_path, public)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert pickle.loads(pickled).store == Store.at(tmp_path, uri)
