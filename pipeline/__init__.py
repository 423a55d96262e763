"""Occam: cross-validated hyperparameter sweeps on stacked networks."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.api import Observer, Study, load, sweep

__all__ = ["Observer", "Study", "load", "sweep"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line and the workers start at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pipeline import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
