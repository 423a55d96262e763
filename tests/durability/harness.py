"""Sweeps as real processes, and all that a store says of a study."""

import json
import os
import subprocess
import sys
import tarfile
import time

import optuna
import psutil
from optuna.storages.journal import JournalFileBackend, JournalStorage

from pipeline.store import fields
from pipeline.store.store import Store
from pipeline.tracking.catalog import find_record
from pipeline.tracking.client import pages
from tests.conftest import ROOT, mlflow_client

NETWORK = [
    *("name=study", "trials=12", "sampler.wave=4", "sampler.startup=4", "workers=2"),
    *("space.iterations=60", "space.width=8", "space.depth=1,2", "space.lam=0.01,0.1,1"),
]
RIDGE = [
    *("name=study", "model=legendre", "sampler=tpe", "trials=6", "sampler.wave=2"),
    *("sampler.startup=2", "space.lam=tag(log,interval(0.01,1e4))", "workers=1", "lam_path=false"),
]
PATIENCE = 120  # only a hang takes this long


def start(store, *words, **options):
    command = [sys.executable, "-m", "pipeline", *map(str, words), f"store={store}", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes, **options)


def result(process):
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, err
    assert "Traceback" not in err, err
    return json.loads(out)


def until(condition, every=0.01):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(every)
    return found


def descendants(process):
    try:
        return psutil.Process(process.pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def waves(store, name="study"):
    """Each wave's file, with what would change if it were written again."""
    found = Store.at(store).study(name).path.glob("wave-*.npz")
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in found}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unpack(archive, folder):
    """Extracts one of tests/fixtures, and gives what it expects of each study."""
    with tarfile.open(ROOT / f"tests/fixtures/{archive}.tar.xz") as packed:
        packed.extractall(folder, filter="data")
    return json.loads((folder / "expected.json").read_text())


def live_runs(store, kind, name="study"):
    """As MLflow's own client gives them, by their trials' numbers."""
    client = mlflow_client(store)
    number = client.get_experiment_by_name(name).experiment_id
    found = pages(client.search_runs, [number], f"tags.`occam.kind` = '{kind}'")
    return sorted(found, key=lambda run: int(run.data.tags["occam.trial"]))


def assert_tidy(store, name="study"):
    """The study has one result, whose report is at the path that the sweep prints."""
    folder = Store.at(store).study(name)
    own = folder.record().folder
    assert [*folder.path.glob("result-*")] == [own]
    assert (folder.path / "report.html").read_bytes() == (own / "report.html").read_bytes()
    assert not [*Store.at(store).folder.rglob("*.draft"), *Store.at(store).folder.glob("*.db-*")]


def optuna_study(store, name="study"):
    path = os.fspath(Store.at(store).study(name).path / "optuna.log")
    return optuna.load_study(study_name=name, storage=JournalStorage(JournalFileBackend(path)))


def _untimed(run):
    return {key: value for key, value in run.data.metrics.items() if "seconds" not in key}


def contents(store, name="study"):
    """The study without its times and ids, once its three records are seen to agree."""
    store = Store.at(store)
    record, client = find_record(store, name), mlflow_client(store)
    number = client.get_experiment_by_name(name).experiment_id
    every = list(pages(client.search_runs, [number], run_view_type=3))  # deleted ones too
    assert not [run for run in every if run.info.status == "RUNNING"]
    runs = [run for run in every if run.info.lifecycle_stage == "active"]
    (selection,) = [run for run in runs if run.data.tags["occam.kind"] == "selection"]
    trials = sorted(
        (run for run in runs if run is not selection),
        key=lambda run: int(run.data.tags["occam.trial"]),
    )
    fits = sorted(store.study(name).fits(), key=lambda f: f.score.trial.number)
    searched = [run for run in trials if run.data.tags["occam.kind"] == "trial"]
    for run, trial, fit in zip(searched, optuna_study(store, name).trials, fits, strict=True):
        assert (
            int(run.data.tags["occam.trial"]) == trial.user_attrs["trial"] == fit.score.trial.number
        )
        assert run.data.metrics.get("E_val") == fit.metrics.get("E_val")
        assert fit.score.metric is not None or trial.value == fit.metrics.get("E_val")
        assert fields.decode(run.data.params) == trial.params
        assert trial.state.is_finished()
    assert [fit.metrics.get("E_val") for fit in record.result.trials] == [
        fit.metrics.get("E_val") for fit in fits
    ]
    assert selection.data.tags.get("occam.result", selection.info.run_id) == record.result.id
    members = record.model().members if record.result.has_model else []
    return {
        "trials": [(r.info.run_name, r.info.status, r.data.params, _untimed(r)) for r in trials],
        "curves": [
            sorted(
                (p.step, p.value) for p in client.get_metric_history(r.info.run_id, "curve/E_val")
            )
            for r in trials
        ],
        "winners": [r.data.tags["occam.trial"] for r in trials if "occam.winner" in r.data.tags],
        "selection": _untimed(selection),
        "weights": [(m.share, [a.tobytes() for a in m.weights.values()]) for m in members],
        "models": [model.status for model in client.search_logged_models([number])],
    }
