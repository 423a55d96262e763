"""A `Client` that lives in MLflow's own process. Its results come back as plain objects."""

from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any

from pipeline.tracking import process
from pipeline.tracking.client import Client, Location
from pipeline.tracking.reader import Page

_clients: dict[Location, Client] = {}


class Proxy:
    def __init__(self, store: Location) -> None:
        self.store = store
        process.call_to_the_end(_connect, store)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self._call, name)

    def _call(self, name: str, /, *args: Any, **options: Any) -> Any:
        return process.call(_call, self.store, name, args, options)


def _connect(store: Location) -> None:
    _clients[store] = store.connect()


def _call(store: Location, name: str, args: Any, options: Any) -> Any:
    if store not in _clients:  # that process has died, and the driver carries on alone
        _connect(store)
    return _plain(getattr(_clients[store], name)(*args, **options))


def _plain(value: Any) -> Any:
    """Unpickling one of MLflow's entities would import MLflow."""
    if isinstance(value, list):
        page = Page(map(_plain, value))
        page.token = getattr(value, "token", None)
        return page
    if isinstance(value, Enum):
        return value.value
    if type(value).__module__.startswith("mlflow."):
        return SimpleNamespace(**{key: _plain(part) for key, part in value})
    return value
