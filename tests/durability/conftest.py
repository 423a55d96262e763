import shutil

import pytest

from pipeline import api
from tests.durability.harness import RIDGE, contents


@pytest.fixture(scope="session")
def whole(tmp_path_factory):
    """The store and the contents of an uninterrupted study."""
    store = tmp_path_factory.mktemp("whole")
    api.sweep(settings=RIDGE, store=str(store))
    return store, contents(store)


@pytest.fixture
def finished(occam, whole):
    """`occam`, on a copy of that store."""
    shutil.copytree(whole[0], occam.store, dirs_exist_ok=True)
    return occam


@pytest.fixture(params=["bulk", "client"])
def sink(request, monkeypatch):
    """Each way of writing the store's own database in turn."""
    if request.param == "client":
        monkeypatch.setattr("pipeline.tracking.catalog.REVISIONS", ())
    return request.param


@pytest.fixture(autouse=True)
def briskly(monkeypatch):
    """Nothing here is worth retrying for seconds."""
    monkeypatch.setattr("pipeline.tracking.sync.SECONDS_FOR_LAST_TRIES", 0)
    monkeypatch.setattr("pipeline.tracking.sync.SECONDS_TO_RETRY", 0.05)
    for wait in "FACTOR", "JITTER":
        monkeypatch.setenv(f"MLFLOW_HTTP_REQUEST_BACKOFF_{wait}", "0")
