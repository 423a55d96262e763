"""An app's search: Optuna proposes a wave, and the app's own launcher runs it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import optuna
from hydra.utils import get_object
from optuna.trial import TrialState

from pipeline.core.provenance import environment
from pipeline.core.trial import Fit, Score, Trial
from pipeline.errors import InputError, OccamError
from pipeline.learners.optuna_trial import frozen, quiet, with_suggested
from pipeline.learners.training.stopping import pruning_thresholds
from pipeline.study.plan import Plan
from pipeline.sweeper.job import Job
from pipeline.sweeper.space import Swept


@dataclass(frozen=True)
class AppSearch:
    config: Any  # the app's own
    options: Mapping[str, Any]  # under hydra.sweeper
    swept: Swept
    fixed: Mapping[str, str]
    sampler: optuna.samplers.BaseSampler
    launcher: Any
    job: Job

    def waves(self, plan: Plan, _: Any, known: Sequence[Score], *__: Any) -> Iterator[list[Fit]]:
        """As `study.search.waves`. Known trials are asked for too, to restore the sampler."""
        scores, wave = {score.trial.number: score for score in known}, plan.settings.sampler.wave
        with quiet():
            directions: Any = plan.goal.directions
            study = optuna.create_study(directions=directions, sampler=self.sampler)
        for first in range(0, plan.trials, wave):
            asked = {number: study.ask() for number in range(first, min(first + wave, plan.trials))}
            for trial in asked.values():
                self._suggest(trial)
            fits = []
            if new := {number: trial for number, trial in asked.items() if number not in scores}:
                earlier = [scores[number] for number in range(first)]
                fits = self._launch(new, pruning_thresholds(earlier, plan.settings.pruner, None))
                scores |= {fit.number: fit.score for fit in fits}
                yield fits
            failed = [fit.score for fit in fits if fit.score.status == "failed"]
            if len(failed) > self.options["max_failure_rate"] * len(asked):
                raise OccamError(
                    f"Trial {failed[0].trial.number} failed:\n{failed[0].cause}\nFix that and run "
                    "the same command again, or raise hydra.sweeper.max_failure_rate."
                )
            for number, trial in asked.items():
                self._tell(study, trial, scores[number])

    def _suggest(self, trial: optuna.Trial) -> None:
        for key, distribution in self.swept.items():
            trial._suggest(key, distribution)
        if named := self.options["custom_search_space"]:
            get_object(named)(self.config, trial)
        if both := trial.params.keys() & self.fixed:
            raise InputError(f"{min(both)} is fixed, and custom_search_space suggests it too.")

    def _launch(
        self, asked: Mapping[int, optuna.Trial], thresholds: tuple[float, ...]
    ) -> list[Fit]:
        """Each job has its trial's number."""
        self.job.trials = {n: with_suggested(Trial(n, {}, thresholds), t) for n, t in asked.items()}
        fits, made_in = [], environment(False, "cpu")
        for _, group in groupby(enumerate(asked), lambda pair: pair[1] - pair[0]):
            numbers = [number for _, number in group]
            words = [
                (*map(_override, asked[n].params.items()), *self.fixed.values()) for n in numbers
            ]
            for number, ended in zip(numbers, self.launcher.launch(words, numbers[0]), strict=True):
                lost = Score(self.job.trials[number], "failed", cause=str(ended._return_value))
                fits.append(replace(self.job.fit(number) or Fit(lost), environment=made_in))
        return fits

    def _tell(self, study: optuna.Study, trial: optuna.Trial, score: Score) -> None:
        """After a failed trial has been tried again, later ones are no longer those proposed."""
        told = frozen(score, self.job.search.signs)
        same = with_suggested(Trial(0, {}), trial).params.items() <= told.params.items()
        state = told.state if same and score.status != "failed" else TrialState.FAIL
        for step, value in told.intermediate_values.items():
            study._storage.set_trial_intermediate_value(trial._trial_id, step, value)
        # A grid that is done stops its study, as only `optimize` may.
        with quiet(), suppress(RuntimeError):
            study.tell(trial, told.values if state == TrialState.COMPLETE else None, state)
        if not same and score.status != "failed":
            study.add_trial(told)


def _override(param: tuple[str, Any]) -> str:
    return f"{param[0]}={'null' if param[1] is None else param[1]}"
