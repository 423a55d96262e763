"""Real processes, killed or run side by side. `make stress` kills many more."""

import random
import shutil
import signal
import sqlite3

import psutil
import pytest

from pipeline import api
from pipeline.executors.local import ATTEMPTS
from pipeline.tracking.read import record
from pipeline.tracking.store import Store
from tests.durability import stress
from tests.durability.harness import NETWORK, RIDGE, contents, result, start, until, waves


def test_a_study_killed_in_every_way_ends_the_same(occam, tmp_path):
    expected = occam("sweep", *NETWORK), contents(occam.store)
    blows = [("database", "kill -9"), ("training", "Ctrl-C"), ("recording", "SIGTERM")]
    blows += [("selection", "kill -9")]
    store = tmp_path / "killed"
    landed = stress.survive(store, blows, expected, random.Random(0))
    assert landed[0] == blows[0]
    assert not [*store.glob(".new-*"), *store.glob("mlflow.db-*"), *store.glob("studies/*/*.draft")]


class Killer(api.Observer):
    def __init__(self, most):
        self.killed, self._most = 0, most

    def progressed(self, progress):
        for worker in filter(stress.is_worker, psutil.Process().children()):
            if self.killed < self._most:
                worker.kill()
                self.killed += 1


def test_killed_workers_cost_only_their_stacks(occam, whole):
    killer = Killer(ATTEMPTS - 1)
    api.sweep(settings=RIDGE, store=str(occam.store), observer=killer)
    assert killer.killed == ATTEMPTS - 1
    assert contents(occam.store) == whole[1]


def test_two_studies_share_an_empty_store_and_a_second_start_is_refused(occam, whole):
    shutil.rmtree(occam.store)
    first = start(occam.store, "sweep", *RIDGE)
    other = start(occam.store, "sweep", *RIDGE, "name=other")
    until(lambda: waves(occam.store))
    first.send_signal(signal.SIGSTOP)
    try:
        code, _, err = occam.run("sweep", *RIDGE)
    finally:
        first.send_signal(signal.SIGCONT)
    assert code == 2
    assert "is being run by another process" in err
    assert result(first) | {"study": "other"} == result(other)
    assert contents(occam.store) == contents(occam.store, "other") == whole[1]


def test_an_open_reader_and_a_sweep_do_not_disturb_each_other(occam, whole):
    """The UI is such a reader: another connection, which stays open across the sweep."""
    reader, counts = sqlite3.connect(occam.store / "mlflow.db"), []

    class Browser(api.Observer):
        def progressed(self, progress):
            counts.append(reader.execute("SELECT count(*) FROM runs").fetchone()[0])

    api.sweep(settings=RIDGE, store=str(occam.store), observer=Browser())
    assert reader.execute("SELECT count(*) FROM runs").fetchone() == (7,)
    assert counts == sorted(counts)
    assert contents(occam.store) == whole[1]
    reader.close()


def test_ctrl_c_does_not_wait_for_a_long_backlog(occam):
    class Interrupter(api.Observer):
        def progressed(self, progress):
            if progress.done == 2000:
                until(
                    lambda: (Store.at(occam.store).study_folder("study") / "recorded.json").exists()
                )
                raise KeyboardInterrupt

    words = [*RIDGE, "sampler=random", "sampler.wave=1999", "trials=2000", "space.order=1"]
    with pytest.raises(KeyboardInterrupt):
        api.sweep(settings=words, store=str(occam.store), observer=Interrupter())
    study = record(Store.at(occam.store))
    runs = study.client.search_runs([study.experiment.experiment_id])
    assert len(runs) < 500
    assert {run.info.status for run in runs} <= {"FINISHED"}
