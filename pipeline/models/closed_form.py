"""Fitting a model that is linear in its features exactly, by ridge regression."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pipeline.models.base import Recipe, Stack
from pipeline.models.gradient import GradientLearner, GradientModel
from pipeline.models.ridge import Ridge
from pipeline.objectives.losses import Objective
from pipeline.objectives.scoring import Scorer
from pipeline.settings.space import Params
from pipeline.split import Array, Fold, Sizes, Split
from pipeline.trial import Fit, Weights


@dataclass(frozen=True)
class _Path:
    """One fold's fits. Each field has a leading axis of trials."""

    weights: Array
    val: Array  # [trials, 1, rows]
    test: Array
    metrics: dict[str, Array]


@dataclass(frozen=True)
class ClosedForm:
    recipe: Recipe
    model: GradientModel
    exact = True
    portable = False

    def _design(self, x: Array, params: Params) -> Array:
        """z = (1, features)."""
        return np.column_stack([np.ones(len(x)), self.model.features(x, params)])

    def check(self, params: Params, split: Split) -> None:
        self.model.check(params, split, self.recipe)

    def prepare(self) -> None:
        pass

    def shape(self, params: Params) -> Hashable:
        return params.get("order")

    def cost(self, params: Params, split: Split) -> float:
        return self.memory(params, split) * 1e-9

    def stack_size(self, params: Params, split: Split) -> int:
        return max(1, 2**25 // len(split.largest.train))

    def memory(self, params: Params, split: Split) -> int:
        return 5 * 8 * len(split.largest.train) * self.model.architecture(params, split.sizes).size

    def fit(self, stack: Stack, split: Split) -> list[Fit]:
        scorer, fits = Scorer(split), []
        solve = partial(self._solve, stack, scorer.objective)
        paths = [solve(fold, loo=not split.folds) for fold in split.scored]
        refit = [solve(split.whole)] if split.folds and split.whole else paths
        for i, trial in enumerate(stack.trials):
            val, test = [path.val[i] for path in paths], np.array([path.test[i] for path in paths])
            fit = scorer.exact_fit(
                trial, val, test, np.mean([path.test[i] for path in refit], axis=0)
            )
            if fit.metrics:
                each = {key: [path.metrics[key][i] for path in paths] for key in paths[0].metrics}
                metrics = {
                    key: float(np.mean(values)) for key, values in each.items()
                } | fit.metrics
                curves = {key: (metrics[key],) for key in ("E_in", "E_val", "E_out")}
                weights = {"weights": np.stack([path.weights[i] for path in refit])}
                fit = replace(fit, metrics=metrics, curves=dict(curves), weights=weights)
            fits.append(fit)
        return fits

    def _solve(self, stack: Stack, objective: Objective, fold: Fold, loo: bool = False) -> _Path:
        params = [trial.params for trial in stack.trials]
        z, z_val, z_test = (self._design(r.x, params[0]) for r in (fold.train, fold.val, fold.test))
        gamma = self.recipe.regularizer.factors(np.arange(z.shape[1]))
        y, weight = objective.targets(fold.train.y), fold.train.weight
        root = np.ones(len(y)) if weight is None else np.sqrt(weight)
        ridge = Ridge(z if weight is None else z * root[:, None], y * root, gamma)
        constrained = "C" in params[0]
        # Each trial is a batch entry of its own, so its bits do not depend on its neighbours.
        given = np.array([[float(p["C" if constrained else "lam"])] for p in params])
        lam = ridge.lam_for(given) if constrained else given
        w = ridge.weights(lam)
        E_in = np.average(((w @ z.T)[:, 0] - y) ** 2, -1, weight)
        penalty = (gamma * w[:, 0] ** 2).sum(axis=-1)
        metrics = {
            "E_in": E_in,
            "E_aug": E_in + lam[:, 0] / len(z) * penalty,
            "parameters": np.full(len(w), z.shape[1]),
            "effective_parameters": ridge.effective_parameters(lam)[:, 0],
            **({"equivalent_lam": lam[:, 0]} if constrained else {}),
        }
        val = y - ridge.loo_residuals(lam) / root if loo else w @ z_val.T
        return _Path(w[:, 0], val, w @ z_test.T, metrics)

    def predict(
        self, params: Params, weights: Weights, sizes: Sizes, inputs: Sequence[Array]
    ) -> Array:
        """Summed row by row, since BLAS would round a row by its place among the others."""
        members = zip(inputs, weights["weights"], strict=True)
        return np.array([[sum((self._design(x, params) * w).T)] for x, w in members])

    def modules(self, params: Params, weights: Weights, sizes: Sizes) -> list[Any]:
        bias_last = {"weights": np.roll(weights["weights"], -1, axis=1)}
        return GradientLearner(self.recipe, self.model, True).modules(params, bias_last, sizes)
