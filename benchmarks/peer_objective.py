"""A function that takes 50 ms, and its sweep by hand with Optuna and MLflow.

    python -m benchmarks.peer_objective function|waiting TRIALS WORKERS threads|processes

`threads` keeps the study in memory and uses Optuna's n_jobs. `processes` shares a journal file,
which can be resumed. Each trial is one run with one log_batch.
"""

import json
import math
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial


def function(lr, width):
    """It computes, as training does, and so needs a core."""
    began = time.thread_time()
    while time.thread_time() - began < 0.05:
        pass
    return (math.log10(lr) + 2) ** 2 + (width - 40) ** 2 / 1000


def waiting(lr, width):
    """It waits, as for a GPU or another program."""
    time.sleep(0.05)
    return (math.log10(lr) + 2) ** 2 + (width - 40) ** 2 / 1000


def asking(trial):
    """The first, as it is written for Optuna."""
    lr = trial.suggest_float("lr", 1e-4, 1, log=True)
    return function(lr, trial.suggest_int("width", 8, 128))


def optimize(name, trials, jobs, shared):
    import mlflow
    import optuna
    from mlflow.entities import Metric, Param
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    client = mlflow.MlflowClient("sqlite:///peer.db")

    def objective(trial):
        lr = trial.suggest_float("lr", 1e-4, 1, log=True)
        value = globals()[name](lr, trial.suggest_int("width", 8, 128))
        run = client.create_run("0").info.run_id
        params = [Param(key, str(given)) for key, given in trial.params.items()]
        client.log_batch(run, [Metric("E_val", value, 0, 0)], params)
        client.set_terminated(run)
        return value

    storage = JournalStorage(JournalFileBackend("peer.log")) if shared else None
    study = optuna.create_study(study_name="peer", storage=storage, load_if_exists=True)
    study.optimize(objective, trials, n_jobs=jobs)
    return study.best_value if trials else None


if __name__ == "__main__":
    name, trials, workers, how = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    if how == "threads":
        best = optimize(name, trials, workers, False)
    else:
        optimize(name, 0, 1, True)  # creates the tables, and forked workers inherit the imports
        with ProcessPoolExecutor(workers) as pool:
            each = partial(optimize, name, jobs=1, shared=True)
            best = min(pool.map(each, [trials // workers] * workers))
    print(json.dumps({"E_val": best}))
