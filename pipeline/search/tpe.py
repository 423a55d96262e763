"""Optuna's TPE, with the same proposals on every processor.

Its arithmetic differs between processors in the last bits, and numpy sorts equal values in an order
that depends on them. So proposals and their scores are rounded, and equal values are kept apart.
"""

from bisect import bisect
from typing import Any

import numpy as np
from optuna.distributions import FloatDistribution
from optuna.samplers import TPESampler
from optuna.samplers._tpe.sampler import _split_trials, default_gamma
from optuna.trial import TrialState

from pipeline.search.space import rounded

MANY = 200  # values of a key


class PortableTPE(TPESampler):
    """The sampler of one wave."""

    def __init__(self, previous: Any, **options: Any) -> None:
        super().__init__(**options)
        if isinstance(previous, PortableTPE):  # which has been through the earlier trials already
            self._search_space = previous._search_space
        self._sides: Any = None  # the best finished trials, and the others
        self._finished: dict[tuple[Any, ...], dict[str, Any]] = {}

    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        params = super().sample_relative(study, trial, search_space)
        return {key: _rounded(value, search_space[key]) for key, value in params.items()}

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        value = super().sample_independent(study, trial, param_name, param_distribution)
        return _rounded(value, param_distribution)

    # Optuna has no public hook for these three. The tests notice if it stops calling them.

    def _sample(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        """Optuna's own steps, but it would rank all finished trials again for each proposal."""
        if not self._sides:
            finished = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
            self._sides = _split_trials(study, finished, default_gamma(len(finished)))
        running = study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
        worse = self._sides[1] + [other for other in running if other.number != trial.number]
        below = self._build_parzen_estimator(study, search_space, self._sides[0], True)
        above = self._build_parzen_estimator(study, search_space, worse, False)
        samples = below.sample(self._rng.rng, self._n_ei_candidates)
        best = self._compare(samples, self._compute_acquisition_func(samples, below, above))
        return {key: values.to_external_repr(best[key]) for key, values in search_space.items()}

    def _get_internal_repr(self, trials: Any, search_space: Any, study: Any) -> dict[str, Any]:
        # Finished trials come first, and are the same for a whole wave, so they are read once.
        count = bisect(trials, False, key=lambda trial: not trial.state.is_finished())
        which = count, count and trials[0].number, *search_space
        if which not in self._finished:
            self._finished[which] = super()._get_internal_repr(trials[:count], search_space, study)
        running = super()._get_internal_repr(trials[count:], search_space, study)
        observed = {key: np.append(self._finished[which][key], running[key]) for key in running}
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
