"""Occam: cross-validated hyperparameter sweeps on stacked networks."""

__version__ = "0.1.0"
