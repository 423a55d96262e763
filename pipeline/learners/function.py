"""The user's own training function, as a model."""

import random
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from pipeline.core import custom
from pipeline.core.losses import loss_function
from pipeline.core.scoring import Scorer
from pipeline.core.settings.code import Custom
from pipeline.core.settings.search import Sampler, Stopping
from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Fold, Split
from pipeline.core.trial import Fit, HeldOut, Score, Trial
from pipeline.errors import InputError, OccamError, suggestion
from pipeline.learners.family import Family
from pipeline.learners.handles import FoldRows, RunningTrial, Search
from pipeline.learners.learner import Learner, Limits
from pipeline.learners.training.penalties import Penalty
from pipeline.model import Array

HANDLES = ("trial", "fold")  # the arguments that Occam gives, to a function that asks for them
GRACE = 1.0  # seconds past the timeout, for a trial to reach its next report
LEAST_PROBABILITY = 1e-7  # so that one confident mistake does not make the log loss infinite


@dataclass(frozen=True, kw_only=True)
class Function(Family, Custom):
    kind: Literal["function"] = "function"
    build: str | None = None
    app: str | None = None  # the name of a Hydra app, whose own launcher runs the trials

    group: ClassVar[str] = "model"

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        taken = custom.keywords(self, space)
        for key in space:
            if key in HANDLES or key not in taken:
                known = [name for name in taken if name not in HANDLES]
                fix = suggestion(key, known) if known else ""
                raise InputError(
                    f"space.{key} is not an argument that {self.named} takes by name. {fix}".strip()
                )
        return sorted(space)

    def learner(
        self, penalty: Penalty, stopping: Stopping, seed: int = 0, device: str = "cpu"
    ) -> Learner:
        return FunctionLearner(model=self, seed=seed, device=device)


@dataclass(frozen=True, kw_only=True)
class FunctionLearner(Learner):
    model: Function
    search: Search = Search()  # noqa: RUF009 (frozen)
    seconds: float | None = None  # that a trial may take

    def check(self, params: Params, split: Split) -> None:
        """Checks only the signature, since a call may take hours or end the process."""
        taken, named = custom.keywords(self.model), f"objective={self.model.named}"
        if "fold" in taken and not split.folds:
            raise InputError(f"{named} takes a fold, so it needs data. Add data=diabetes, say.")
        if split.folds and "fold" not in taken:
            raise InputError(f"{named} has no argument `fold` to get the data by. Add one.")
        for key, needed in taken.items():
            if needed and key not in (*params, *HANDLES):
                raise InputError(
                    f"{named} needs {key} in every trial. Add space.{key}=VALUES, or give the "
                    "argument a default."
                )

    def within(self, space: Space, sampler: Sampler, seconds: float | None) -> Self:
        return replace(self, search=Search(self.seed, space, sampler), seconds=seconds)

    def after(self, earlier: Sequence[Score]) -> Self:
        asked = tuple(score for score in earlier if score.trial.asked)
        return replace(self, search=replace(self.search, earlier=asked))

    def time_limit(self, limits: Limits) -> float | None:
        left = limits.deadline and max(limits.deadline - time.time(), 0) + GRACE
        return min(filter(None, [self.seconds, left]), default=None)

    def lost(self, trials: Sequence[Trial], how: str) -> list[Fit]:
        cause = f"{self.model.named} ended its process ({how})."
        if how == "SIGALRM" and self.seconds:
            cause = f"{self.model.named} took longer than trial_timeout={self.seconds:g}."
        return [Fit(Score(trial, "failed", cause=cause)) for trial in trials]

    def fit(self, trials: Sequence[Trial], split: Split, limits: Limits) -> list[Fit]:
        # On folds it reports a loss, whichever way the metric goes.
        directions = ("minimize",) if split.folds else split.directions
        search = replace(self.search, directions=directions, of_format_2=split.of_format_2)
        running = RunningTrial(trials[0], search, limits.deadline)
        if running.late and not limits.needs_result:
            return [Fit(Score(trials[0], "timed_out"))]

        def call() -> Fit:
            try:
                custom.start_afresh(self.model)
            except InputError as failure:  # which is no fault of this trial's
                raise OccamError(str(failure)) from None
            with custom.blamed(f"{self.model.named} failed"):
                if split.folds:
                    return self._folds(running, split)
                return running.returned(self._call(running), self.model.named)

        return [running.run(call, scored=not split.folds)]

    def _call(self, running: RunningTrial, fold: FoldRows | None = None) -> Any:
        taken, function = custom.keywords(self.model), custom.function(self.model)
        handles = {"fold": fold} if "fold" in taken else {}
        handles |= {"trial": running.handle} if "trial" in taken else {}
        random.seed(running.seed)
        np.random.seed(running.seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(running.seed)
        return function(**running.params, **handles)

    def _folds(self, running: RunningTrial, split: Split) -> Fit:
        scorer, E_in, val, test = Scorer(split), [], [], []
        for place, fold in enumerate(split.folds):
            own = running.on_fold(place)
            outputs = self._predictions(own, fold, split)
            parts = np.split(outputs, np.cumsum([len(fold.train), len(fold.val)]), axis=1)
            E_in.append(scorer.mean_loss(parts[0], fold.train))
            val.append(parts[1])
            test.append(parts[2])
        fit = scorer.exact_fit(running.trial, val, np.array(test), test[0])
        if not fit.metrics:
            raise InputError(f"The errors of {self.model.named}'s predictions are not finite.")
        metrics = fit.metrics | {"E_in": float(np.mean(E_in))}
        return replace(fit, metrics=metrics, final=_held_out(test, split))

    def _predictions(self, running: RunningTrial, fold: Fold, split: Split) -> Array:
        """[outputs, rows] before the link, for the fold's rows of all three kinds."""
        train, classes = fold.train, split.classes
        x = np.concatenate([train.x, fold.val.x, fold.test.x])
        y = train.y.astype(int if classes else float)
        weight = None if train.weight is None else train.weight.copy()
        returned = self._call(running, FoldRows(train.x.copy(), y, weight, x, classes))
        given = np.asarray(returned.detach().cpu() if hasattr(returned, "detach") else returned)
        given = given.astype(float).reshape(len(given) if given.ndim else 1, -1)
        if classes == 2 and given.shape[1] == 1:
            given = np.column_stack([1 - given, given])
        seen = np.unique(y)
        if classes and given.shape[1] == len(seen) < classes:  # as scikit-learn leaves them out
            given = given @ np.eye(classes)[seen]
        sound = not classes or ((given >= 0).all() and np.allclose(given.sum(axis=1), 1, atol=0.01))
        if given.shape != (len(x), classes or 1) or not (np.isfinite(given).all() and sound):
            what = f"the probabilities of {classes} classes" if classes else "one finite number"
            raise InputError(
                f"{self.model.named} must return {what} for each of the {len(x):,} rows of "
                f"fold.x_predict; got shape {list(np.shape(returned))}, from {given.min():.3g} to "
                f"{given.max():.3g}."
            )
        if classes:
            return np.log(np.maximum(given.T, LEAST_PROBABILITY))
        return loss_function(0, split.loss).targets(given.T)


def _held_out(test: list[Array], split: Split) -> HeldOut:
    """The test errors of the folds' models, each on its own, as no mean of them is delivered."""
    first, *rest = split.folds
    rows, weights = np.tile(np.arange(len(first.test)), len(test)), split.test_weight
    split = replace(
        split,
        folds=(replace(first, test=first.test.take(rows)), *rest),
        test_block=split.test_block[rows],
        test_weight=None if weights is None else weights[rows] / len(test),
    )
    return Scorer(split).held_out(np.concatenate(test, axis=1), by_class=True)
