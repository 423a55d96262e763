"""Occam: cross-validated hyperparameter sweeps on stacked networks."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.api import Observer, Study, export, load, sweep
    from pipeline.api.estimators import OccamClassifier, OccamRegressor

__all__ = [
    "Observer",
    "OccamClassifier",
    "OccamRegressor",
    "Study",
    "current_trial",
    "export",
    "load",
    "sweep",
]
__version__ = "0.3.0"


def current_trial() -> Any:
    """The running trial, as an objective gets it, or None outside a sweep."""
    running = getattr(sys.modules.get("pipeline.learners.handles"), "current", None)
    return running and running.handle


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line and the workers start at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "pipeline.api.estimators" if name.startswith("Occam") else "pipeline.api"
    return getattr(import_module(module), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
