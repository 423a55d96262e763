"""Optuna's TPE, with the same proposals on every processor.

Its arithmetic differs between processors in the last bits, and numpy sorts equal values in an order
that depends on them. So proposals and their scores are rounded, and equal values are kept apart.
"""

from typing import Any

import numpy as np
from optuna.distributions import FloatDistribution
from optuna.samplers import TPESampler

from pipeline.search.space import rounded

MANY = 200  # values of a key


class PortableTPE(TPESampler):
    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        params = super().sample_relative(study, trial, search_space)
        return {key: _rounded(value, search_space[key]) for key, value in params.items()}

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        value = super().sample_independent(study, trial, param_name, param_distribution)
        return _rounded(value, param_distribution)

    # Optuna has no public hook for these two. The tests notice if it stops calling them.

    def _get_internal_repr(self, *args: Any, **options: Any) -> dict[str, Any]:
        observed = super()._get_internal_repr(*args, **options)
        return {key: values + _ramp(values) for key, values in observed.items()}

    def _compute_acquisition_func(self, samples: Any, mpe_below: Any, mpe_above: Any) -> Any:
        # Optuna works out equal kernels of whole numbers only once, so the ramp must come off.
        for kernels in mpe_above._mixture_distribution.distributions:
            if hasattr(kernels, "step"):
                kernels.mu[:], kernels.sigma[:] = kernels.mu.round(7), kernels.sigma.round(7)
        # Its exact mass of a whole number is slow, and among very many equals the density.
        for estimator in mpe_below, mpe_above:
            every = estimator._mixture_distribution.distributions
            every[:] = [k._replace(step=0.0) if _is_fine(k) else k for k in every]
        return super()._compute_acquisition_func(samples, mpe_below, mpe_above).round(6)


def _is_fine(kernels: Any) -> bool:
    return getattr(kernels, "step", 0) > 0 and kernels.high - kernels.low > MANY


def _ramp(values: Any) -> Any:
    """Far above rounding error, and far below anything that matters."""
    return np.arange(len(values)) * 1e-12 * np.where(values == 0, 1, np.abs(values))


def _rounded(value: Any, distribution: Any) -> Any:
    if isinstance(distribution, FloatDistribution):
        return rounded(value, distribution.low, distribution.high)
    return value
