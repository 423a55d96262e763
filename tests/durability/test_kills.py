"""Real processes, killed or run side by side. `make stress` kills many more."""

import random
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest
import requests

from pipeline import api
from pipeline.executors.local import ATTEMPTS
from pipeline.store.store import Store
from tests.durability import stress
from tests.durability.harness import (
    NETWORK,
    PATIENCE,
    RIDGE,
    contents,
    descendants,
    live_runs,
    result,
    start,
    until,
    waves,
)


def test_a_study_killed_in_every_way_ends_the_same(occam, tmp_path):
    expected = occam("sweep", *NETWORK), contents(occam.store)
    blows = [("database", "kill -9"), ("training", "Ctrl-C"), ("recording", "SIGTERM")]
    blows += [("commit", "kill -9"), ("publishing", "kill -9")]
    store = tmp_path / "killed"
    landed = stress.survive(store, blows, expected, random.Random(0))
    assert landed[0] == blows[0]


class Killer(api.Observer):
    def __init__(self, most):
        self.killed, self._most = 0, most
        self._others = psutil.Process().children()  # kept warm for other tests

    def progressed(self, progress):
        for worker in filter(stress.is_worker, psutil.Process().children()):
            if self.killed < self._most and worker not in self._others:
                worker.kill()
                self.killed += 1


def test_killed_workers_cost_only_their_stacks(occam, whole, own_workers):
    killer = Killer(ATTEMPTS - 1)
    api.sweep(settings=RIDGE, store=str(occam.store), observer=killer)
    assert killer.killed == ATTEMPTS - 1
    assert contents(occam.store) == whole[1]


def test_two_studies_share_an_empty_store_and_a_second_start_is_refused(occam, whole):
    first = start(occam.store, "sweep", *RIDGE)
    other = start(occam.store, "sweep", *RIDGE, "name=other")
    until(lambda: waves(occam.store) and (occam.store / "mlflow.db").exists())
    with closing(sqlite3.connect(occam.store / "mlflow.db", timeout=PATIENCE)) as database:
        database.execute("BEGIN EXCLUSIVE")  # so that it is not stopped in the middle of a write
        first.send_signal(signal.SIGSTOP)
        until(lambda: psutil.Process(first.pid).status() == psutil.STATUS_STOPPED)
    try:
        code, _, err = occam.run("sweep", *RIDGE)
    finally:
        first.send_signal(signal.SIGCONT)
    assert code == 2
    assert "is being run by another process" in err
    assert result(first) | {"study": "other"} == result(other)
    assert contents(occam.store) == contents(occam.store, "other") == whole[1]


def test_the_ui_and_a_sweep_do_not_disturb_each_other(finished, whole):
    ui, counts = start(finished.store, "ui", "port=0"), []

    def browse():
        search = f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/search"
        with requests.Session() as session:
            session.trust_env = False  # no proxy
            page = session.post(search, json={"experiment_ids": ["1", "2"]}, timeout=PATIENCE)
        page.raise_for_status()
        counts.append(len(page.json()["runs"]))

    try:
        port = int(next(line for line in ui.stdout if '"port"' in line).split()[1].rstrip(","))
        browse()
        with ThreadPoolExecutor(1) as thread:
            words = [*RIDGE, "name=other", f"store={finished.store}"]
            sweep = thread.submit(api.sweep, settings=words)
            until(lambda: browse() or sweep.done())
        sweep.result()
        browse()
    finally:
        ui.kill()
        ui.communicate()
    assert (counts[0], counts[-1]) == (7, 14)
    assert counts == sorted(counts)
    assert contents(finished.store, "other") == whole[1]


def test_ctrl_c_does_not_wait_for_a_long_backlog(occam, monkeypatch):
    monkeypatch.setattr("pipeline.tracking.catalog.REVISIONS", ())  # MLflow's client is slow

    class Interrupter(api.Observer):
        def progressed(self, progress):
            if progress.done == 2000:
                until(
                    lambda: (Store.at(occam.store).study("study").path / "recorded.json").exists()
                )
                raise KeyboardInterrupt

    words = [*RIDGE, "sampler=random", "sampler.wave=1999", "trials=2000", "space.order=1"]
    with pytest.raises(KeyboardInterrupt):
        api.sweep(settings=words, store=str(occam.store), observer=Interrupter())
    runs = live_runs(occam.store, "trial")
    assert len(runs) < 500
    assert {run.info.status for run in runs} <= {"FINISHED"}


IN_A_FINALIZER = """
import signal, sys, time
from pipeline.cli import main, reading

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def command(argv):
    Doomed()
    for _ in range(600):
        time.sleep(0.1)

reading.select, sys.argv = command, ["occam", "select"]
main.main()
"""


def test_a_signal_that_lands_in_a_finalizer_is_not_lost():
    ended = subprocess.run([sys.executable, "-c", IN_A_FINALIZER], capture_output=True, text=True)
    assert (ended.returncode, "Traceback" in ended.stderr) == (128 + signal.SIGTERM, False)


def test_sigterm_to_a_whole_job_is_an_ordinary_interrupt(tmp_path):
    """systemd and Slurm send it to every process."""
    sweep = start(tmp_path, "sweep", *RIDGE, "sampler=random", "sampler.wave=400", "trials=40000")
    until(lambda: waves(tmp_path) and (tmp_path / "studies/study/recorded.json").exists())
    for process in [*descendants(sweep), sweep]:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    _, err = sweep.communicate(timeout=PATIENCE)
    assert (sweep.returncode, "died" in err) == (128 + signal.SIGTERM, False), err
    assert not [*tmp_path.glob("mlflow.db-*")]
