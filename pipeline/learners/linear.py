"""Linear models: ridge regression in closed form, or else a network of depth 0."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np

from pipeline.core.scoring import Scorer
from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Fold, Sizes, Split
from pipeline.core.trial import ERRORS, Fit, Trial
from pipeline.errors import InputError
from pipeline.learners.family import Problem
from pipeline.learners.gradient import GradientFamily
from pipeline.learners.learner import Cost, Learner, Limits
from pipeline.learners.ridge import Ridge
from pipeline.learners.training.network import Trainable
from pipeline.learners.training.optimizers import Auto
from pipeline.learners.training.penalties import Penalty
from pipeline.model import Array, predictors


@dataclass(frozen=True, kw_only=True)
class LinearInFeatures(GradientFamily):
    solver: Literal["closed_form", "gradient"] | Auto = "auto"
    refit: bool = True
    has_degrees: ClassVar[bool] = True

    def resolved(self, problem: Problem, penalty: Penalty) -> Self:
        obstacle = None
        if problem.classes:
            obstacle = (
                "log loss (the target holds classes; data.task=regression reads it as numbers)"
            )
        elif not problem.loss.least_squares:
            obstacle = f"loss={problem.loss.kind}"
        elif penalty.form != "quadratic":
            obstacle = f"regularizer={penalty.kind}"
        if obstacle and self.solver == "closed_form":
            raise InputError(f"There is no closed form for {obstacle}. Use model.solver=gradient.")
        model = super().resolved(problem, penalty)
        if obstacle or self.solver == "gradient":
            return replace(model, solver="gradient")
        return replace(model, solver="closed_form", precision="float64")

    @property
    def closed_form(self) -> bool:
        return self.solver == "closed_form"

    @property
    def delivers_whole(self) -> bool:
        return self.closed_form and self.refit

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        if self.solver == "gradient":
            return super().space_keys(space, penalty)
        for key in self.settings_among(space):
            raise InputError(
                f"space.{key} has no effect on a closed form. Add model.solver=gradient."
            )
        return ["C" if "C" in space else "lam"]

    def architecture(self, params: Params, sizes: Sizes) -> Trainable:
        order = self.order(params)
        return Trainable(sizes.features if order is None else order, sizes.outputs)

    def check(self, params: Params, split: Split, penalty: Penalty) -> None:
        penalty.factors(self.architecture(params, split.sizes).degree)

    def learner(
        self, penalty: Penalty, stopping: Stopping, seed: int = 0, device: str = "cpu"
    ) -> Learner:
        if self.closed_form:
            return ClosedForm(model=self, penalty=penalty)
        return super().learner(penalty, stopping, seed, device)


@dataclass(frozen=True, kw_only=True)
class Linear(LinearInFeatures):
    kind: Literal["linear"] = "linear"

    def reads_in_order(self, penalty: Penalty) -> bool:
        return penalty.by_degree


@dataclass(frozen=True)
class _Path:
    """One fold's fits. Each field has a leading axis of trials."""

    weights: Array
    val: Array  # [trials, 1, rows]
    test: Array
    metrics: dict[str, Array]


@dataclass(frozen=True, kw_only=True)
class ClosedForm(Learner):
    model: LinearInFeatures
    penalty: Penalty
    # LAPACK's last bits differ by processor. This rounds them off, and predicts without BLAS.
    rounded: bool = False

    tolerance = 1e-6

    def predictor(self, params: Params, sizes: Sizes) -> predictors.Linear:
        return predictors.Linear(self.model.order(params))

    def check(self, params: Params, split: Split) -> None:
        self.model.check(params, split, self.penalty)

    def cost(self, params: Params, split: Split) -> Cost:
        rows = len(split.largest.train)
        memory = 5 * 8 * rows * self.model.architecture(params, split.sizes).size
        return Cost(memory * 1e-9, memory, 0, params.get("order"), max(1, 2**25 // rows))

    def fit(self, trials: Sequence[Trial], split: Split, limits: Limits) -> list[Fit]:
        scorer, fits = Scorer(split), []
        solve = partial(self._solve, [trial.params for trial in trials], scorer)
        paths = [solve(fold, loo=not split.folds) for fold in split.scored]
        refit = [solve(split.whole)] if split.folds and split.whole else paths
        for i, trial in enumerate(trials):
            val, test = [path.val[i] for path in paths], np.array([path.test[i] for path in paths])
            delivered = np.mean([path.test[i] for path in refit], axis=0)
            fit = scorer.exact_fit(trial, val, test, delivered)
            if fit.metrics:
                each = {key: [path.metrics[key][i] for path in paths] for key in paths[0].metrics}
                metrics = {key: float(np.mean(each[key])) for key in each} | fit.metrics
                curves = {key: (metrics[key],) for key in ERRORS}
                weights = {"weights": np.stack([path.weights[i] for path in refit])}
                fit = replace(fit, metrics=metrics, curves=dict(curves), weights=weights)
            fits.append(fit)
        return fits

    def _solve(
        self, params: Sequence[Params], scorer: Scorer, fold: Fold, loo: bool = False
    ) -> _Path:
        design = predictors.Linear(self.model.order(params[0])).design
        z, z_val, z_test = (design(r.x) for r in (fold.train, fold.val, fold.test))
        gamma = self.penalty.factors(np.arange(z.shape[1]))
        y, weight = scorer.loss.targets(fold.train.y), fold.train.weight
        root = np.ones(len(y)) if weight is None else np.sqrt(weight)
        ridge = Ridge(z if weight is None else z * root[:, None], y * root, gamma)
        constrained = "C" in params[0]
        # Each trial is a batch entry of its own, so its bits do not depend on its neighbours.
        given = np.array([[float(p["C" if constrained else "lam"])] for p in params])
        lam = ridge.lam_for(given) if constrained else given
        w = _rounded(ridge.weights(lam)) if self.rounded else ridge.weights(lam)
        fitted = (w @ z.T)[:, 0]
        E_in, trained = (
            np.average((f - y) ** 2, -1, weight) for f in (scorer.floored(fitted), fitted)
        )
        penalty = (gamma * w[:, 0] ** 2).sum(axis=-1)
        metrics = {
            "E_in": E_in,
            "E_aug": trained + lam[:, 0] / len(z) * penalty,
            "parameters": np.full(len(w), z.shape[1]),
            "effective_parameters": ridge.effective_parameters(lam)[:, 0],
            **({"equivalent_lam": lam[:, 0]} if constrained else {}),
        }

        def outputs(rows: Array) -> Array:
            if self.rounded:
                return np.array([[predictors.row_sums(rows * own)] for own in w])
            return w @ rows.T

        val = y - ridge.loo_residuals(lam) / root if loo else outputs(z_val)
        return _Path(w[:, 0], val, outputs(z_test), metrics)


def _rounded(w: Array) -> Array:
    """To 26 bits of the largest slope or, if that is coarser, to 40 bits of the intercept."""
    exponent = np.frexp(np.abs(w[..., 1:]).max(axis=-1, keepdims=True))[1] - 26
    exponent = np.maximum(exponent, np.frexp(w[..., :1])[1] - 40)
    return np.ldexp(np.rint(np.ldexp(w, -exponent)), exponent)
