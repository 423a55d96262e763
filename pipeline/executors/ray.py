"""Stacks as tasks on a Ray cluster, one core each."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import cache
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit
from weakref import ReferenceType, ref

import psutil
from threadpoolctl import threadpool_limits

from pipeline import __version__
from pipeline.core.split import Split
from pipeline.core.trial import Fit
from pipeline.errors import InputError, OccamError, root_cause
from pipeline.executors.worker import answer
from pipeline.learners.learner import Stack

RETRIES = 5
QUIET = {"RAY_USAGE_STATS_ENABLED": "0"}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, it holds on Linux too


@contextmanager
def private() -> Iterator[None]:
    """Nodes started within this listen on loopback, and call no other machine."""
    # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, which
    # asks the clouds' metadata services where it is. No setting prevents that.
    with (
        patch.dict(os.environ, QUIET | LOOPBACK),
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        yield


def _connect(address: str | None, cores: int) -> None:
    """Join the cluster at `address`, or start one that only this machine can reach."""
    os.environ.update(QUIET)
    if address:
        _check_reachable(address)
    import ray

    options = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address:
        ray.init(address, **options)
    else:
        with private():
            ray.init("local", num_cpus=cores, include_dashboard=False, **options)


def _check_reachable(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    if address == "auto":
        return
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("the address must be HOST:PORT")
    socket.create_connection((parts.hostname, parts.port), timeout=5).close()


def _children() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


@contextmanager
def _kill_agents_at_exit(cluster: Iterable[psutil.Process]) -> Iterator[None]:
    """Ray's agents outlive a killed driver, so a shell ends them when the driver's pipe closes."""
    agents = []
    for process in cluster:
        with suppress(psutil.Error):
            if "agent" in " ".join(process.cmdline()).lower():
                agents.append(str(process.pid))
    command = ["sh", "-c", 'read -r _; kill -9 "$@" 2>/dev/null', "sh", *agents]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as shell:
        try:
            yield
        finally:
            shell.kill()


@cache
def _one_thread() -> None:
    threadpool_limits(1)


def _fit(stack: Stack, split: Split, version: str) -> list[Fit] | Exception:
    if version != __version__:
        return OccamError(
            f"The node {socket.gethostname()} has Occam {__version__}, and the driver {version}. "
            "Install the same version on every node."
        )
    _one_thread()
    return answer(stack, split)


class RayExecutor:
    """Uses the caller's own connection if there is one, and then leaves it open."""

    def __init__(self, address: str | None, cores: int, device: str) -> None:
        if find_spec("ray") is None:
            raise InputError("executor=ray needs Ray. In Occam's checkout: pip install '.[ray]'.")
        address = address or os.environ.get("RAY_ADDRESS")
        address = None if address == "local" else address
        self._opened = ExitStack()
        if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
            on_term, earlier = signal.getsignal(signal.SIGTERM), set(_children())
            try:
                _connect(address, cores)
            except Exception as failure:  # Ray raises built-in exceptions as well as its own
                where = f"at {address}" if address else "on this machine"
                raise OccamError(
                    f"Cannot use Ray {where}: {root_cause(failure)}. Check executor.address, and "
                    "that `ray status` works on this machine."
                ) from None
            if on_term is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_term)  # Ray has replaced the handler
            # Ray reports a lost node on stdout, which is for the answer.
            self._opened.enter_context(redirect_stdout(sys.stderr))
            self._opened.callback(sys.modules["ray"].shutdown)
            if not address:
                self._opened.enter_context(_kill_agents_at_exit(set(_children()) - earlier))
        self._ray: Any = sys.modules["ray"]
        if device == "cuda" and not any(n.get("GPU") and n.get("CPU") for n in self._nodes()):
            self._opened.close()
            raise InputError(
                "device=cuda needs a Ray node with both a GPU and a core, and the cluster has "
                "none. Add such a node, or use device=cpu."
            )
        self._task = self._ray.remote(num_cpus=1, max_retries=RETRIES)(_fit)
        self._sent: tuple[ReferenceType[Split], Any] | None = None

    def _nodes(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._ray.nodes() if node["Alive"]]

    def run(self, stacks: Sequence[Stack], split: Split) -> Generator[list[Fit], None, None]:
        with self._explained():
            if self._sent is None or self._sent[0]() is not split:
                self._sent = ref(split), self._ray.put(split)  # a node fetches it only once
            nodes = self._nodes()
            tasks = [self._task.options(**_needs(stack, split, nodes)) for stack in stacks]
            sent, pairs = self._sent[1], zip(tasks, stacks, strict=True)
            return self._results({task.remote(s, sent, __version__): s for task, s in pairs})

    def _results(self, pending: dict[Any, Stack]) -> Generator[list[Fit], None, None]:
        ray = self._ray
        try:
            while pending:
                with self._explained():
                    (ready,), _ = ray.wait(list(pending))
                    stack = pending.pop(ready)
                    try:
                        result = ray.get(ready)
                    except ray.exceptions.WorkerCrashedError:
                        result = stack.learner.lost(stack.trials, "under Ray")
                if isinstance(result, Exception):
                    raise result
                yield result
        finally:
            for left in pending:
                ray.cancel(left, force=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._ray.exceptions.RayError as failure:
            cause = root_cause(getattr(failure, "cause", None) or failure)
            raise OccamError(
                f"Ray could not train a stack: {cause}. Check that every node has "
                "Occam and enough memory, and run the same command to carry on."
            ) from None

    def close(self) -> None:
        self._sent = None
        self._opened.close()


def _needs(stack: Stack, split: Split, nodes: Sequence[dict[str, float]]) -> dict[str, int]:
    """The stack's resource request. Ray would wait for ever on one that no node can meet."""
    if stack.learner.device == "cuda":
        return {"num_gpus": 1}
    memory = max(stack.learner.cost(trial.params, split).memory for trial in stack.trials)
    most = max((node.get("memory", 0) for node in nodes if node.get("CPU")), default=memory)
    if memory > most:
        raise OccamError(
            f"Trial {stack.trials[0].number} needs {memory / 1e9:.1f} GB of memory, and the "
            f"largest node has {most / 1e9:.1f} GB. Lower space.width, space.depth, "
            "model.batch_size or validation.folds."
        )
    # Ray reuses a worker only for an equal request, so small stacks request no memory.
    return {"memory": memory} if memory > 2**27 else {}
