import copy
import functools
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import pipeline
from pipeline.api.module import as_module
from pipeline.config.code import load
from pipeline.config.compose import compose
from pipeline.core.trial import Trial
from pipeline.errors import InputError
from pipeline.learners.learner import Stack, fit_stack
from pipeline.learners.training.job import member_rng
from pipeline.learners.training.stacked.modules import seeded
from pipeline.learners.training.stacked.passes import InTurn
from pipeline.model.matrix import raw_matrix
from pipeline.study.plan import make_plan
from pipeline.tracking.database import load_mlflow
from tests.test_delivered import model_of

PARAMS = {"lam": 0.5, "lr": 0.02, "iterations": 12}


def normed(inputs, outputs, hidden=6, dropout=0.0):
    layers = nn.Linear(inputs, hidden, bias=False), nn.BatchNorm1d(hidden), nn.Tanh()
    return nn.Sequential(*layers, nn.Dropout(dropout), nn.Linear(hidden, outputs))


class Recurrent(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.lstm, self.head = nn.LSTM(1, 3, batch_first=True), nn.Linear(3, outputs)

    def forward(self, x):
        return self.head(self.lstm(x.view(len(x), -1, 1))[0][:, -1])


class Awkward(nn.Module):
    """Branches on its data, and has tied, frozen, unused and constrained weights."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.head = nn.LazyLinear(4), nn.Linear(4, outputs)
        self.a, self.b, self.frozen, self.unused = (nn.Linear(4, 4) for _ in range(4))
        self.b.weight = self.a.weight
        self.frozen.requires_grad_(False)
        self.register_buffer("mask", torch.tensor([0, 0, 0, -torch.inf]))
        self.register_buffer("passes", torch.zeros(()))

    def forward(self, x):
        if self.training:
            self.passes = self.passes + 1
            self.head.weight.data = self.head.weight.data.clamp(-0.3, 0.3)
        h = self.first(x if x.isfinite().all() else 0 * x)
        return self.head(self.frozen(self.b(self.a(h)) + (h + self.mask).softmax(1))).squeeze(1)


class Closure(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer = nn.Linear(inputs, outputs)
        self.through = lambda x: self.layer(x)

    def forward(self, x):
        return self.through(x)


def planned(n=40, **values):
    data = {"data": lambda x: x[:, 0] * x[:, 1], "data.inputs": 2, "data.n": n}
    fixed = {"model.precision": "float64", "model.schedule": "constant", "stopping": "none"}
    return make_plan(compose(values=data | fixed | values))


def fitted(plan, *trials):
    return fit_stack(Stack(plan.learner, trials), plan.split)


def plain_loop(build, fold, number, rows, steps, penalty=torch.square):
    with seeded(int(member_rng(0, number, fold).integers(2**32))):
        module = build(2, 1).double()
        module.eval()(torch.zeros(2, 2).double())
    x, y = torch.tensor(rows.x), torch.tensor(rows.y)
    trained = [p for p in module.parameters() if p.requires_grad]
    norms = [m for m in module.modules() if isinstance(m, nn.BatchNorm1d)]
    free = {id(p) for norm in norms for p in norm.parameters()}
    optimizer = torch.optim.Adam(trained, PARAMS["lr"])
    for _ in range(steps):
        optimizer.zero_grad()
        error = (module.train()(x).ravel() - y).square().mean()
        omega = sum(penalty(p).sum() for p in trained if id(p) not in free)
        (error + PARAMS["lam"] / len(x) * omega).backward()
        optimizer.step()
    return module.eval()


def assert_matches_plain_loop(plan, fit, build, **options):
    ours, errors = as_module(model_of(plan, fit)).members, []
    for f, fold in enumerate(plan.split.folds):
        plain = plain_loop(build, f, fit.score.trial.number, fold.train, fit.score.step, **options)
        torch.testing.assert_close(ours[f].state_dict(), plain.state_dict(), rtol=1e-7, atol=1e-9)
        predicted = plain(torch.tensor(fold.val.x)).detach().numpy().ravel()
        errors.append(np.mean((predicted - fold.val.y) ** 2))
    assert fit.metrics["E_val"] == pytest.approx(np.mean(errors), rel=1e-7)


@pytest.mark.parametrize(
    ("build", "n", "vmap", "stacked"),
    [
        (normed, 40, True, True),
        (normed, 40, False, False),
        (normed, 42, True, False),  # folds of unequal size, so some are padded
        (Recurrent, 40, True, None),  # stacked or not, as this torch allows
        (Awkward, 40, True, False),
        (Closure, 40, True, True),
        (Closure, 40, False, False),
    ],
)
def test_each_member_matches_a_plain_torch_loop(build, n, vmap, stacked, monkeypatch):
    singly, save = [], InTurn.save
    monkeypatch.setattr(InTurn, "save", lambda self: (singly.append(1), save(self)))
    plan = planned(n, model=build, **{"model.vmap": vmap})
    (fit,) = fitted(plan, Trial(3, PARAMS))
    assert stacked in (None, not singly)
    assert_matches_plain_loop(plan, fit, build)


def test_a_module_that_the_function_only_hands_on_is_copied_for_each_member():
    backbone = nn.Linear(2, 1)
    before = copy.deepcopy(backbone)
    plan = planned(model=lambda inputs, outputs: backbone, **{"model.vmap": False})
    (fit,) = fitted(plan, Trial(0, PARAMS))
    assert_matches_plain_loop(plan, fit, lambda *_: copy.deepcopy(before))
    torch.testing.assert_close(backbone.state_dict(), before.state_dict())


def test_inputs_keep_the_order_of_the_columns_and_the_order_is_part_of_the_study():
    x = np.random.default_rng(0).normal(size=(30, 5))
    x[:, 1], x[:, 2], x[::3, 3] = 0, x[:, 2] > 0, np.nan
    frame = pd.DataFrame(x, columns=list("abcde")).assign(y=x[:, 0] ** 2)
    values = {"model": nn.Linear, "model.scaling": "none"}
    settings = compose(["data=table", "data.target=y"], values)
    plan = make_plan(settings, {"data": frame})
    encoded = plan.encoders[0].transform(raw_matrix(plan.dataset.schema, frame), "float64")
    np.testing.assert_array_equal(encoded[:, [0, 1, 2, 4]], x[:, [0, 1, 2, 4]])
    np.testing.assert_array_equal(encoded[:, 5:], np.isnan(x[:, 3:4]))
    assert make_plan(settings, {"data": frame[list("ebcday")]}).name != plan.name


def test_early_stopping_restores_batch_statistics_with_the_weights():
    plan = planned(model=normed, stopping="early", **{"data.noise_variance": 2.0})
    (fit,) = fitted(plan, Trial(0, PARAMS | {"iterations": 150}))
    assert fit.score.step < fit.score.steps[-1]
    assert_matches_plain_loop(plan, fit, normed)


@pytest.mark.parametrize("vmap", [True, False])
def test_dropout_of_inputs_finds_its_ridge_solution_and_is_off_at_checkpoints(vmap):
    def build(inputs, outputs):
        return nn.Sequential(nn.Dropout(0.5), nn.Linear(inputs, outputs, bias=False))

    settings = {"model.vmap": vmap, "model.schedule": "cosine", "validation.folds": 3}
    plan = planned(300, model=build, data=lambda x: x @ [2, -1], **settings)
    (fit,) = fitted(plan, Trial(0, {"lam": 0, "lr": 0.05, "iterations": 400}))
    errors = []
    for fold, w in zip(plan.split.folds, fit.weights["weights"], strict=True):
        gram = fold.train.x.T @ fold.train.x
        exact = np.linalg.solve(gram + np.diag(gram.diagonal()), fold.train.x.T @ fold.train.y)
        np.testing.assert_allclose(w, exact, atol=0.07)
        errors.append(np.mean((fold.val.x @ w - fold.val.y) ** 2))
    assert fit.metrics["E_val"] == pytest.approx(np.mean(errors))


def test_a_trial_depends_on_neither_its_neighbours_nor_the_global_seed():
    values = {"model.batch_size": 8, "model.precision": "float32", "space.dropout": 0.3}
    plan, params = planned(model=normed, **values), PARAMS | {"dropout": 0.3}
    torch.manual_seed(1)
    (alone,) = fitted(plan, Trial(1, params))
    torch.manual_seed(2)
    other, among, _ = fitted(
        plan, Trial(0, params), Trial(1, params), Trial(2, params | {"lr": 1e30})
    )
    np.testing.assert_array_equal(alone.weights["weights"], among.weights["weights"])
    assert alone.metrics == among.metrics != other.metrics


def test_custom_penalty_matches_a_plain_loop():
    def smooth(w, knee):
        return (w * w + knee).sqrt()

    plan = planned(model=normed, regularizer=smooth, space={"knee": 0.1})
    (fit,) = fitted(plan, Trial(0, PARAMS | {"knee": 0.1}))
    assert_matches_plain_loop(plan, fit, normed, penalty=lambda w: smooth(w, 0.1))


def test_custom_penalty_in_our_network_equals_the_built_in_one_and_ignores_neighbours():
    params = PARAMS | {"depth": 1, "width": 5, "beta": 0.3}
    common = {"model": "plain_mlp", "space.beta": 0.3}
    own = planned(regularizer=lambda w, beta: w**2 / (beta**2 + w**2), **common)
    (expected,) = fitted(planned(regularizer="weight_elimination", **common), Trial(1, params))
    assert fitted(own, Trial(1, params))[0].metrics == pytest.approx(expected.metrics)

    plan = planned(regularizer=lambda w: w.abs().sqrt() + w.cosh().log(), model="plain_mlp")
    among = fitted(plan, Trial(0, params), Trial(1, params))[1]
    assert among.metrics == fitted(plan, Trial(1, params))[0].metrics != {}


@pytest.mark.parametrize("inputs", [1, 3])
def test_custom_target_has_its_true_E_out(inputs):
    values = {"data.inputs": inputs, "data.noise_variance": 0.2, "regularizer.biases": True}
    plan = make_plan(compose(values={"data": lambda x: x.sum(1), "model": "linear"} | values))
    (fit,) = fitted(plan, Trial(0, {"lam": 1e20}))  # predicts 0, and E[f²] = inputs / 3
    assert fit.metrics["E_out"] == pytest.approx(inputs / 3 + 0.2, rel=1e-3)


class AlwaysDrops(nn.Linear):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x))


def unseeded(inputs, outputs):
    layer = nn.Linear(inputs, outputs)
    nn.init.constant_(layer.bias, np.random.default_rng().normal())
    return layer


def breaks_when_wide(inputs, outputs, hidden):
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Linear(min(hidden, 8), outputs))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": "custom"}, "Add model.build=FILE.py:FUNCTION"),
        ({"model.build": "a.py:f"}, "Add model=custom"),
        ({"model": "custom", "model.build": "absent.py:f"}, "there is no file"),
        ({"model": "custom", "model.build": "absent.py"}, "Write FILE.py:FUNCTION"),
        ({"model": "custom", "model.build": "not_a_module:f"}, "No module named"),
        ({"model": "custom", "model.build": "torch.nn:Lineer"}, "Did you mean 'Linear'"),
        ({"model": nn.Linear(1, 1)}, "must be a function or a class"),
        ({"model": lambda params: None}, r"must take the arguments \(inputs, outputs"),
        ({"model": lambda i, o: None}, "must return a torch.nn.Module"),
        ({"model": lambda i, o: nn.ReLU()}, "no parameters"),
        ({"model": lambda i, o: nn.Linear(i, 3)}, r"must map \[rows, 1\] to \[rows, 1\]"),
        ({"model": lambda i, o: AlwaysDrops(i, o)}, "training=self.training"),
        ({"model": lambda i, o: 1 / 0}, r"(?s)test_custom_code.py.*1 / 0.*ZeroDivisionError"),
        ({"model": lambda i, o: 1 / 0}, r'outputs=1:\n  File "[^"]*test_custom_code.py"'),
        ({"model": breaks_when_wide}, "Add space.hidden="),
        ({"model": breaks_when_wide, "space.hidden": [4, 16, 8]}, "hidden=16"),
        ({"model": normed, "space.droput": 0.1}, "Did you mean 'dropout'"),
        ({"model": normed, "model.batch_size": 1}, "more than 1 value per channel"),
        ({"model": normed, "regularizer": "tikhonov"}, "model=custom has none"),
        ({"regularizer": lambda w: w.abs().sum()}, "each weight's own penalty"),
        ({"regularizer": lambda w, p: w, "space.p": "a,b"}, "take numbers"),
        ({"regularizer": lambda w, lam: lam * w}, "multiplies by λ/N itself"),
        ({"model": unseeded}, "one seed must give one set"),
        ({"data": lambda x: x.sum()}, "one finite number for each row"),
        ({"sampler": normed}, "sampler cannot be a function"),
    ],
)
def test_faults_are_explained_before_anything_is_written(values, message, tmp_path):
    with pytest.raises(InputError, match=message):
        pipeline.sweep(settings=values, store=tmp_path / "store")
    assert not (tmp_path / "store").exists()


SOURCE = """
from __future__ import annotations
from dataclasses import dataclass
from functools import cache
from pathlib import Path
import numpy as np
from torch import nn
import my_layers

Path(__file__).with_name("imported").touch()

@dataclass
class Sizes:
    extra: int = 1

@cache
def extra():
    return Sizes().extra

def build(inputs, outputs, hidden, act="Tanh"):
    hidden += extra()
    return nn.Sequential(my_layers.Block(inputs, hidden, act), nn.Linear(hidden, outputs))

def lasso(w):
    return w.abs()

def bump(x):
    return np.exp(-4 * x**2)
"""
LAYERS = """
from torch import nn
RATE = 0.1

class Block(nn.Sequential):
    def __init__(self, inputs, hidden, act):
        super().__init__(nn.Linear(inputs, hidden), getattr(nn, act)(), nn.Dropout(RATE))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "my_layers.py").write_text(LAYERS)
    yield tmp_path
    for name in "mine", "my_layers":
        sys.modules.pop(name, None)


def test_the_digest_follows_what_the_function_uses(folder):
    def digest(source=SOURCE, layers=LAYERS, named="mine.py:build"):
        (folder / "mine.py").write_text(source)
        (folder / "my_layers.py").write_text(layers)
        sys.modules.pop("my_layers", None)
        return load("model", named).digest

    first = digest()
    assert digest(named="mine:build") == first
    assert digest(f"# a note\n{SOURCE}".replace("w.abs()", "w * w")) == first
    changed = [
        digest(SOURCE.replace('"Tanh"', '"ReLU"')),
        digest(SOURCE.replace("int = 1", "int = 2")),
        digest(layers=LAYERS.replace("0.1", "0.2")),
        digest(layers=LAYERS.replace("Dropout", "AlphaDropout")),
    ]
    assert len({first, *changed}) == 5


def test_the_digest_tells_closures_and_lambdas_apart():
    def closure(value):
        return lambda x: x * value

    values = (
        1,
        2,
        np.arange(3),
        np.arange(1, 4),
        torch.ones(2),
        {"a": [1]},
        {"a": [2]},
        np.sin,
        np.cos,
    )
    functions = [*map(closure, values), lambda x: x + 1, lambda x: x + 2, closure(np.sinh)]
    functions += [closure(functools.cache(closure(value))) for value in (1, 2)]
    assert len({load("data", f).digest for f in functions}) == len(functions)
    assert load("data", closure(np.arange(3))) == load("data", closure(np.arange(3)))


def test_custom_code_runs_through_every_command_and_only_when_named(occam, folder):
    code = [
        "model.build=mine.py:build",
        "regularizer.penalty=mine.py:lasso",
        "data.function=mine.py:bump",
    ]
    words = ["model=custom", "regularizer=custom", "data=custom", *code, "workers=1"]
    words += ["space.hidden=range(2,6)", "space.act=Tanh,ReLU", "space.iterations=10"]
    words += ["lam_path=false", "sampler.wave=2", "stopping.checkpoints=3"]
    first = occam("sweep", *words, "trials=3")
    assert set(first["best"]["params"]) == {"lam", "iterations", "lr", "hidden", "act"}
    pd.DataFrame({"x": [0.0, 0.5]}).to_csv("rows.csv", index=False)

    (folder / "imported").unlink()
    assert occam("select")["best"] == first["best"]
    assert " ".join([code[2], *code[:2]]) in occam.run("select")[1]
    assert occam("report")["report"]
    assert occam("studies")["studies"][0]["model"] == "custom"
    for command in ["predict", "rows.csv"], ["reproduce"], ["reproduce", code[0]]:
        assert not (folder / "imported").exists()
        status, _, err = occam.run(*command)
        assert status == 2
        assert "imports nothing that a store names" in err
    (folder / "imported").unlink()
    study = pipeline.load(store=occam.store)
    assert len(study.trials) == 3
    with pytest.raises(InputError, match=r"model.build=mine.py:build"):
        study.module()
    mlflow = load_mlflow()
    served = mlflow.pyfunc.load_model(study.record.files("model"))
    with pytest.raises(mlflow.MlflowException, match=r"needs your own code.*model\.build"):
        served.predict(pd.read_csv("rows.csv"))
    assert not (folder / "imported").exists()

    (folder / "mine.py").rename("moved.py")
    moved = [word.replace("mine.py", "moved.py") for word in code]
    assert occam("reproduce", *moved, "workers=1")["identical"]
    assert occam("sweep", *words, *moved, "trials=3")["study"] == first["study"]
    occam("predict", "rows.csv", "-o", "out.csv", moved[0])
    study = pipeline.load(store=occam.store, model="moved.py:build")
    outputs = study.module()(torch.tensor([[0.0], [0.5]])).detach()
    np.testing.assert_allclose(outputs, pd.read_csv("out.csv")["prediction"], atol=1e-6)

    (folder / "moved.py").write_text(SOURCE.replace("hidden +=", "hidden *="))
    status, _, err = occam.run("predict", "rows.csv", moved[0])
    assert status == 2
    assert "not the code that the study ran with" in err
