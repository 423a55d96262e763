import os

# Two processes run the tests, and idle threads of BLAS and torch spin.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from pipeline.cli.main import run
from pipeline.core.split import Fold, Rows, Split
from pipeline.executors.local import reusing_workers
from pipeline.store.store import Store
from pipeline.tracking.catalog import find_record, open_sink
from pipeline.tracking.client import Client

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ.pop("MLFLOW_TRACKING_URI", None)
# Under nohup or `&` these are ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, lambda *_: None)

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _warm_workers():
    """Sweeps train in real workers, which go from study to study as under `occam sweep -m`."""
    with reusing_workers():
        yield


@pytest.fixture
def own_workers():
    """For a test that watches, kills or sets up its workers."""
    with reusing_workers():
        yield


@pytest.fixture(autouse=True)
def _without_earlier_users_code(monkeypatch):
    """Many tests write a `mine.py` of their own."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "mine", raising=False)


class Command:
    """Runs `occam` in this process, on a store of its own."""

    def __init__(self, store, capsys):
        self.store, self._capsys = store, capsys

    def run(self, *words):
        """The exit code, stdout and stderr."""
        self._capsys.readouterr()
        code = run([*map(str, words), f"store={self.store}"])
        return code, *self._capsys.readouterr()

    def __call__(self, *words):
        """The JSON result of a command that must succeed."""
        code, out, err = self.run(*words, "--json")
        assert code == 0, err + out
        return json.loads(out)

    def client(self):
        return mlflow_client(self.store)

    def record(self, name=None):
        return find_record(Store.at(self.store), name)


def mlflow_client(store):
    """MLflow's own client, on a database that is made if there is none."""
    open_sink(store := Store.at(store))
    return Client(store).mlflow


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """To copy for an MLflow that is not Occam's, which would take over a second to make one."""
    open_sink(store := Store.at(tmp_path_factory.mktemp("empty")))
    return store.database


@pytest.fixture
def occam(tmp_path, capsys):
    return Command(tmp_path / "store", capsys)


@pytest.fixture
def quick():
    """Overrides for a network study that takes a fraction of a second."""
    return [
        "trials=8",
        "sampler.wave=4",
        "sampler.startup=4",
        "space.iterations=40",
        "space.width=8",
    ]


@pytest.fixture
def make_split():
    """Random data in folds of unequal size, built without the data layer."""

    def make(rows=23, features=3, classes=0, folds=3, dtype=float):
        rng = np.random.default_rng(1)
        x = rng.normal(size=(rows + 11, features)).astype(dtype)
        signal = np.sin(2 * x[:, 0]) + 0.5 * rng.normal(size=len(x))
        y = np.floor(signal * 2) % classes if classes else signal.astype(float)
        part = np.arange(rows) % folds

        def take(mask):
            return Rows(x[:rows][mask], y[:rows][mask])

        test = Rows(x[rows:], y[rows:])
        return Split(
            folds=tuple(
                Fold(take(part != f), take(part == f), test, np.flatnonzero(part == f) % 256)
                for f in range(folds)
            ),
            whole=None,
            classes=classes,
            numeric=features - 1,
            blocks=min(rows, 256),
            test_block=np.arange(len(test)),
        )

    return make
