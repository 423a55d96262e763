"""Real Ray, on loopback."""

import os
import subprocess
import sys
import tempfile

import psutil
import pytest

from pipeline.executors.ray import LOOPBACK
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

# `ray start --head` would ask the clouds' metadata services where it is.
HEAD = """
import ray, sys, time
from pipeline.executors.ray import connect
connect(None, 1)
print(ray.get_runtime_context().gcs_address, flush=True)
sys.stdin.readline()
while sum(node["Alive"] for node in ray.nodes()) < 2:
    time.sleep(0.1)
print("joined", flush=True)
sys.stdin.readline()
"""
# A node holds on to its first stack for as long as this file is there.
HOLD = """
import pathlib, time
from pipeline.executors import worker

real = worker.fit_stack

def fit_stack(stack, split):
    hold = pathlib.Path({hold!r})
    if hold.exists():
        hold.with_name("holding").touch()
        time.sleep(600)
    return real(stack, split)

worker.fit_stack = fit_stack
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
    (tmp_path / "hold").touch()
    (tmp_path / "sitecustomize.py").write_text(HOLD.format(hold=str(tmp_path / "hold")))
    env |= LOOPBACK
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    started = [head := subprocess.Popen([sys.executable, "-c", HEAD], env=env, **pipes)]
    try:
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        join = [sys.executable, "-m", "ray.scripts.scripts", "start", f"--address={address}"]
        join += ["--num-cpus=1", "--object-store-memory=100000000", "--block"]
        slow = env | {"PYTHONPATH": str(tmp_path)}
        started.append(node := subprocess.Popen(join, env=slow, stdout=subprocess.DEVNULL))
        print(file=head.stdin, flush=True)
        assert head.stdout.readline() == "joined\n"
        words = [*NETWORK, "executor=ray", f"executor.address={address}"]
        started.append(sweep := start(tmp_path / "ray", "sweep", *words, env=env))
        until(lambda: (tmp_path / "holding").exists() or sweep.poll() is not None)
        assert sweep.poll() is None, "the second node was never given a stack"
        end(node)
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


def test_a_wrong_address_fails_before_anything_is_made(occam):
    code, _, err = occam.run("sweep", "executor=ray", f"executor.address=127.0.0.1:{free_port()}")
    assert (code, "Check executor.address" in err) == (1, True)
    assert not (occam.store / "studies").exists()
    assert "add executor=ray" in occam.run("sweep", "executor.address=127.0.0.1:1")[2]
