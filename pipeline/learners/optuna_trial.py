"""The running trial as an `optuna.Trial`, in a study of the earlier waves that is its own."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import Any

import optuna
from optuna.distributions import distribution_to_json, json_to_distribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from pipeline.core.settings.space import Value
from pipeline.core.trial import Score, Trial

_distribution = lru_cache(maxsize=1024)(json_to_distribution)
_LEVEL = RLock()  # the search and its copy run on different threads


@contextmanager
def quiet() -> Iterator[None]:
    """Holds back Optuna's notices, and leaves the caller's log level as it was."""
    with _LEVEL:
        level = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            yield
        finally:
            optuna.logging.set_verbosity(level)


def as_value(choice: Any) -> Value:
    """A choice as a record can hold it: anything but a number or text goes by its name."""
    choice = choice.item() if getattr(choice, "shape", None) == () else choice
    if isinstance(choice, bool | int | float | str):
        return choice
    return re.sub(r" at 0x[0-9a-f]+", "", str(getattr(choice, "__name__", choice)))


def with_suggested(trial: Trial, asked: optuna.Trial) -> Trial:
    """The trial with all that has been suggested to `asked`."""
    params, distributions = dict(trial.params), dict(trial.asked)
    for name, found in asked.distributions.items():
        if isinstance(found, optuna.distributions.CategoricalDistribution):
            found = type(found)([*map(as_value, found.choices)])
        params[name], distributions[name] = (
            as_value(asked.params[name]),
            distribution_to_json(found),
        )
    return replace(trial, params=params, asked=distributions)


def frozen(score: Score, signs: Sequence[int]) -> FrozenTrial:
    """With the values as the function gave them."""
    trial, complete = score.trial, score.status == "complete"
    values = [
        sign * value for sign, value in zip(signs, score.values or [score.error], strict=False)
    ]
    return optuna.create_trial(
        state=TrialState.COMPLETE if complete else TrialState.PRUNED,
        values=values if complete else None,
        params={name: trial.params[name] for name in trial.asked},
        distributions={name: _distribution(text) for name, text in trial.asked.items()},
        intermediate_values={
            s: signs[0] * v for s, v in zip(score.steps, score.curve, strict=True)
        },
    )


class OptunaTrial(optuna.Trial):
    """What it is suggested depends on the seed, its number and the earlier waves alone."""

    def __init__(self, running: Any) -> None:
        self.running, self._chosen, search = running, dict(running.params), running.search
        sampler = (
            RandomSampler(running.seed)
            if search.sampler.kind != "tpe"
            else TPESampler(
                seed=running.seed,
                n_startup_trials=search.sampler.startup,
                multivariate=search.sampler.multivariate,
            )
        )
        with quiet():
            study = optuna.create_study(directions=search.directions, sampler=sampler)
        told = (score for score in search.earlier if score.status in ("complete", "pruned"))
        study.add_trials(frozen(score, search.signs) for score in told)
        study.enqueue_trial(running.trial.params)  # so that a recorded trial gets what it had
        super().__init__(study, study.ask()._trial_id)

    @property
    def number(self) -> int:
        return self.running.number

    @property
    def params(self) -> dict[str, Any]:
        return super().params | self._chosen

    @property
    def seed(self) -> int:
        return self.running.seed

    @property
    def folder(self) -> Path:
        return self.running.folder

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        values = [*map(as_value, choices)]
        with warnings.catch_warnings(action="ignore"):
            chosen: Any = super().suggest_categorical(name, values)
        self._chosen[name] = choices[values.index(chosen)]
        return self._chosen[name]

    def report(self, value: Any = None, step: int | None = None, **others: float) -> None:
        """Records a point of the curves. Once the trial is pruned, the next report ends it."""
        self.running.report(others.pop("E_val") if value is None else value, step, **others)

    def should_prune(self) -> bool:
        return self.running.should_prune()

    @property
    def is_feasible(self) -> bool:
        return all(excess <= 0 for excess in self._cached_frozen_trial.constraints.values())
