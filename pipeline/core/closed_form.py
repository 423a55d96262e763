"""Linear and Legendre models, solved exactly."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.core import losses
from pipeline.core.regularizers import build_regularizer
from pipeline.core.ridge import Ridge
from pipeline.settings.space import Params
from pipeline.split import Array, Fold, Split
from pipeline.trial import Fit, Recipe, Score, Stack, Weights


def features(x: Array, params: Params) -> Array:
    """z = (1, x), or (L_0(x), ..., L_Q(x)) where the trial has an order Q."""
    if "order" in params:
        return np.polynomial.legendre.legvander(x[:, 0].astype(float), int(params["order"]))
    return np.column_stack([np.ones(len(x)), x])


@dataclass(frozen=True)
class _Path:
    """One fold's fits. Each field has a leading axis of trials."""

    weights: Array
    val_losses: Array
    test_outputs: Array
    metrics: dict[str, Array]


@dataclass(frozen=True)
class ClosedForm:
    recipe: Recipe

    def shape(self, params: Params) -> Hashable:
        return params.get("order")

    def cost(self, params: Params, split: Split) -> float:
        return self.memory(params, split) * 1e-9

    def stack_size(self, params: Params, split: Split) -> int:
        return max(1, 2**25 // len((split.whole or split.folds[0]).train))

    def memory(self, params: Params, split: Split) -> int:
        x = (split.whole or split.folds[0]).train.x
        return 5 * 8 * len(x) * features(x[:1], params).shape[1]

    def fit(self, stack: Stack, split: Split) -> list[Fit]:
        folds = split.scored
        paths = [self._solve(stack, fold, loo=not split.folds) for fold in folds]
        refit = [self._solve(stack, split.whole)] if split.folds and split.whole else paths
        fits = []
        for i, trial in enumerate(stack.trials):
            val = [path.val_losses[i] for path in paths]
            E_val, se = losses.validation_error(val)
            if not np.isfinite(E_val):
                fits.append(Fit(Score(trial, "diverged")))
                continue
            metrics = {
                key: float(np.mean([path.metrics[key][i] for path in paths]))
                for key in paths[0].metrics
            }
            members = np.stack([path.test_outputs[i] for path in paths])[:, None]
            delivered = np.mean([path.test_outputs[i] for path in refit], axis=0)[None]
            metrics |= {"E_val": E_val} | losses.test_metrics(members, delivered, split)
            blocks = losses.block_sums(val, [fold.val_block for fold in folds], split.blocks)
            weights = {"weights": np.stack([path.weights[i] for path in refit])}
            fits.append(
                Fit(
                    Score(trial, "complete", E_val, se, 0, (0,), (E_val,)),
                    metrics,
                    {key: (metrics[key],) for key in ("E_in", "E_val", "E_out")},
                    blocks[None],
                    weights if E_val < stack.keep_below else None,
                )
            )
        return fits

    def _solve(self, stack: Stack, fold: Fold, loo: bool = False) -> _Path:
        params = [trial.params for trial in stack.trials]
        z, z_val, z_test = (features(r.x, params[0]) for r in (fold.train, fold.val, fold.test))
        gamma = build_regularizer(self.recipe.regularizer).gamma(np.arange(z.shape[1]))
        ridge = Ridge(z, fold.train.y, gamma)
        constrained = "C" in params[0]
        # Each trial is a batch entry of its own, so its bits do not depend on its neighbours.
        given = np.array([[float(p["C" if constrained else "lam"])] for p in params])
        lam = ridge.lam_for(given) if constrained else given
        w = ridge.weights(lam)
        E_in = (((w @ z.T)[:, 0] - fold.train.y) ** 2).mean(axis=-1)
        penalty = (gamma * w[:, 0] ** 2).sum(axis=-1)
        metrics = {
            "E_in": E_in,
            "E_aug": E_in + lam[:, 0] / len(z) * penalty,
            "effective_parameters": ridge.effective_parameters(lam)[:, 0],
            **({"equivalent_lam": lam[:, 0]} if constrained else {}),
        }
        residuals = ridge.loo_residuals(lam) if loo else w @ z_val.T - fold.val.y
        return _Path(w[:, 0], residuals[:, 0] ** 2, (w @ z_test.T)[:, 0], metrics)

    def predict(self, params: Params, weights: Weights, inputs: Sequence[Array]) -> Array:
        members = zip(inputs, weights["weights"], strict=True)
        return np.stack([features(x, params) @ w for x, w in members])[:, None]
