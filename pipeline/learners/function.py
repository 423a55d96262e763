"""The user's own training function, as a model."""

import random
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.core import custom
from pipeline.core.losses import loss_function
from pipeline.core.scoring import Scorer
from pipeline.core.settings.code import Custom
from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Fold, Split
from pipeline.core.trial import FINAL, Fit, HeldOut, Score, Trial
from pipeline.errors import InputError, printable, suggestion
from pipeline.learners.family import Family
from pipeline.learners.handles import FoldRows, RunningTrial, Stopped, number
from pipeline.learners.learner import Learner, Limits
from pipeline.learners.training.penalties import Penalty
from pipeline.model import Array

HANDLES = ("trial", "fold")  # the arguments that Occam gives, to a function that asks for them
LEAST_PROBABILITY = 1e-7  # so that one confident mistake does not make the log loss infinite


@dataclass(frozen=True, kw_only=True)
class Function(Family, Custom):
    kind: Literal["function"] = "function"
    build: str | None = None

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

    def lost(self, trials: Sequence[Trial], how: str) -> list[Fit]:
        cause = f"{self.model.named} ended its process ({how})."
        return [Fit(Score(trial, "failed", cause=cause)) for trial in trials]

    def fit(self, trials: Sequence[Trial], split: Split, limits: Limits) -> list[Fit]:
        (trial,), sign = trials, -1 if split.maximize and not split.folds else 1
        running = RunningTrial(trial, self.seed, sign, limits.deadline)
        if running.late and not limits.needs_result:
            return [Fit(Score(trial, "timed_out"))]
        custom.start_afresh(self.model)  # code that cannot be loaded is no fault of this trial's
        try:
            with suppress(Stopped), custom.blamed(f"{self.model.named} failed"):
                fit = self._folds(running, split) if split.folds else self._alone(running, sign)
                return [running.finished(fit)]
        except (InputError, MemoryError) as failure:
            if type(failure.__cause__).__name__ != "TrialPruned":  # Optuna's way to stop
                cause = printable(str(failure)) or "It ran out of memory."
                return [Fit(Score(trial, "failed", cause=cause))]
        return [running.stopped(scored=not split.folds)]

    def _call(self, running: RunningTrial, fold: FoldRows | None = None) -> Any:
        taken, handles = custom.keywords(self.model), {"trial": running, "fold": fold}
        function, seed = custom.function(self.model), running.seed
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
        return function(**running.params, **{k: v for k, v in handles.items() if k in taken})

    def _alone(self, running: RunningTrial, sign: int) -> Fit:
        returned = self._call(running)
        results = dict(_flat(returned)) if isinstance(returned, Mapping) else {"E_val": returned}
        E_val = number(results.get("E_val"))
        if E_val is None or not np.isfinite(E_val):
            raise InputError(
                f"{self.model.named} must return a finite E_val, or a mapping that has one; got "
                f"{returned!r:.200}."
            )
        numbers = {key: number(value) for key, value in results.items()}
        return Fit(
            Score(running.trial, "complete", E_val, metric=-E_val if sign < 0 else None),
            {key: value for key, value in numbers.items() if value is not None},
            remarks={k: printable(str(results[k])) for k, v in numbers.items() if v is None},
        )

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


def _flat(results: Mapping[Any, Any], prefix: str = "") -> Any:
    for key, value in results.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}/")
        else:
            name = f"{prefix}{key}".replace(FINAL, "final_")  # that prefix is Occam's own
            yield printable(name) or "_", value
