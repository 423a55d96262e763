import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import pipeline
from pipeline.api import inputs
from pipeline.api.module import as_module
from pipeline.config.compose import compose
from pipeline.core.trial import Trial
from pipeline.errors import InputError, OccamError
from pipeline.learners.learner import Stack, fit_stack
from pipeline.model.matrix import raw_matrix
from pipeline.search.space import at_share
from pipeline.study.plan import make_plan
from tests.test_delivered import model_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3)) * [1, 10, 0.1]
Y = X @ [1, 0.2, -5] + RNG.normal(size=90)
MIXED = pd.DataFrame(
    {
        "size": np.where(RNG.random(90) < 0.1, np.nan, X[:, 1]),
        "colour": RNG.choice(["red", "green", "blue", None], 90),
        "sold": X[:, 0] > 0,
        "day": pd.date_range("2020-01-01", periods=90, freq="11D"),
        "price": Y,
    }
)


def test_arrays_give_scikit_learns_ridge_and_reproduce(occam):
    settings = {"model": "linear", "sampler": "grid", "workers": 1, "store": occam.store}
    test = X[70:], Y[70:]
    study = pipeline.sweep(
        X[:70], Y[:70], test=test, space={"lam": np.logspace(-1, 2, 4)}, **settings
    )
    ridge = make_pipeline(StandardScaler(), Ridge(study.params["lam"])).fit(X[:70], Y[:70])
    expected = ridge.predict(X[70:])
    np.testing.assert_allclose(study.predict(X[70:])["prediction"], expected)
    np.testing.assert_allclose(study.module()(torch.tensor(X[70:])).detach(), expected)
    assert study.final["E_out"] == pytest.approx(np.mean((expected - Y[70:]) ** 2))
    assert study.trials.set_index("lam")["E_val"].idxmin() == study.params["lam"]

    loaded = pipeline.load(store=occam.store)
    assert loaded.best == study.best == occam("select")["best"]
    assert loaded.name in repr(loaded)
    assert loaded.reproduce(X[:70], Y[:70], test=test, workers=1)["identical"]
    with pytest.raises(InputError, match="data from Python"):
        loaded.reproduce()
    with pytest.raises(OccamError, match="data has changed"):
        loaded.reproduce(X[:70], Y[:70] + 1, test=test)
    other = pipeline.load(store=occam.store, rule="one_se")
    assert other.best["trial"] != study.best["trial"]
    with pytest.raises(InputError, match="another trial"):
        other.predict(X)


def test_a_frame_its_columns_and_its_file_are_one_study(occam, tmp_path):
    frame = MIXED.round({"size": 3, "price": 3}).set_axis(range(100, 190))
    frame.to_csv(tmp_path / "table.csv", index=False)
    words = ["model=linear", "trials=3", "workers=1", f"store={occam.store}"]
    study = pipeline.sweep(frame, "price", settings=words)
    apart = pipeline.sweep(frame.drop(columns="price"), frame["price"], settings=" ".join(words))
    filed = pipeline.sweep(tmp_path / "table.csv", "price", settings=words)
    assert study.name == apart.name == filed.name
    predicted = study.predict(frame.tail(4))
    assert list(predicted.index) == [186, 187, 188, 189]
    encoded = study.encode(frame.tail(4))
    assert encoded.shape == (4, len(study.columns))
    np.testing.assert_allclose(study.module()(encoded).detach(), predicted["prediction"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y[:5]), "one value for each of X's 90 rows"),
        ((X, X), "got 90 by 3"),
        ((np.zeros((20, 2, 2)), Y[:20]), "2-D array"),
        ((MIXED,), "target"),
        ((MIXED, "prize"), "Did you mean 'price'"),
        ((MIXED, MIXED["price"]), "X holds the target"),
        ((MIXED[["size"]], MIXED["price"][::-1]), "different orders"),
        (("diabtes",), "Did you mean 'diabetes'"),
        ((["trials=3"],), "go under settings"),
        (("rows.csv", Y), "name a column"),
    ],
)
def test_bad_data_is_refused(arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        pipeline.sweep(*arguments, store=tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_rows_for_a_study_on_a_named_set_are_refused(tmp_path):
    with pytest.raises(InputError, match="table"):
        pipeline.sweep("sine", test=(X, Y), store=tmp_path)


@pytest.mark.parametrize("convert", [list, torch.tensor, pd.DataFrame])
def test_other_containers_read_as_arrays(convert):
    _, frames = inputs.read(convert(X), convert(Y), None, None)
    np.testing.assert_array_equal(frames["data"], np.column_stack([X, Y]))


def own(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 5), nn.BatchNorm1d(5), nn.Dropout(), nn.Linear(5, outputs)
    )


CLASSES = MIXED.assign(price=pd.cut(Y, 3, labels=["low", "mid", "high"]).astype(str))
CURVE = pd.DataFrame({"size": X[:, 1], "price": Y})


@pytest.mark.parametrize(
    ("frame", "values"),
    [
        *((f, {"model": m}) for f in (MIXED, CLASSES) for m in ("mlp", "plain_mlp", "linear", own)),
        (MIXED, {"model": "mlp", "space.depth": 0}),
        (CLASSES, {"model": own, "model.copies": 2}),
        (CURVE, {"model": "legendre"}),
        (CURVE, {"model": "legendre", "space.order": 0}),
        (CURVE, {"model": "legendre", "model.solver": "gradient"}),
    ],
)
def test_the_module_equals_predict(frame, values):
    settings = compose(["data=table", "data.target=price"], values)
    plan = make_plan(settings, {"data": frame})
    params = {key: at_share(dimension, 0.5) for key, dimension in plan.settings.space.items()}
    params |= {} if plan.settings.model.closed_form else {"iterations": 20}
    (fit,) = fit_stack(Stack(plan.learner, (Trial(0, params),)), plan.split)
    model = model_of(plan, fit)
    rows = frame.head(20).assign(colour=["red", "mauve", None, "blue"] * 5)
    state, module = torch.get_rng_state(), as_module(model)
    assert torch.equal(state, torch.get_rng_state())
    saved = io.BytesIO()
    torch.save(module, saved)
    module = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)

    outputs = module(torch.tensor(raw_matrix(model.schema, rows))).detach()
    predicted = model.predict(rows)
    if model.schema.classes:
        np.testing.assert_allclose(outputs.exp(), predicted.iloc[:, 1:], atol=1e-5)
    else:
        np.testing.assert_allclose(outputs, predicted["prediction"], rtol=1e-5, atol=1e-5)


SCRIPT = """
import json, logging, os, random, signal, sys, warnings
import pipeline
assert "numpy" not in sys.modules
import hydra, mlflow, numpy as np, optuna, threadpoolctl, torch
from hydra.core.global_hydra import GlobalHydra
from torch import nn

print("the script starts")
logging.basicConfig(filename="own.log", level=logging.INFO)
mlflow.set_tracking_uri("sqlite:///own.db")
del os.environ["MLFLOW_TRACKING_URI"]
mlflow.start_run()
hydra.initialize(version_base=None)
torch.set_num_threads(3)
torch.set_grad_enabled(False)
pools = threadpoolctl.ThreadpoolController()

def state():
    return {
        "environment": dict(os.environ),
        "threads": [torch.get_num_threads(), pools.info()],
        "random": [random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]],
        "torch": [torch.get_rng_state().tolist(), torch.is_grad_enabled()],
        "logging": [logging.root.level, *logging.root.handlers, optuna.logging.get_verbosity()],
        "loggers": [logging.getLogger(name).level for name in ("mlflow.store.db.utils", "alembic")],
        "mlflow": [mlflow.active_run().info.run_id, mlflow.get_tracking_uri()],
        "run": mlflow.get_run(mlflow.active_run().info.run_id).to_dictionary(),
        "hydra": GlobalHydra.instance().hydra,
        "process": [os.getcwd(), sys.path[:], *map(signal.getsignal, (2, 15))],
    }

class Net(nn.Sequential):
    def __init__(self, inputs, outputs, hidden):
        super().__init__(nn.Linear(inputs, hidden), nn.Dropout(RATE), nn.Linear(hidden, outputs))

RATE = 0.1
X = np.random.rand(40, 2)
before = state()
study = pipeline.sweep(
    X, X[:, 0] > 0.5, model=Net, regularizer=lambda w: w.abs(), trials=2, workers=1, lam_path=False,
    space={"hidden": [2, 3], "iterations": 5}, store=sys.argv[1],
)
again = pipeline.load(store=sys.argv[1], model=Net)
assert again.predict(X).equals(study.predict(X)) and len(again.trials) == 2
assert again.module()(again.encode(X)).shape == (40, len(again.classes)) == (40, 2)
after = state()
logging.info("still logging")
print(json.dumps([key for key in before if before[key] != after[key]]))
"""


def test_a_script_with_no_main_guard_keeps_all_its_own_state(occam, tmp_path, empty_database):
    (tmp_path / "own.db").write_bytes(empty_database.read_bytes())
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", occam.store]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).count("the script starts") == 1
    assert json.loads(done.stdout.splitlines()[-1]) == []
    assert "still logging" in (tmp_path / "own.log").read_text()
