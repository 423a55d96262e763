"""What the models of formats 1 and 2 name: a loader in MLmodel files, and classes in pickles."""

from pathlib import Path
from types import SimpleNamespace

from pipeline.model.model import Model
from pipeline.store.record import load_model

Delivered = Part = Recipe = SimpleNamespace  # see `legacy.unpickled_model`


def _load_pyfunc(path: str) -> Model:
    return load_model(Path(path))
