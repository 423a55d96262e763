"""Real Ray, on loopback."""

import os
import subprocess
import sys
import tempfile

import psutil
import pytest

from pipeline.config.compose import compose
from pipeline.core.trial import Trial
from pipeline.errors import OccamError
from pipeline.executors.ray import LOOPBACK, _needs
from pipeline.learners.learner import Stack
from pipeline.study.plan import make_plan
from tests.durability.harness import (
    NETWORK,
    alive,
    contents,
    descendants,
    result,
    start,
    until,
    waves,
)
from tests.services.conftest import end, free_port

pytest.importorskip("ray")

CLUSTER = """
import os, sys
from ray.cluster_utils import Cluster
from pipeline.executors.ray import private

with private():
    cluster, size = Cluster(), {"num_cpus": 1, "object_store_memory": 10**8}
    cluster.add_node(include_dashboard=False, **size)
    os.environ["PYTHONPATH"] = sys.argv[1]
    second = cluster.add_node(**size)
    print(cluster.address, flush=True)
    sys.stdin.readline()
    second.kill_all_processes(check_alive=False, allow_graceful=False)
    sys.stdin.readline()
"""
# The second node's workers load this, and so hang on to their stack until the node is killed.
HOLD = """
import pathlib, sys, time

def hang(stack, split):
    pathlib.Path(__file__).with_name("holding").touch()
    time.sleep(600)

if any("default_worker" in word for word in sys.orig_argv):
    from pipeline.executors import worker
    worker.fit_stack = hang
"""


@pytest.fixture
def env():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        yield {k: v for k, v in os.environ.items() if k != "RAY_ADDRESS"} | {
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_health_check_period_ms": "500",
        }


def test_a_lost_node_costs_only_its_stacks(occam, env, tmp_path):
    expected = occam("sweep", *NETWORK), contents(occam.store)
    (tmp_path / "sitecustomize.py").write_text(HOLD)
    env |= LOOPBACK
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    cluster = subprocess.Popen([sys.executable, "-c", CLUSTER, tmp_path], env=env, **pipes)
    started = [cluster]
    try:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        words = [*NETWORK, "executor=ray", f"executor.address={address}"]
        started.append(sweep := start(tmp_path / "ray", "sweep", *words, env=env))
        until(lambda: (tmp_path / "holding").exists() or sweep.poll() is not None)
        assert sweep.poll() is None, "the second node was never given a stack"
        print(file=cluster.stdin, flush=True)
        assert (result(sweep), contents(tmp_path / "ray")) == expected
    finally:
        for process in started:
            end(process)


def test_a_cluster_of_its_own_is_on_loopback_and_dies_with_the_driver(env, tmp_path):
    sweep = start(tmp_path, "sweep", *NETWORK, "trials=999", "workers=1", "executor=ray", env=env)
    try:
        until(lambda: waves(tmp_path) or sweep.poll() is not None)
        assert sweep.poll() is None, sweep.communicate()
        cluster = descendants(sweep)
        ends = [end for process in cluster for end in process.net_connections("inet")]
        assert any(end.status == psutil.CONN_LISTEN for end in ends)
        hosts = {side.ip for end in ends for side in (end.laddr, end.raddr) if side}
        assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        assert not any("dashboard.py" in " ".join(process.cmdline()) for process in cluster)
        sweep.kill()
        until(lambda: not any(map(alive, cluster)))
    finally:
        end(sweep)


def test_a_cluster_without_a_gpu_is_refused_for_cuda(env):
    script = "from pipeline.executors.ray import RayExecutor; RayExecutor(None, 1, 'cuda')"
    env["CUDA_VISIBLE_DEVICES"] = ""
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, timeout=120)
    assert b"InputError: device=cuda needs a Ray node with both a GPU" in done.stderr


def test_a_wrong_address_fails_before_anything_is_made(occam):
    code, _, err = occam.run("sweep", "executor=ray", f"executor.address=127.0.0.1:{free_port()}")
    assert (code, "Check executor.address" in err) == (1, True)
    assert not (occam.store / "studies").exists()
    assert "add executor=ray" in occam.run("sweep", "executor.address=127.0.0.1:1")[2]


def test_memory_is_weighed_against_the_nodes_and_not_the_driver(monkeypatch):
    monkeypatch.setattr("pipeline.study.plan.free_memory", lambda: 10**6)
    plan = make_plan(compose(["executor=ray", "space.width=2048", "space.depth=4"]))
    params = {"depth": 4, "width": 2048, "lam": 1.0, "iterations": 1, "lr": 0.1, "frequency": 1.0}
    stack = Stack(plan.learner, (Trial(0, params),))
    head, small, large = {"memory": 1e12}, {"CPU": 1, "memory": 1e8}, {"CPU": 1, "memory": 1e11}
    assert _needs(stack, plan.split, [head, small, large])["memory"] > 3 * 2048**2 * 4
    with pytest.raises(OccamError, match=r"largest node has 0\.1 GB"):
        _needs(stack, plan.split, [head, small])


def test_an_objective_runs_on_ray_and_a_crash_costs_only_its_trial(env, tmp_path):
    code = "import os\ndef f(x, trial):\n    return os._exit(1) if x == 2 else x + trial.seed % 2"
    (tmp_path / "own.py").write_text(code)
    words = [f"objective={tmp_path / 'own.py'}:f", "space.x=0,2,4", "sampler=grid", "workers=1"]
    found = result(start(tmp_path / "ray", "sweep", *words, "executor=ray", env=env))
    assert (found["statuses"], found["best"]["trial"]) == ({"complete": 2, "failed": 1}, 0)
