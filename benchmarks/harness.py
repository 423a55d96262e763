"""Timing whole processes, and printing results as Markdown."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).absolute().parents[1]
OCCAM = [sys.executable, "-m", "pipeline"]
# Some hosts force an old BLAS kernel on every program. Users' machines do not.
FORCED = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "RAY_USAGE_STATS_ENABLED": "0"}


def environment() -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if k not in (*FORCED, "MLFLOW_TRACKING_URI")}
    return kept | QUIET | {"PYTHONPATH": str(ROOT)}


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float  # the peak over the process and its children together
    result: dict


def timed(command: list, folder: Path, variables: dict | None = None, read=json.loads) -> Run:
    """Runs a command that prints JSON, from its start to its exit."""
    out, err = folder / "stdout", folder / "stderr"
    with out.open("w") as stdout, err.open("w") as stderr:
        start, peak = time.perf_counter(), 0
        env = environment() | (variables or {})
        words = list(map(str, command))
        process = psutil.Popen(words, cwd=folder, env=env, stdout=stdout, stderr=stderr)
        with ThreadPoolExecutor(1) as thread:  # waiting with a timeout would poll, 40 ms apart
            ended = thread.submit(process.wait)
            while not wait([ended], 0.25).done:
                peak = max(peak, _resident(process))
        code, seconds = ended.result(), time.perf_counter() - start
    if code:
        raise subprocess.SubprocessError(f"{words} failed:\n{err.read_text()[-2000:]}")
    return Run(seconds, peak / 1e9, read(out.read_text()))


def _resident(process: psutil.Process) -> int:
    try:
        return sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
    except psutil.Error:
        return 0


def module(name: str) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.{name}"]


def row(*cells: object) -> None:
    shown = [f"{c:,.0f}" if isinstance(c, float) and c >= 1000 else c for c in cells]
    shown = [f"{c:.3g}" if isinstance(c, float) else str(c) for c in shown]
    print(f"| {' | '.join(shown)} |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def each_core(function, jobs: list) -> list:
    """function(job) for every job, with one single-threaded process on each core."""
    from multiprocessing import get_context

    clean = environment() | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    os.environ.clear()
    os.environ.update(clean)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(function, jobs))
