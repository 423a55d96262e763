"""Asking for waves of trials, and telling how they did."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.samplers import TPESampler

from pipeline.core.settings.search import Sampler
from pipeline.core.settings.space import Choice, Conditions, Params, Space, is_swept, place_of
from pipeline.core.trial import Score
from pipeline.learners.optuna_trial import quiet
from pipeline.search.conditions import applies, applying, in_order
from pipeline.search.space import at_share, distribution, grid_numbers, grid_point
from pipeline.search.tpe import PortableTPE


class Search:
    """A wave's proposals depend on the seed and the earlier waves' scores alone.

    So a new Search that is told the same waves proposes the same trials, and asking for fewer
    gives the start of the same wave.
    """

    def __init__(
        self,
        space: Space,
        sampler: Sampler,
        seed: int,
        when: Conditions | None = None,
        queue: Sequence[Params] = (),
        objectives: int = 1,
    ) -> None:
        self._when, self._queue = when or {}, dict(enumerate(queue))
        self._grid = grid_numbers(space, self._when) if sampler.kind == "grid" else ()
        self._space, self._sampler, self._seed = space, sampler, seed
        # TPE takes numbers that are listed by their rank, so that it learns from their order.
        self._ranked = {
            key: sorted(d.values, key=float)
            for key, d in space.items()
            if sampler.kind == "tpe"
            and is_swept(d)
            and isinstance(d, Choice)
            and all(type(v) in (int, float) for v in d.values)
        }
        self._swept = {key: distribution(d) for key, d in space.items() if is_swept(d)}
        for key, values in self._ranked.items():
            self._swept[key] = IntDistribution(0, len(values) - 1)
        # Other listed values go by their place, as Optuna would take 1 and 1.0 for the same.
        for key, dimension in space.items():
            if key in self._swept.keys() - self._ranked.keys() and isinstance(dimension, Choice):
                self._ranked[key] = [*dimension.values]
                self._swept[key] = CategoricalDistribution(range(len(dimension.values)))
        self._asked: list[optuna.Trial] = []
        with quiet():
            self._study = optuna.create_study(directions=["minimize"] * objectives)

    def ask(self, numbers: range) -> list[Params]:
        """The trials of a wave, which may be asked for in consecutive parts."""
        if self._sampler.kind == "grid":
            points = [grid_point(self._space, self._grid[number]) for number in numbers]
        elif self._sampler.kind == "qmc":
            sobol = zip(numbers, self._sobol(numbers), strict=True)
            points = [point | self._queue.get(number, {}) for number, point in sobol]
        else:
            if numbers.start % self._sampler.wave == 0:
                self._study.sampler, self._asked = self._for_wave(numbers.start), []
            self._asked += [self._ask(number) for number in numbers]
            points = [self._decoded(trial) for trial in self._asked[-len(numbers) :]]
        return [applying(point, self._when) for point in points]

    def _ask(self, number: int) -> optuna.Trial:
        sampler, given = self._sampler, self._queue.get(number, {})
        if sampler.kind == "tpe" and number < min(sampler.startup, sampler.wave):
            given = self._latin(number) | given
        if given:
            self._study.enqueue_trial(self._encoded(given))
        trial = self._study.ask({k: d for k, d in self._swept.items() if k not in self._when})
        for key in in_order(self._when):
            if key in self._swept and applies(key, self._decoded(trial), self._when):
                _suggest(trial, key, self._swept[key])
        return trial

    def _decoded(self, trial: optuna.Trial) -> Params:
        params = {key: at_share(dimension, 0) for key, dimension in self._space.items()}
        for key, value in trial.params.items():
            params[key] = self._ranked[key][value] if key in self._ranked else value
        return params

    def _encoded(self, params: Params) -> Params:
        return {
            key: place_of(params[key], self._ranked[key]) if key in self._ranked else params[key]
            for key in self._swept
            if key in params
        }

    def _latin(self, number: int) -> Params:
        """A point of the Latin hypercube that the first trials form, so that they miss no size."""
        count = min(self._sampler.startup, self._sampler.wave)
        rng = np.random.default_rng(self._seed)
        return self._point([(rng.permutation(count)[number] + 0.5) / count for _ in self._space])

    def _point(self, shares: Sequence[float]) -> Params:
        """The trial at this place in the unit cube."""
        return {k: at_share(d, u) for (k, d), u in zip(self._space.items(), shares, strict=True)}

    def tell(self, scores: Sequence[Score]) -> None:
        """Take a whole wave, in order.

        A pruned trial counts with the best E_val that it reached, and a diverged one as infinite,
        so that TPE learns to avoid both.
        """
        if self._sampler.kind != "tpe":
            return
        asked, self._asked = self._asked, []
        with quiet():
            for trial, score in zip(asked, scores, strict=bool(asked)):
                self._study.tell(trial, self._values(score))
            for score in () if asked else scores:
                params = self._encoded(score.trial.params)
                used = {key: self._swept[key] for key in params}
                self._study.add_trial(
                    optuna.create_trial(
                        params=params, distributions=used, values=self._values(score)
                    )
                )

    def _values(self, score: Score) -> list[float]:
        return [*score.values] or [score.error] * len(self._study.directions)

    def _for_wave(self, first: int) -> optuna.samplers.BaseSampler:
        # Optuna does not store a sampler's random state, so each wave gets a sampler of its own.
        seed = int(np.random.SeedSequence([self._seed, first]).generate_state(1)[0])
        startup = self._sampler.startup if self._sampler.kind == "tpe" else sys.maxsize
        multivariate = self._sampler.multivariate
        if len(self._study.directions) > 1:
            return TPESampler(seed=seed, n_startup_trials=startup, multivariate=multivariate)
        return PortableTPE(
            self._study.sampler, seed=seed, n_startup_trials=startup, multivariate=multivariate
        )

    def _sobol(self, numbers: range) -> list[Params]:
        # Optuna's QMCSampler keeps its place in the study's storage, so it cannot start mid-way.
        from scipy.stats import qmc

        sequence = qmc.Sobol(len(self._space), seed=self._seed)
        if numbers.start:
            sequence.fast_forward(numbers.start)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # wants powers of 2
            return [self._point(shares) for shares in sequence.random(len(numbers)).tolist()]


def _suggest(trial: optuna.Trial, key: str, values: Any) -> None:
    if isinstance(values, CategoricalDistribution):
        trial.suggest_categorical(key, values.choices)
    else:
        suggest = trial.suggest_int if isinstance(values, IntDistribution) else trial.suggest_float
        suggest(key, values.low, values.high, log=values.log)
