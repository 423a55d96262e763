"""The loader module that the MLmodel file of a format 1 study names."""

from pipeline.study.delivered import _load_pyfunc

__all__ = ["_load_pyfunc"]
