"""Occam among other programs: their MLflow, their terminals, and the limits that they set."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

from pipeline import api
from pipeline.config.compose import compose
from pipeline.core.trial import Trial
from pipeline.executors import resources
from pipeline.executors.worker import Worker
from pipeline.learners.learner import Stack, fit_stack
from pipeline.learners.training import threads
from pipeline.store.store import Store
from pipeline.study.plan import make_plan
from pipeline.study.resolve import gpu_pays
from pipeline.tracking.catalog import look_up
from pipeline.tracking.database import load_mlflow
from tests.durability.conftest import briskly, whole  # noqa: F401 (fixtures)
from tests.durability.harness import RIDGE, contents, until
from tests.test_ui import serving


def test_another_program_that_imports_mlflow_loads_next_to_nothing_of_occam():
    script = "import sys, mlflow; print(*(n for n in sys.modules if n.startswith('pipeline')))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(loaded) <= {"pipeline", "pipeline.tracking", "pipeline.tracking.capture"}


def test_mlflow_loads_a_moved_stores_model_through_the_ui(whole, tmp_path):  # noqa: F811
    moved, mlflow = shutil.copytree(whole[0], tmp_path / "moved"), load_mlflow()
    study, rows = api.load(store=moved), pd.DataFrame({"x": [0.5]})
    run = look_up(study.store, study.name).selection_run()
    with serving(moved) as (_, links):
        mlflow.set_tracking_uri(f"http://127.0.0.1:{links['port']}")
        try:
            model = mlflow.pyfunc.load_model(f"runs:/{run.id}/model")
        finally:
            mlflow.set_tracking_uri(None)
    assert model.predict(rows).equals(study.predict(rows))


def test_a_sweep_ignores_the_callers_active_model(occam, whole):  # noqa: F811
    mlflow = load_mlflow()
    mlflow.set_tracking_uri(Store.at(occam.store).uri)
    try:
        model = occam.client().create_logged_model("0", "mine").model_id
        with mlflow.set_active_model(model_id=model):
            environment = dict(os.environ)
            api.sweep(settings=RIDGE, store=str(occam.store))
            assert (mlflow.get_active_model_id(), dict(os.environ)) == (model, environment)
    finally:
        mlflow.set_tracking_uri(None)
    assert not occam.client().get_logged_model(model).metrics
    assert contents(occam.store) == whole[1]


def test_a_study_can_be_pickled_and_copied(whole):  # noqa: F811
    study = api.load(store=whole[0])
    expected = study.predict([[0.5]])
    for again in pickle.loads(pickle.dumps(study)), copy.deepcopy(study):
        assert again.answer == study.answer
        assert again.predict([[0.5]]).equals(expected)


def test_an_output_that_lacks_greek_letters(whole):  # noqa: F811
    command = [sys.executable, "-m", "pipeline", "select", f"store={whole[0]}"]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "lambda" in out.decode("cp1252")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_worker_does_not_wait_on_stdin():
    """On Windows, a thread that does so blocks the import of scipy."""
    worker = Worker()
    worker.start()
    try:
        pid = worker._process.pid
        until(lambda: psutil.Process(pid).num_threads() > 1)  # it has begun to listen
        assert Path(f"/proc/{pid}/fd/0").readlink() == Path(os.devnull)
    finally:
        worker.stop()


MB = 2**20
V1, V2 = f"rss 1\ntotal_rss {MB}\n", f"anon {MB}\nfile {5 * MB}\n"
LIMITS = {
    "none": ("0::/", {"cpu.max": "max 100000", "memory.max": "max", "memory.stat": V2}, 64, None),
    "docker": ("0::/", {"cpu.max": "150000 100000", "memory.max": 9 * MB, "memory.stat": V2}, 2, 8),
    "docker on cgroups v1": (
        "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 300_000,
            "cpu,cpuacct/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": 5 * MB,
            "memory/memory.stat": V1,
        },
        3,
        4,
    ),
    "none on v1": ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 64, None),
    "systemd or Slurm": (
        "0::/job/step",
        {
            "job/cpu.max": "400000 100000",
            "job/memory.high": 7 * MB,
            "job/memory.stat": V2,
            "job/step/cpu.max": "max 100000",
            "job/step/memory.max": 99 * MB,
            "job/step/memory.stat": V2,
        },
        4,
        6,
    ),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 cores, and the cgroups in tmp_path."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "membership")
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    return tmp_path


@pytest.mark.parametrize("case", LIMITS)
def test_cgroup_limits(case, machine):
    membership, files, cores, megabytes = LIMITS[case]
    for name, content in (files | {"membership": membership}).items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(f"{content}\n")
    assert resources.available_cores() == cores
    free = resources.free_memory()
    assert free == megabytes * MB if megabytes else free > 100 * MB


def test_a_slurm_job_without_cgroups(machine, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    assert resources.available_cores() == 8
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert resources.available_cores() == 4
    monkeypatch.setenv("SLURM_MEM_PER_CPU", str(psutil.Process().memory_info().rss // MB // 8 + 4))
    assert 0 < resources.free_memory() < 40 * MB


def test_a_gpu_is_taken_only_for_much_work(make_split):
    def pays(*words):
        return gpu_pays(make_plan(compose(["workers=16", *words])).settings, split)

    split = make_split(rows=2000, features=8)
    assert not pays()
    assert not pays("space.iterations=100000", "space.width=8")
    assert pays("workers=2", "space.width=512", "space.depth=3")


def test_a_trials_bits_do_not_depend_on_its_threads(monkeypatch):
    plan = make_plan(compose(["data=wine", "model.dropout=0.1", "model.batch_size=32"]))
    params = {"depth": 2, "width": 24, "lam": 0.1, "iterations": 50, "lr": 0.01, "frequency": 1.0}
    stack = Stack(plan.learner, (Trial(0, params),))
    (alone,) = fit_stack(stack, plan.split)
    monkeypatch.setattr(threads, "cores", 5)
    monkeypatch.setattr(threads, "WORTH_SHARING", 1)
    (shared,) = fit_stack(stack, plan.split)
    assert (shared.metrics, shared.curves) == (alone.metrics, alone.curves)
    assert shared.weights["weights"].tobytes() == alone.weights["weights"].tobytes()
