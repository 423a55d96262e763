import shutil

import pytest

from pipeline import api
from tests.durability.harness import RIDGE, contents


@pytest.fixture(scope="session")
def whole(tmp_path_factory, empty_database):
    """The store and the contents of an uninterrupted study."""
    store = tmp_path_factory.mktemp("whole")
    shutil.copy(empty_database, store)
    api.sweep(settings=RIDGE, store=str(store))
    return store, contents(store)


@pytest.fixture
def finished(occam, whole):
    """`occam`, on a copy of that store."""
    shutil.copytree(whole[0], occam.store, dirs_exist_ok=True)
    return occam


@pytest.fixture(autouse=True)
def briskly(monkeypatch):
    """Reports have their own tests, and nothing here is worth retrying for seconds."""
    monkeypatch.setattr("pipeline.study.publish.write_report", lambda *_: None)
    monkeypatch.setattr("pipeline.tracking.sync.SECONDS_FOR_LAST_TRIES", 0)
    monkeypatch.setattr("pipeline.tracking.background.SECONDS_TO_RETRY", 0.05)
    for wait in "FACTOR", "JITTER":
        monkeypatch.setenv(f"MLFLOW_HTTP_REQUEST_BACKOFF_{wait}", "0")
