"""The peer: what a careful user writes with Optuna, MLflow and torch.

One nn.Sequential at a time with fused Adam, no DataLoader, one log_batch a trial, and one
single-threaded process on each core. Imports and the new database are paid for once, before the
processes fork.

    python -m benchmarks.peer JOB.json
"""

import itertools
import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import mlflow
import numpy as np
import optuna
import pandas as pd
import torch
from mlflow.entities import Metric, Param
from optuna.storages.journal import JournalFileBackend, JournalStorage
from torch import nn

CHECK_EVERY, PATIENCE = 50, 10
STORE = "sqlite:///peer.db"


def tensors(job, train, *others):
    """Standardised by the training rows. The target is the last column."""
    mean, spread = train.mean(0), train.std(0)
    spread[spread == 0] = 1
    if job.get("classes"):
        mean[-1], spread[-1] = 0, 1
    scaled = [
        torch.tensor((rows - mean) / spread, dtype=torch.float32) for rows in (train, *others)
    ]
    parts = [(t[:, :-1].contiguous(), t[:, -1:].contiguous()) for t in scaled]
    if job.get("classes"):
        parts = [(x, y[:, 0].long()) for x, y in parts]
    return [(x.to(job["device"]), y.to(job["device"])) for x, y in parts], spread[-1] ** 2


def fit(job, params, parts, trial=None):
    """E_in, E_val, E_out and the test error rate. With a `trial`: early stopping and pruning."""
    (x, y), val, test = parts
    loss = nn.functional.cross_entropy if job.get("classes") else nn.functional.mse_loss
    sizes = [x.shape[1], *[params["width"]] * params["depth"]]
    hidden = [m for a, b in itertools.pairwise(sizes) for m in (nn.Linear(a, b), nn.ReLU())]
    net = nn.Sequential(*hidden, nn.Linear(sizes[-1], job.get("classes") or 1)).to(job["device"])
    groups = [
        {"params": [p for p in net.parameters() if p.ndim == dimensions], "weight_decay": decay}
        for dimensions, decay in ((2, 2 * params["lam"] / len(x)), (1, 0.0))
    ]
    optimizer = torch.optim.Adam(groups, params["lr"], fused=True)
    batch = min(job["batch"] or len(x), len(x))
    per_epoch, xs, ys, best, kept, stale = len(x) // batch, x, y, np.inf, None, 0
    for step in range(params["iterations"]):
        at = step % per_epoch * batch
        if at == 0 and batch < len(x):
            order = torch.randperm(len(x), device=x.device)
            xs, ys = x[order], y[order]
        optimizer.zero_grad()
        loss(net(xs[at : at + batch]), ys[at : at + batch]).backward()
        optimizer.step()
        if trial and (step + 1) % CHECK_EVERY == 0:
            with torch.no_grad():
                error = loss(net(val[0]), val[1]).item()
            stale += 1
            if error < best:
                best, stale, kept = error, 0, {k: v.clone() for k, v in net.state_dict().items()}
            trial.report(best, step)
            if trial.should_prune():
                raise optuna.TrialPruned
            if stale >= PATIENCE:
                break
    if kept:
        net.load_state_dict(kept)
    with torch.no_grad():
        wrong = (net(test[0]).argmax(1) != test[1]).float().mean() if job.get("classes") else 0
        return [*(loss(net(a), b).item() for a, b in parts), float(wrong)]


def storage():
    return JournalStorage(JournalFileBackend(str(Path("peer.log").resolve())))


def work(job, experiment, worker, workers):
    torch.set_num_threads(1)
    torch.manual_seed(job["seed"] * workers + worker)
    client = mlflow.MlflowClient(STORE)
    rows, test = (pd.read_csv(job[key]).to_numpy(float) for key in ("path", "test_path"))
    part = np.random.default_rng(job["seed"]).permutation(len(rows)) % 5
    grid = job.get("grid")
    folds = [tensors(job, rows[part != f], rows[part == f], test) for f in range(5 if grid else 1)]

    def objective(trial):
        if grid:
            params = {key: trial.suggest_categorical(key, values) for key, values in grid.items()}
        else:
            params = {
                "depth": trial.suggest_int("depth", 1, 4),
                "width": trial.suggest_categorical("width", [16, 32, 64, 128, 256]),
                "lam": trial.suggest_float("lam", 1e-4, 10, log=True),
                "lr": trial.suggest_float("lr", 3e-4, 3e-2, log=True),
                "iterations": job["iterations"],
            }
        errors = [np.multiply(fit(job, params, p, None if grid else trial), s) for p, s in folds]
        metrics = dict(zip(("E_in", "E_val", "E_out", "wrong"), np.mean(errors, 0), strict=True))
        run = client.create_run(experiment).info.run_id
        now = int(time.time() * 1000)
        logged = [Metric(key, value, now, 0) for key, value in metrics.items()]
        client.log_batch(run, logged, [Param(key, str(value)) for key, value in params.items()])
        client.set_terminated(run)
        trial.set_user_attr("metrics", metrics)
        return metrics["E_val"]

    sampler = optuna.samplers.TPESampler(seed=job["seed"] * workers + worker, constant_liar=True)
    study = optuna.load_study(study_name="peer", storage=storage(), sampler=sampler)
    while not grid or study.get_trials(False, [optuna.trial.TrialState.WAITING]):
        if not grid and len(study.get_trials(False)) >= job["trials"]:
            break
        study.optimize(objective, n_trials=1)


def main():
    job = {"seed": 0, "device": "cpu"} | json.loads(Path(sys.argv[1]).read_text())
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    experiment = mlflow.MlflowClient(STORE).create_experiment("peer")
    study = optuna.create_study(study_name="peer", storage=storage())
    grid = job.get("grid", {})
    for values in sorted(itertools.product(*grid.values()), reverse=True) if grid else ():
        study.enqueue_trial(dict(zip(grid, values, strict=True)))  # the largest first
    torch.optim.Adam([nn.Parameter(torch.zeros(1))])  # the first optimizer imports a great deal
    workers = os.cpu_count()
    fork = multiprocessing.get_context("fork")
    processes = [
        fork.Process(target=work, args=(job, experiment, i, workers)) for i in range(workers)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    best = study.best_trial
    print(
        json.dumps(
            {"trials": len(study.trials), "params": best.params, **best.user_attrs["metrics"]}
        )
    )
    sys.exit(max(process.exitcode for process in processes))


if __name__ == "__main__":
    main()
