"""The stacked trainer: trials × folds of one shape, from the first step to the stopping point."""

import time
from itertools import product

import numpy as np

from pipeline.core.architecture import Architecture
from pipeline.core.backend import Backend
from pipeline.core.batches import Batches, Shuffle, TargetScale
from pipeline.core.engine import MOST_STEPS, Engine, Members, Problem
from pipeline.core.judge import History, Judge
from pipeline.core.optimizers import build_optimizer
from pipeline.core.regularizers import build_regularizer
from pipeline.core.stopping import Watch
from pipeline.split import Array, Split
from pipeline.trial import Fit, Score, Stack

NEGLIGIBLE = 1e-24


def member_rng(seed: int, trial: int, fold: int, copy: int = 0) -> np.random.Generator:
    """The source of a member's initial weights and, after them, of its minibatches."""
    return np.random.default_rng([seed, trial, fold, copy])


def member_bytes(weights: int, units: int, rows: int) -> int:
    """What one member in float32 touches in a step: six arrays of weights, and activations."""
    return 4 * (6 * weights + 2 * units * rows)


def train(
    stack: Stack, split: Split, net: Architecture, fast: Backend, exact: Backend
) -> list[Fit]:
    """Take steps on the `fast` backend, and measure errors on the `exact` one."""
    recipe, folds = stack.recipe, len(split.folds)
    model = recipe.model
    target = TargetScale.fit(split, standardise=model.scaling not in ("none", "range"))
    batches = Batches(split, net, fast, target, model.batch_size)
    regularizer = build_regularizer(recipe.regularizer)
    optimizer = build_optimizer(model, fused=fast.reduced and recipe.device == "cpu")
    problem = Problem(net, fast, batches, optimizer, regularizer, model.schedule)
    members = _members(stack, problem, folds, int(model.copies))
    per_trial = folds * int(model.copies)
    weights = members.state[0].reshape(len(stack.trials), folds, -1)
    judge = Judge(split, net, exact, target)
    histories = [
        History(Watch(trial, recipe.stopping), start)
        for trial, start in zip(stack.trials, weights, strict=True)
    ]
    most = max(1, fast.cache // member_bytes(len(net.degree), net.units, batches.rows))
    engines: dict[int, Engine] = {}

    step = 0
    while live := [i for i, history in enumerate(histories) if history.watch.status is None]:
        until = min(histories[i].watch.due for i in live)
        active = _numbers(live, per_trial)
        groups = np.array_split(active, -(-len(active) // most))
        sizes = {len(group) for group in groups}
        engines = {size: engines.get(size) or Engine(problem, size) for size in sizes}
        for group, start in product(groups, range(step, until, MOST_STEPS)):
            if _expired(stack, histories, judge):
                for i in live:
                    histories[i].watch.status = "timed_out"
                break
            engines[len(group)].advance(members, group, start, min(start + MOST_STEPS, until))
        else:
            step = until
            due = [i for i in live if histories[i].watch.due == step]
            _flush(members, _numbers(due, per_trial))
            judge.checkpoint([histories[i] for i in due], weights[due])
    return [_fit(history, stack, problem, judge, target) for history in histories]


def _numbers(trials: list[int], per_trial: int) -> Array:
    """The members of these trials."""
    return (np.array(trials)[:, None] * per_trial + np.arange(per_trial)).ravel()


def _members(stack: Stack, problem: Problem, folds: int, copies: int) -> Members:
    every = list(product(stack.trials, range(folds), range(copies)))

    def each(key: str) -> Array:
        return np.array([float(trial.params[key]) for trial, _, _ in every])

    rngs = [member_rng(stack.recipe.seed, trial.number, f, copy) for trial, f, copy in every]
    starts = [problem.net.initial(rng, one[0].params) for one, rng in zip(every, rngs, strict=True)]
    weights = np.array(starts, stack.recipe.model.dtype)
    fold = np.array([f for _, f, _ in every])
    return Members(
        state=[weights, *(np.zeros_like(weights) for _ in range(problem.optimizer.moments))],
        fold=fold,
        lam=each("lam"),
        lr=each("lr"),
        budget=each("iterations"),
        swept={key: each(key) for key in problem.regularizer.keys},
        shuffles=[
            Shuffle(n, rng) for n, rng in zip(problem.batches.counts[fold], rngs, strict=True)
        ],
    )


def _expired(stack: Stack, histories: list[History], judge: Judge) -> bool:
    """Whether only time for the final errors is left, with a checkpoint to show if need be."""
    if (
        stack.deadline is None
        or time.time() + judge.final_seconds * len(histories) < stack.deadline
    ):
        return False
    return _has_rival(stack) or any(history.watch.curve for history in histories)


def _has_rival(stack: Stack) -> bool:
    """Whether an earlier trial has finished, so that one cut short is of no use."""
    return stack.deadline is not None and stack.keep_below < np.inf


def _flush(members: Members, numbers: Array) -> None:
    """Zero what has all but vanished: arithmetic on subnormal floats is many times slower."""
    for values in members.state:
        own = values[numbers]
        values[numbers] = own * (np.abs(own) > NEGLIGIBLE)


def _fit(
    history: History, stack: Stack, problem: Problem, judge: Judge, target: TargetScale
) -> Fit:
    watch, regularizer = history.watch, problem.regularizer
    useless = watch.status == "timed_out" and _has_rival(stack)
    if watch.status == "diverged" or useless or not watch.curve:
        return Fit(Score(watch.trial, watch.status or "diverged"))
    score, params = watch.score(history.E_val_se), watch.trial.params
    metrics = {"E_val": score.E_val} | judge.metrics(history.weights)
    swept = {key: float(params[key]) for key in regularizer.keys}
    gamma = regularizer.gamma(problem.net.degree)
    values = regularizer.value(history.weights.astype(float).reshape(-1, len(gamma)), **swept)
    per_copy = (gamma * values).sum(axis=1).reshape(len(history.weights), -1)
    penalty = per_copy.mean(axis=1) * target.scale**2
    per_row = float(np.mean(penalty / problem.batches.counts))
    metrics["E_aug"] = metrics["E_in"] + float(params["lam"]) * per_row
    curves = {"E_in": tuple(history.E_in), "E_val": score.curve, "E_out": tuple(history.E_out)}
    early = stack.recipe.stopping.kind == "early"
    blocks = np.array(history.block_losses if early else history.block_losses[-1:])
    weights = {"weights": history.weights, "shift": target.shift, "scale": target.scale}
    return Fit(score, metrics, curves, blocks, weights if score.E_val < stack.keep_below else None)
