"""The contract of both trainers: each member is the same network trained alone in plain torch."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from pipeline.core.settings.code import Code
from pipeline.core.settings.loss import CustomLoss, HuberLoss, Loss, QuantileLoss
from pipeline.core.settings.search import Stopping
from pipeline.core.split import Fold, Rows
from pipeline.core.trial import Trial
from pipeline.learners.learner import Limits, Stack, fit_stack
from pipeline.learners.mlp import MLP
from pipeline.learners.training.compiled.trainer import CompiledTrainer
from pipeline.learners.training.job import Shuffle, member_rng
from pipeline.learners.training.network import Trainable
from pipeline.learners.training.penalties import L2, WeightElimination
from pipeline.model.links import Link

# In float32 a network on the CPU is compiled, and in float64 it is stacked in torch.
each_trainer = pytest.mark.parametrize(
    "precision", ["float32", "float64"], ids=["compiled", "stacked"]
)
RICH = {"activation": "silu", "embedding": 2, "gates": True}
MIXED = [  # depth, width, λ, iterations, lr
    (1, 5, 0.0, 30, 0.05),
    (3, 7, 0.5, 17, 0.02),
    (1, 5, 2.0, 11, 0.01),
    (2, 16, 0.01, 25, 0.03),
    (0, 1, 1.0, 9, 0.1),
]
TO_THE_END = Stopping(checkpoints=4)


def trials(rows=MIXED):
    keys = ("depth", "width", "lam", "iterations", "lr")
    return tuple(Trial(i, dict(zip(keys, row, strict=True))) for i, row in enumerate(rows))


def learner(stopping=TO_THE_END, biases=True, **model):
    model = {"scaling": "none", "precision": "float64", "batch_size": "full"} | model
    return MLP(**model).learner(L2(biases=biases), stopping, seed=3)


class Alone(nn.Module):
    """The same network in torch.nn, from the same first weights."""

    def __init__(self, net, start):
        super().__init__()
        self.net = net
        self.layers = nn.ModuleList()
        rest = torch.tensor(start)
        for fan_in, fan_out in net.layers:
            matrix, rest = (
                rest[: fan_out * (fan_in + 1)].view(fan_out, -1),
                rest[fan_out * (fan_in + 1) :],
            )
            layer = nn.Linear(matrix.shape[1] - 1, len(matrix), dtype=torch.float64)
            layer.load_state_dict({"weight": matrix[:, :-1], "bias": matrix[:, -1]})
            self.layers.append(layer)
        waves = start[len(start) - 2 * net.numeric * net.embedding :]
        self.gates = nn.Parameter(torch.ones(self.layers[0].in_features + 1).double(), net.gates)
        self.waves = nn.Parameter(torch.tensor(waves).reshape(net.numeric, net.embedding, 2))

    def forward(self, x):
        phase = x[:, : self.net.numeric, None] * self.waves[..., 0] + self.waves[..., 1]
        h = torch.cat([x, phase.sin().flatten(1)], dim=1)
        first = self.layers[0]
        a = nn.functional.linear(h * self.gates[:-1], first.weight, first.bias * self.gates[-1])
        for layer in self.layers[1:]:
            a = layer(a.relu() if self.net.activation == "relu" else nn.SiLU()(2 * a))
        return a

    def loss(self, x, y):
        out, y = self(torch.tensor(x)), torch.tensor(y)
        if self.net.outputs == 1:
            return nn.functional.mse_loss(out[:, 0], y)
        return nn.functional.cross_entropy(out, y.long())

    def flat(self):
        parts = [torch.cat([one.weight, one.bias[:, None]], 1).ravel() for one in self.layers]
        return (
            torch.cat([*parts, *[self.gates] * self.net.gates, self.waves.ravel()]).detach().numpy()
        )


def train_alone(learner, trial, split, f, copy=0, error=None):
    model, params, rows = learner.model, trial.params, split.folds[f].train
    net = model.architecture(params, split.sizes)
    rng = member_rng(learner.seed, trial.number, f, copy)
    alone, order = Alone(net, net.initial(rng, params)), Shuffle(len(rows), rng)
    if model.optimizer in ("sgd", "momentum"):
        momentum = model.momentum * (model.optimizer == "momentum")
        optimizer = torch.optim.SGD(alone.parameters(), params["lr"], momentum)
    elif model.optimizer == "adamw":
        decay = 2 * params["lam"] / len(rows)
        optimizer = torch.optim.AdamW(alone.parameters(), params["lr"], weight_decay=decay)
    else:
        optimizer = torch.optim.Adam(alone.parameters(), params["lr"], (0.9, model.beta2))
    penalised = [
        p for name, p in alone.layers.named_parameters() if learner.penalty.biases or p.ndim > 1
    ]
    for step in range(params["iterations"]):
        if model.schedule == "cosine":
            done = (step + 0.5) / params["iterations"]
            factor = min(1, 20 * done) * np.cos(np.pi * done / 2) ** 2
            optimizer.param_groups[0]["lr"] = params["lr"] * factor
        batch = slice(None) if model.batch_size == "full" else order.draw(model.batch_size)
        gates = alone.gates[: None if learner.penalty.biases else -1]
        penalty = params["lam"] / len(rows) * sum((p**2).sum() for p in [*penalised, gates])
        optimizer.zero_grad()
        loss = error(alone, rows.take(batch)) if error else alone.loss(rows.x[batch], rows.y[batch])
        (loss + penalty * (model.optimizer != "adamw")).backward()
        optimizer.step()
    return alone


@each_trainer
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("batch_size", ["full", 6])
# With zero_start, a class of exactly 1/classes of a batch has a gradient of mere rounding error,
# which Adam would blow up. No batch here divides by 7.
@pytest.mark.parametrize("classes", [0, 7])
@pytest.mark.parametrize(
    "style",
    [
        {},
        {
            "activation": "silu",
            "embedding": 2,
            "gates": True,
            "zero_start": True,
            "schedule": "cosine",
            "beta2": 0.95,
            "biases": False,
        },
    ],
    ids=["plain", "mlp"],
)
def test_each_member_of_a_mixed_stack_matches_torch_alone(
    make_split, precision, optimizer, batch_size, classes, style
):
    split, how = (
        make_split(classes=classes),
        learner(optimizer=optimizer, batch_size=batch_size, precision=precision, **style),
    )
    tolerance = 2e-4 if precision == "float32" else 1e-8
    for fit in fit_stack(Stack(how, trials()), split):
        alone = [train_alone(how, fit.score.trial, split, f) for f in range(3)]
        np.testing.assert_allclose(
            fit.weights["weights"], [a.flat() for a in alone], atol=tolerance
        )
        for key, part in ("E_in", "train"), ("E_val", "val"), ("E_out", "test"):
            rows = [getattr(fold, part) for fold in split.folds]
            errors = [a.loss(r.x, r.y).item() for a, r in zip(alone, rows, strict=True)]
            assert fit.metrics[key] == pytest.approx(np.mean(errors), rel=10 * tolerance)


@each_trainer
def test_swept_settings_and_every_optimizer_match_torch_alone(make_split, precision):
    swept = [
        {"optimizer": "momentum", "momentum": 0.7, "activation": "silu", "batch_size": 6},
        {"optimizer": "adamw", "schedule": "cosine"},
        {"beta2": 0.9, "gates": True, "embedding": 2},
    ]
    (base,), split = trials([(2, 5, 2.0, 15, 0.03)]), make_split()
    how = learner(precision=precision)
    stack = tuple(Trial(n, base.params | own) for n, own in enumerate(swept))
    for own, fit in zip(swept, fit_stack(Stack(how, stack), split), strict=True):
        fixed = learner(**own)
        alone = train_alone(fixed, replace(fit.score.trial, params=base.params), split, 0)
        np.testing.assert_allclose(fit.weights["weights"][0], alone.flat(), atol=2e-5)
        assert fit.metrics["parameters"] == len(alone.flat())


def cubed(predictions, targets):
    return (predictions - targets).abs() ** 3 / targets


def pinball(predictions, targets):
    return torch.maximum(0.8 * (targets - predictions), 0.2 * (predictions - targets))


LOSSES = {  # with the same in plain torch, and the power of the target's scale that it has
    "squared": (Loss(), lambda p, y: (p - y) ** 2, 2),
    "squared_log": (Loss(kind="squared_log"), lambda p, y: (p - y.log1p()) ** 2, 2),
    "absolute": (Loss(kind="absolute"), partial(functional.l1_loss, reduction="none"), 1),
    "huber": (HuberLoss(delta=4), partial(functional.huber_loss, delta=4, reduction="none"), 2),
    "quantile": (QuantileLoss(level=0.8), pinball, 1),
    "custom": (CustomLoss(function="x:cubed", source=Code("", cubed)), cubed, None),
}


def weighted(split, change=lambda y: y):
    def weigh(rows):
        return Rows(rows.x, change(rows.y), 0.2 + np.abs(rows.x[:, 1]))

    folds = (Fold(*map(weigh, (f.train, f.val, f.test)), f.val_block) for f in split.folds)
    return replace(split, folds=tuple(folds))


@each_trainer
@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_on_weighted_rows_matches_torch_alone(make_split, precision, name):
    loss, each_row, power = LOSSES[name]
    split = replace(weighted(make_split(), lambda y: 50 + 9 * y), loss=loss)
    how = learner(optimizer="sgd", batch_size=6, scaling="standard", precision=precision)
    (fit,) = fit_stack(Stack(how, trials([(1, 5, 0.5, 12, 0.05)])), split)
    errors = []
    for f, fold in enumerate(split.folds):
        y = np.log1p(fold.train.y) if name == "squared_log" else fold.train.y
        shift = np.average(y, weights=fold.train.weight)
        scale = np.sqrt(np.cov(y, aweights=fold.train.weight, ddof=0))
        unit = (
            scale**power if power else np.mean((3 * (y - shift) ** 2 / y) ** 2) ** 0.5 * scale / 2
        )

        def error(alone, rows, shift=shift, scale=scale, unit=unit):
            predictions = alone(torch.tensor(rows.x))[:, 0] * scale + shift
            losses = each_row(predictions, torch.tensor(rows.y))
            return (losses * torch.tensor(rows.weight)).mean() / unit

        alone = train_alone(how, fit.score.trial, split, f, error=error)
        np.testing.assert_allclose(fit.weights["weights"][f], alone.flat(), atol=1e-5)
        errors.append(error(alone, fold.test).item() * unit / fold.test.weight.mean())
    assert fit.metrics["E_out"] == pytest.approx(np.mean(errors), rel=1e-4)


@each_trainer
@pytest.mark.parametrize("classes", [0, 3])
def test_whole_weights_train_as_repeated_rows(make_split, precision, classes):
    split = make_split(rows=300, folds=2, classes=classes)
    fold, how = split.folds[0], learner(scaling="standard", precision=precision)
    counts = np.arange(len(fold.train)) % 3 + 1
    once = replace(fold.train, weight=counts / counts.mean())
    repeated = fold.train.take(np.arange(len(counts)).repeat(counts))
    weights = []
    for rows in once, repeated:  # at the same λ/N
        stack = Stack(how, trials([(1, 5, len(rows) / 100, 10, 0.05)]))
        (fit,) = fit_stack(stack, replace(split, folds=(replace(fold, train=rows),)))
        weights.append(fit.weights["weights"])
    np.testing.assert_allclose(*weights, atol=1e-5)


@each_trainer
def test_copies_train_apart_and_predict_as_their_mean(make_split, precision):
    split, how = make_split(), learner(copies=2, batch_size=6, precision=precision)
    (fit,) = fit_stack(Stack(how, trials(MIXED[1:2])), split)
    errors = []
    for f, fold in enumerate(split.folds):
        copies = [train_alone(how, fit.score.trial, split, f, copy) for copy in range(2)]
        mean = sum(copy(torch.tensor(fold.val.x)) for copy in copies).detach().numpy()[:, 0] / 2
        errors.append(np.mean((mean - fold.val.y) ** 2))
    assert fit.metrics["E_val"] == pytest.approx(np.mean(errors), rel=1e-5)


def test_one_sgd_step_is_the_weight_decay_formula(make_split):
    split, lam, lr = make_split(), 0.7, 0.1
    (fit,) = fit_stack(Stack(learner(optimizer="sgd"), trials([(2, 4, lam, 1, lr)])), split)
    net, rows = Trainable(3, 1, 2, 4), split.folds[0].train
    w = net.initial(member_rng(3, 0, 0), {})
    alone = Alone(net, w)
    alone.loss(rows.x, rows.y).backward()
    gradient = np.concatenate(
        [torch.cat([one.weight.grad, one.bias.grad[:, None]], 1).ravel() for one in alone.layers]
    )
    expected = w * (1 - 2 * lr * lam / len(rows)) - lr * gradient
    np.testing.assert_allclose(fit.weights["weights"][0], expected, atol=1e-14)


@each_trainer
@pytest.mark.parametrize("batch_size", ["full", 5])
@pytest.mark.parametrize(
    "style",
    [{}, {"activation": "silu", "embedding": 3, "gates": True, "copies": 2, "dropout": 0.2}],
)
def test_neighbours_change_no_bit_even_when_one_is_nan(make_split, precision, batch_size, style):
    split = make_split(dtype="float32")
    how = learner(
        Stopping(kind="early"), optimizer="sgd", precision=precision, batch_size=batch_size, **style
    )
    stack = trials([(2, 9, 0.1, 60, 0.03), (2, 9, 0.1, 90, 1e6), (2, 9, 0.0, 37, 0.01)])
    first, broken, last = fit_stack(Stack(how, stack), split)
    assert (broken.score.status, broken.metrics) == ("diverged", {})
    for together in first, last:
        (single,) = fit_stack(Stack(how, (together.score.trial,)), split)
        assert (single.metrics, single.curves) == (together.metrics, together.curves)
        assert np.array_equal(single.weights["weights"], together.weights["weights"])


@each_trainer
def test_early_stopping_restores_the_weights_of_the_best_checkpoint(make_split, precision):
    split, overfits = make_split(), trials([(2, 32, 0.0, 600, 0.01)])
    (fit,) = fit_stack(
        Stack(learner(Stopping(kind="early", patience=99), precision=precision), overfits), split
    )
    score = fit.score
    assert 0 < score.step < 300
    assert score.E_val == min(score.curve) < 0.9 * score.curve[-1]
    (short,) = fit_stack(
        Stack(learner(precision=precision), trials([(2, 32, 0.0, score.step, 0.01)])), split
    )
    assert np.array_equal(short.weights["weights"], fit.weights["weights"])
    assert short.metrics == fit.metrics


def test_stopped_and_pruned_members_take_no_more_steps(make_split, monkeypatch):
    taken, advance = np.zeros(3), CompiledTrainer.advance

    def counted(self, places, start, end):
        taken[[self._job.trials[place].number for place in places]] += end - start
        advance(self, places, start, end)

    monkeypatch.setattr(CompiledTrainer, "advance", counted)
    stops, pruned, runs = trials([(2, 32, 0.0, steps, 0.01) for steps in (3000, 3000, 4)])
    stack = stops, replace(pruned, thresholds=(np.inf, np.inf, 0.0)), runs
    fits = fit_stack(
        Stack(learner(Stopping(kind="early", patience=4), precision="float32"), stack), make_split()
    )
    assert [fit.score.status for fit in fits] == ["complete", "pruned", "complete"]
    ends = [fit.score.steps[-1] for fit in fits]
    assert taken.tolist() == ends
    assert (ends[0] < 1000, ends[1], ends[2]) == (True, 27, 4)


@each_trainer
def test_a_trial_cut_by_the_deadline_can_be_replayed(make_split, precision):
    split, how = make_split(), learner(Stopping(kind="early"), precision=precision)
    (cut,) = fit_stack(
        Stack(how, trials([(1, 4, 0.1, 9000, 0.01)]), limits=Limits(time.time())), split
    )
    assert cut.score.status == "timed_out"
    (again,) = fit_stack(Stack(how, (replace(cut.score.trial, cut=cut.score.steps[-1]),)), split)
    assert (again.score.status, again.metrics) == ("timed_out", cut.metrics)


@pytest.mark.parametrize("batch_size", ["full", 150])
def test_the_kernel_follows_the_torch_module_across_blocks_and_tables(make_split, batch_size):
    """More rows than go through the kernel at once, and more steps than one table of rates."""
    steps = 1100 if batch_size == 150 else 100
    split, long = make_split(rows=420), trials([(1, 5, 0.3, steps, 0.002)])
    long[0].params["beta"] = 0.5
    fits = []
    for precision in "float32", "float64":
        how = learner(batch_size=batch_size, precision=precision, schedule="cosine", **RICH)
        fits += fit_stack(Stack(replace(how, penalty=WeightElimination(biases=False)), long), split)
    np.testing.assert_allclose(*(fit.weights["weights"] for fit in fits), atol=1e-3)
    assert fits[0].metrics == pytest.approx(fits[1].metrics, rel=1e-4)


@each_trainer
@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_dropout_descends_the_expected_loss_and_is_off_at_checkpoints(
    make_split, precision, activation
):
    """Dropout before a linear output adds p / (1 − p) · Σ (w·h)² to the expected squared error."""
    split, share = make_split(rows=40_000, folds=2), 0.3
    how = learner(
        optimizer="sgd", precision=precision, activation=activation, dropout=share, copies=16
    )
    (fit,) = fit_stack(Stack(how, trials([(1, 5, 0.0, 1, 1.0)])), split)
    net, rows = how.model.architecture(fit.score.trial.params, split.sizes), split.folds[0].train
    misses, effects = [], []
    for copy, after in enumerate(fit.weights["weights"][0].reshape(16, -1)):
        alone = Alone(net, start := net.initial(member_rng(3, 0, 0, copy), {}))
        a = alone.layers[0](torch.tensor(rows.x))
        h = a.relu() if activation == "relu" else nn.SiLU()(2 * a)
        extra = share / (1 - share) * (h * alone.layers[1].weight).square().sum(1).mean()
        slopes = torch.autograd.grad(extra, alone.layers[1].weight, retain_graph=True)
        effects.append(slopes[0].numpy())
        (alone.loss(rows.x, rows.y) + extra).backward()
        parts = [torch.cat([one.weight.grad, one.bias.grad[:, None]], 1) for one in alone.layers]
        misses.append(start - after - np.concatenate([part.ravel() for part in parts]))
    assert 1e-4 < np.std(misses) < 0.15 * np.std(effects)
    off = replace(how, model=replace(how.model, dropout=0.0))
    predictor = off.predictor(fit.score.trial.params, split.sizes)
    val = predictor.outputs(fit.weights, [f.val.x for f in split.folds], Link())
    np.testing.assert_allclose(fit.predictions[0], val.ravel()[::2], atol=1e-6)


@pytest.mark.parametrize("style", [{}, {"activation": "silu", "embedding": 2, "gates": True}])
def test_bfloat16_products_follow_float32_and_repeat_exactly(make_split, style):
    from pipeline.learners.training.compiled.products import HAS_BFLOAT16

    split = make_split(rows=200, dtype="float32")
    mixed, full = (learner(precision=p, batch_size=100, **style) for p in ("mixed", "float32"))
    both = trials([(2, 99, 0.1, 40, 0.01), (2, 99, 0.1, 40, 0.001)])
    fit = fit_stack(Stack(mixed, both), split)[1]
    assert fit_stack(Stack(mixed, both[1:]), split)[0].metrics == fit.metrics
    (exact,) = fit_stack(Stack(full, both[1:]), split)
    assert (fit.metrics["E_in"] != exact.metrics["E_in"]) == HAS_BFLOAT16
    assert fit.curves["E_in"] == pytest.approx(exact.curves["E_in"], rel=0.01)
    gap = np.abs(fit.weights["weights"] - exact.weights["weights"]).mean()
    assert gap < 0.03 * 40 * 0.001  # of how far Adam can move a weight


def test_every_epoch_visits_each_row_once_however_it_is_drawn():
    whole = Shuffle(7, np.random.default_rng(0)).draw(70)
    assert (np.sort(whole.reshape(10, 7)) == np.arange(7)).all()
    pieces = Shuffle(7, np.random.default_rng(0))
    assert np.concatenate([pieces.draw(n) for n in (3, 4, 20, 1, 42)]).tolist() == whole.tolist()
    rng = np.random.default_rng(0)  # as format 1 drew them, so that its studies reproduce
    assert whole.tolist() == np.concatenate([rng.permutation(7) for _ in range(10)]).tolist()
